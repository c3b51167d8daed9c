"""Local features, their matches, and tracks."""
