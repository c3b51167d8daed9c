"""Point files. Each format reads to chunks of `Cloud` and writes from them."""
