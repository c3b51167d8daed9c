"""Putting points in spatial order, and finding those that repeat."""

from itertools import pairwise

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, peek
from planish.core.threads import SERIAL, ThreadPool

_LEAST_PART = 4096  # points that are worth handing to another thread


def spatial_order(points: Array, pool: ThreadPool = SERIAL) -> Array:
    """The permutation that puts points in k-d order, with every split on a node's border."""
    rows, order = np.array(points, np.float64, order="C"), np.arange(len(points))
    borders = [0, len(points)]
    while len(borders) <= min(4 * (pool.size - 1), len(points) / _LEAST_PART):
        middles = pool.share(lambda part: _split(rows, order, *part, True), pairwise(borders))
        borders = sorted({*borders, *middles})
    pool.share(lambda part: _split(rows, order, *part, False), pairwise(borders))
    return order


def in_order(points: Array, pool: ThreadPool = SERIAL) -> tuple[Array, Array]:
    """Their `spatial_order`, and the points in it as float64."""
    order = spatial_order(points, pool)
    return order, pool.take(points, order).astype(np.float64, copy=False)


@kernel
def _split(rows: Array, order: Array, first: int, last: int, once: bool) -> int:
    """Halve that range, and unless only `once`, its parts down to leaves. Returns the last cut."""
    pending, middle = [(first, last)], last
    while pending:
        start, stop = pending.pop()
        if stop - start <= LANES:
            continue
        run = LANES
        while run * LANES < stop - start:
            run *= LANES
        middle = start + ((stop - start + run - 1) // run + 1) // 2 * run
        _partition(rows, order, _widest_axis(rows, start, stop), start, middle, stop)
        if not once:
            pending.append((middle, stop))
            pending.append((start, middle))
    return middle


@kernel
def distinct(points: Array) -> tuple[Array, Array]:
    """The first row at each position, and for every row its place among those."""
    bits = points.copy().view(np.uint64)
    size = 2 * len(points) + 1
    table = np.full(size, -1, np.int32)
    firsts, places, count = np.empty(len(points), np.int32), np.empty(len(points), np.int32), 0
    for i in range(len(points)):
        mixed = np.uint64(0)
        for axis in range(3):
            if bits[i, axis] << np.uint64(1) == 0:  # minus zero
                bits[i, axis] = 0
            mixed = (mixed ^ bits[i, axis]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed % np.uint64(size))
        while True:
            j = table[slot]
            if j < 0:
                table[slot], firsts[count], places[i] = i, i, count
                count += 1
                break
            if bits[j, 0] == bits[i, 0] and bits[j, 1] == bits[i, 1] and bits[j, 2] == bits[i, 2]:
                places[i] = places[j]
                break
            slot = (slot + 1) % size
    return firsts[:count], places


@inline
def _widest_axis(rows: Array, start: int, stop: int) -> int:
    best, widest = 0, -1.0
    for axis in range(3):
        low = high = rows[start, axis]
        for i in range(start, stop, 1 + (stop - start) // 64):
            low, high = min(low, rows[i, axis]), max(high, rows[i, axis])
        if high - low > widest:
            best, widest = axis, high - low
    return best


@inline
def _partition(rows: Array, order: Array, axis: int, start: int, middle: int, stop: int) -> None:
    """Quickselect without branches on the data: rows before `middle` end up lowest on `axis`."""
    state = np.uint32(stop)
    while stop - start > 1:
        state = np.uint32(state * 1664525 + 1013904223)
        pivot = rows[start + ((stop - start) * np.int64(state) >> 32), axis]
        split = _sweep(rows, order, axis, start, stop, pivot, False)
        if split == start:  # the pivot is the lowest value: take all of its copies instead
            split = _sweep(rows, order, axis, start, stop, pivot, True)
            if split >= middle:
                return
        if split == middle:
            return
        start, stop = (split, stop) if split < middle else (start, split)


@inline
def _sweep(
    rows: Array, order: Array, axis: int, start: int, stop: int, pivot: float, ties: bool
) -> int:
    split = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        value = peek(rows, 3 * np.int64(i) + axis)
        lower = not value > pivot if ties else value < pivot
        for a in range(3):
            rows[i, a], rows[split, a] = rows[split, a], rows[i, a]
        order[i], order[split] = order[split], order[i]
        split += np.uint64(lower)
    return np.int64(split)  # type: ignore[return-value]
