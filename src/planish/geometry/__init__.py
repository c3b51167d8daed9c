"""Clouds, meshes and neighbour search."""
