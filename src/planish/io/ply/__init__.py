"""PLY, in ASCII and both byte orders."""
