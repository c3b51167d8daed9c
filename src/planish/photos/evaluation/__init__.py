"""Scoring reconstructions against known cameras, depth and sharp photos."""
