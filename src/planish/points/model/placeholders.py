"""Rows that stand for no point: NaN, huge numbers, and a scanner's (0, 0, 0) for no return."""

import numpy as np

from planish.core.arrays import Array

_HUGE = 1e15  # larger coordinates are placeholders


def usable_and_zero(points: Array) -> tuple[Array, Array]:
    """Masks of the rows [n, 3] that hold numbers that can be coordinates, and that are all 0."""
    sizes = np.abs(points)
    largest = np.maximum(np.maximum(sizes[:, 0], sizes[:, 1]), sizes[:, 2])
    return largest < _HUGE, largest == 0


def real_points(points: Array) -> Array:
    """`points` without the rows that may be placeholders."""
    usable, zeros = usable_and_zero(points)
    return points.compress(usable & ~zeros, 0)


def sample_of(points: Array, size: int = 100_000) -> Array:
    """Up to `size` of the `real_points`, evenly spread over the rows."""
    return real_points(points[:: 1 + len(points) // size])
