"""What a file and its points show of how they were measured, and what follows for denoising."""
