"""Cameras, depth and sharper photos from blurred ones."""
