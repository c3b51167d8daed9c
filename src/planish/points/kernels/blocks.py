"""Moving values between arrays with a row for each point, and SIMD vectors with a lane for each.

A block is scratch memory [column, lane] for 16 points, so that `formulas` take them all at once.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.core.simd import LANES, REGISTER, load, load_register, peek, poke, store, totals

_COLUMNS = 20 * LANES  # room for 20 sums that are still partial


def new_blocks() -> tuple[Array, Array]:
    """Two cleared blocks, for one call of a kernel."""
    memory = np.zeros((2, _COLUMNS * LANES), np.float32)
    return memory[0], memory[1]


@inline
def column(block: Array, index: int) -> Any:
    return load(block, index * LANES)


@inline
def triple(block: Array, first: int, step: int) -> Any:
    return column(block, first), column(block, first + step), column(block, first + 2 * step)


@inline
def six(block: Array, first: int) -> Any:
    return triple(block, first, 1) + triple(block, first + 3, 1)


@inline
def lane_triple(block: Array, first: int, lane: int) -> Any:
    """One point's values in three columns."""
    at = first * LANES + lane
    return peek(block, at), peek(block, at + LANES), peek(block, at + 2 * LANES)


@inline
def registers(array: Array, at: int, step: int) -> Any:
    """Three vectors of `REGISTER` lanes."""
    return (
        load_register(array, at),
        load_register(array, at + step),
        load_register(array, at + 2 * step),
    )


@inline
def set_columns(block: Array, first: int, values: Any) -> None:
    for index in range(len(values)):
        store(block, (first + index) * LANES, values[index])


@inline
def set_partial_sums(block: Array, first: int, lane: int, values: Any) -> None:
    """Note one point's parts of the sums from `first` on, as vectors of `REGISTER` lanes."""
    for index in range(len(values)):
        store(block, ((first + index) * LANES + lane) * REGISTER, values[index])


@inline
def add_up(block: Array, count: int) -> None:
    """Turn that many partial sums of all points into the block's first columns."""
    for index in range(count):
        store(block, index * LANES, totals(block, index * LANES * REGISTER))


@inline
def read_rows(array: Array, first: int, block: Array) -> None:
    """Fill a block from up to 16 rows of `array` [n, columns]."""
    width = array.shape[1]
    for index in range(width):
        for lane in range(min(LANES, len(array) - first)):
            poke(block, index * LANES + lane, peek(array, (first + lane) * width + index))


@inline
def write_rows(block: Array, width: int, array: Array, first: int) -> None:
    """The inverse of `read_rows`, for an `array` of that `width`."""
    for lane in range(min(LANES, len(array) - first)):
        for index in range(width):
            poke(array, (first + lane) * width + index, peek(block, index * LANES + lane))


@inline
def write_scalars(values: Any, block: Array, array: Array, first: int) -> None:
    """Write a tuple of SIMD vectors to up to 16 rows of `array` [n, columns], through `block`."""
    set_columns(block, 0, values)
    write_rows(block, len(values), array, first)


@inline
def write_vectors(vectors: Any, block: Array, array: Array, first: int) -> None:
    """The same for a tuple of vectors in space, and an `array` [n, 3 * columns]."""
    for index in range(len(vectors)):
        for axis in range(3):
            store(block, (axis * len(vectors) + index) * LANES, vectors[index][axis])
    write_rows(block, 3 * len(vectors), array, first)
