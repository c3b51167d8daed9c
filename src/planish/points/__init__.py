"""Denoising point clouds, after PD-LTS."""
