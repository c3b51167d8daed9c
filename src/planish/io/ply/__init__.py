"""PLY in ASCII and both byte orders: Turk, "The PLY Polygon File Format" (1994)."""
