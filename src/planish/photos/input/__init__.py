"""Photos and videos as people bring them."""
