"""E57, through libE57Format. All of a file but its points is kept as a tree of plain values."""
