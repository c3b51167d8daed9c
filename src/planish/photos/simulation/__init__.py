"""Synthetic scenes with exact depth, and the degradations of a camera."""
