"""The networks for photos, in PyTorch."""
