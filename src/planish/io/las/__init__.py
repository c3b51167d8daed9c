"""LAS and LAZ. laspy and lazrs handle the points; the header and records are kept as bytes."""
