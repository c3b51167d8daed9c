"""Arithmetic on points that kernels hold as tuples."""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline


@inline
def corner_of(array: Array, i: int, corner: int) -> Any:
    return array[i, corner, 0], array[i, corner, 1], array[i, corner, 2]


@inline
def triangle_of(array: Array, i: int) -> Any:
    return corner_of(array, i, 0), corner_of(array, i, 1), corner_of(array, i, 2)


@inline
def plus(a: Any, b: Any, times: float) -> Any:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inline
def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def squared_apart(a: Any, b: Any) -> Any:
    offset = plus(a, b, -1.0)
    return dot(offset, offset)


@inline
def apart(a: Any, b: Any) -> Any:
    return np.sqrt(squared_apart(a, b))
