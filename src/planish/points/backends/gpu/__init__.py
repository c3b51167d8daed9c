"""Triton kernels, for the steps that PyTorch's own operations would take too long over."""
