"""Denoising files: reading, batches, writing and summaries."""
