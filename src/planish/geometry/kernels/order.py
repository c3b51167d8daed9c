"""Sorting points into the leaf order of a k-d tree, and finding exact duplicates by hashing.

The tree (Bentley, 1975) splits the widest axis near its median, which quickselect finds (Hoare,
1961). Only the order is kept, and `boxes` builds its hierarchy on that.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, peek
from planish.core.threads import SERIAL, ThreadPool

_MIN_TASK = 4096  # points that are worth handing to another thread
_TASKS_PER_THREAD = 4
_DEEPEST = 80  # levels: 2^64 points would make 64
_AXIS_SAMPLES = 64  # points that show which axis is the widest
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # 2^64 / phi, for Fibonacci hashing
_LCG_MULTIPLIER, _LCG_INCREMENT = 1664525, 1013904223  # the 32-bit generator of Numerical Recipes


def spatial_order(points: Array, pool: ThreadPool = SERIAL) -> Array:
    """The permutation [n] that puts `points` [n, 3] in k-d order. It does not depend on `pool`."""
    rows, order = np.array(points, np.float64, order="C"), np.arange(len(points))
    borders = [0, len(points)]

    def split(once: bool, part: tuple[int, int]) -> int:
        return _split(rows, order, *part, np.empty(_DEEPEST, np.int64), once)

    # Split level by level until each thread has a few subtrees, then finish those.
    while len(borders) <= min(_TASKS_PER_THREAD * (pool.size - 1), len(points) / _MIN_TASK):
        middles = pool.map_items(partial(split, True), pairwise(borders))
        borders = sorted({*borders, *middles})
    pool.map_items(partial(split, False), pairwise(borders))
    return order


def in_order(points: Array, pool: ThreadPool = SERIAL) -> tuple[Array, Array]:
    """Their `spatial_order`, and the points in it as float64."""
    order = spatial_order(points, pool)
    return order, pool.take(points, order).astype(np.float64, copy=False)


@kernel
def _split(rows: Array, order: Array, first: int, last: int, stops: Array, once: bool) -> int:
    """Split `rows[first:last]` in place, `once` or down to leaves of 16. Returns the last cut.

    Cuts fall between the BVH's nodes, so that no node holds points from both sides. `stops` is room
    for a stack, of the ends of the parts that are still to be split.
    """
    start, middle, top = first, last, 0
    stops[0] = last
    while top >= 0:
        stop = stops[top]
        if stop - start <= LANES:
            start, top = stop, top - 1
            continue
        child_size = LANES
        while child_size * LANES < stop - start:
            child_size *= LANES
        children = (stop - start + child_size - 1) // child_size
        middle = start + (children + 1) // 2 * child_size
        _quickselect(rows, order, _widest_axis(rows, start, stop), start, middle, stop)
        if once:
            break
        top += 1
        stops[top] = middle
    return middle


def distinct(points: Array) -> tuple[Array, Array]:
    """Like `np.unique` over `points` [n, 3] of float64, but unsorted: its index and its inverse.

    `points[index]` are the distinct positions, and `points[index][inverse]` is `points`.
    """
    with np.errstate(invalid="ignore"):  # a file may hold signalling NaNs
        bits = np.add(points, 0.0, order="C").view(np.uint64)  # which turns -0.0 into 0.0
    table = np.full(1 << (2 * len(points)).bit_length(), -1, np.int32)
    index, inverse = np.empty((2, len(points)), np.int32)
    return index[: _first_occurrences(bits, table, index, inverse)], inverse


@kernel
def _first_occurrences(bits: Array, table: Array, index: Array, inverse: Array) -> int:
    """Fill `index` and `inverse`, and count the former, by a hash `table` with linear probing."""
    count, mask = 0, len(table) - 1
    for i in range(len(bits)):
        hashed = np.uint64(0)
        for axis in range(3):
            hashed = (hashed ^ bits[i, axis]) * np.uint64(_GOLDEN_RATIO)
            hashed ^= hashed >> np.uint64(32)
        slot = np.int64(hashed >> np.uint64(32)) & mask
        while True:
            j = table[slot]
            if j < 0:
                table[slot], index[count], inverse[i] = i, i, count
                count += 1
                break
            if bits[j, 0] == bits[i, 0] and bits[j, 1] == bits[i, 1] and bits[j, 2] == bits[i, 2]:
                inverse[i] = inverse[j]
                break
            slot = (slot + 1) & mask
    return count


@inline
def _widest_axis(rows: Array, start: int, stop: int) -> int:
    best, widest = 0, -1.0
    for axis in range(3):
        low = high = rows[start, axis]
        for i in range(start, stop, 1 + (stop - start) // _AXIS_SAMPLES):
            low, high = min(low, rows[i, axis]), max(high, rows[i, axis])
        if high - low > widest:
            best, widest = axis, high - low
    return best


@inline
def _quickselect(rows: Array, order: Array, axis: int, start: int, middle: int, stop: int) -> None:
    """Reorder `rows[start:stop]` and `order` alike: those before `middle` are lowest on `axis`."""
    state = np.uint32(stop)
    while stop - start > 1:
        # The least, the median or the greatest of three, whichever is likely nearest the middle.
        low, pivot, high = np.inf, np.inf, np.inf
        for _ in range(3):
            state = np.uint32(state * _LCG_MULTIPLIER + _LCG_INCREMENT)
            drawn = rows[start + ((stop - start) * np.int64(state) >> 32), axis]
            low, pivot, high = (
                min(low, drawn),
                min(pivot, max(low, drawn)),
                min(high, max(pivot, drawn)),
            )
        quarter = 4 * (middle - start) // (stop - start)
        pivot = low if quarter == 0 else high if quarter == 3 else pivot
        split = _lomuto_partition(rows, order, axis, start, stop, pivot, False)
        if split == start:  # the pivot is the lowest value: take all of its copies instead
            split = _lomuto_partition(rows, order, axis, start, stop, pivot, True)
            if split >= middle:
                return
        if split == middle:
            return
        start, stop = (split, stop) if split < middle else (start, split)


@inline
def _lomuto_partition(
    rows: Array, order: Array, axis: int, start: int, stop: int, pivot: float, ties: bool
) -> int:
    """Move the rows below `pivot`, and with `ties` those equal to it, to the front. Returns their
    end.

    Every row is swapped, so that no branch depends on the data. Unsigned indices spare Numba's
    check for negative ones.
    """
    split = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        value = peek(rows, 3 * np.int64(i) + axis)
        lower = not value > pivot if ties else value < pivot
        for a in range(3):
            rows[i, a], rows[split, a] = rows[split, a], rows[i, a]
        order[i], order[split] = order[split], order[i]
        split += np.uint64(lower)
    return np.int64(split)  # type: ignore[return-value]
