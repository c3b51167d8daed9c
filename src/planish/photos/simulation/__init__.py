"""Made-up scenes with exact depth, and the damage that cameras do."""
