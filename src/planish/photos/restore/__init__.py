"""Measuring the blur of one photo, and undoing it."""
