"""Numba kernels for spatial order, nearest neighbours, and distances to and along meshes."""
