"""Incremental structure from motion."""
