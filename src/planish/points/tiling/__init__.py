"""Running a model on a cloud of any size and order, one spatial tile at a time."""
