"""From matches to cameras, depth and a cloud."""
