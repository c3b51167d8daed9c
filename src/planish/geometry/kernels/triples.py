"""Vector arithmetic on (x, y, z) tuples, which kernels keep in registers without allocating."""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline


@inline
def corner_of(array: Array, i: int, corner: int) -> Any:
    """One corner of `array` [item, corner, xyz]."""
    return array[i, corner, 0], array[i, corner, 1], array[i, corner, 2]


@inline
def triangle_of(array: Array, i: int) -> Any:
    return corner_of(array, i, 0), corner_of(array, i, 1), corner_of(array, i, 2)


@inline
def add_scaled(a: Any, b: Any, scale: float) -> Any:
    """a + scale * b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inline
def subtract(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def squared_distance(a: Any, b: Any) -> Any:
    offset = subtract(a, b)
    return dot(offset, offset)


@inline
def distance_between(a: Any, b: Any) -> Any:
    return np.sqrt(squared_distance(a, b))
