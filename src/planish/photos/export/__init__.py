"""Folders of views with cameras: reading them, and writing a reconstruction."""
