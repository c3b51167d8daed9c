"""Training the networks for photos."""
