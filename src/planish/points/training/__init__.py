"""Training point denoisers. Needs the extra `train`."""
