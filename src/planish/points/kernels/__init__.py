"""Numba kernels for the point networks' inputs and layers."""
