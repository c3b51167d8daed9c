"""Scoring clouds with the measures of the denoising literature."""
