"""The array type of all signatures, and small operations on rows of vectors."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_CACHE_LINE, _FLOAT32 = 64, 4  # bytes


def lengths(vectors: Array) -> Array:
    """The Euclidean norm [n] of each row of `vectors` [n, d]."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def unit(vectors: Array) -> Array:
    """Each row of `vectors` [n, d] normalised. A zero row stays zero."""
    return vectors / np.maximum(lengths(vectors), np.finfo(vectors.dtype).tiny)[:, None]


def transform_rows(points: Array, matrix: Array) -> Array:
    """`points` [n, 3] @ `matrix` [3, 3], summed in a fixed order.

    BLAS rounds a row differently by its place in the array, and so by how a file is chunked.
    """
    x, y, z = (points[:, axis, None] * matrix[axis] for axis in range(3))
    return 0 + x + y + z  # the leading 0 turns -0.0 into 0.0


def aligned(*shape: int) -> Array:
    """An empty float32 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE // _FLOAT32, np.float32)
    bytes_to_next_line = -memory.ctypes.data % _CACHE_LINE
    start = bytes_to_next_line // _FLOAT32
    return memory[start : start + size].reshape(shape)


class Workspace:
    """Named `aligned` arrays whose memory is used again, since fresh pages are slow to come by."""

    def __init__(self) -> None:
        self._memory: dict[Hashable, Array] = {}

    def empty(self, name: Hashable, *shape: int) -> Array:
        """It shares its memory with the last array of that `name`, if that has room."""
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size:
            self._memory[name] = aligned(size + size // 4)  # pages that stay untouched cost nothing
        return self._memory[name][:size].reshape(shape)
