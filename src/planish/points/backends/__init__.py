"""The network's arithmetic: fused Numba kernels, or PyTorch on any device."""
