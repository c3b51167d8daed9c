"""Numba kernels. They release the GIL and work on a range of rows, so callers own the threads."""
