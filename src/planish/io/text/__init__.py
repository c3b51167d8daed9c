"""Formats that hold a point on each line of text."""
