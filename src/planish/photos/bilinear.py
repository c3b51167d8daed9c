"""Bilinear interpolation on a grid whose samples lie at whole coordinates."""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.core.simd import peek

LAST_CELL_MARGIN = 1.001  # a coordinate up to the grid's size less this has a next neighbour
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


@inline
def bilinear(
    top_left: Any, top_right: Any, bottom_left: Any, bottom_right: Any, s: Any, t: Any
) -> Any:
    """The value at the fractions s to the right and t down. Takes floats or SIMD vectors."""
    top = top_left + s * (top_right - top_left)
    bottom = bottom_left + s * (bottom_right - bottom_left)
    return top + t * (bottom - top)


@inline
def bilinear_at(grid: Array, top_left: int, right: int, down: int, s: Any, t: Any) -> Any:
    """`bilinear` in a contiguous array, from a flat index and the strides to its neighbours."""
    bottom_left = top_left + down
    return bilinear(
        peek(grid, top_left),
        peek(grid, top_left + right),
        peek(grid, bottom_left),
        peek(grid, bottom_left + right),
        s,
        t,
    )


@inline
def locate(grid: Array, x: float, y: float) -> tuple[int, int, np.float32, np.float32]:
    """The column and row of the top left neighbour of (x, y), and the fractions s and t.

    `grid` is [rows, columns, ...]. A place outside it is moved to its border.
    """
    x = min(max(x, 0), grid.shape[1] - LAST_CELL_MARGIN)
    y = min(max(y, 0), grid.shape[0] - LAST_CELL_MARGIN)
    return int(x), int(y), np.float32(x - int(x)), np.float32(y - int(y))


def bilinear_weights(places: Array) -> tuple[Array, Array]:
    """For [n, 2] x and y: their [n, 4, 2] whole neighbours, and the [n, 4] weights of those."""
    top_left, fractions = np.divmod(places[:, None], 1)
    weights = np.where(_CORNERS, fractions, 1 - fractions).prod(2)
    return top_left.astype(int) + _CORNERS, weights
