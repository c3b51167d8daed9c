"""What everything shares: errors, files, progress, threads, model storage and Numba's helpers."""
