"""Exact nearest neighbours, on a tree whose nodes have 16 children.

Points are first put in k-d order, so that each run of 16, 256, 4096... is compact. The tree is then
only the bounding boxes of those runs: cheap to rebuild when points move a little, and each node is
tested against a query in a few vector instructions.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import (
    LANES,
    append,
    keep,
    largest,
    load,
    maximum,
    peek,
    sequence,
    single,
    splat,
    store,
)
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.kernels.boxes import boxes_around, to_boxes

_MOST_POINTS = 192  # candidates that one query ranks
_MOST_NODES = 1024  # boxes that one query opens on a level
_TOO_MANY = 1 << 30
MOST_NEIGHBOURS = 96


def leaves_of(points: Array) -> Array:
    """Points as [leaf, axis, lane], with the last leaf filled up by infinity."""
    whole, rest = divmod(len(points), LANES)
    leaves = np.empty((whole + bool(rest), 3, LANES))
    leaves[:whole] = points[: whole * LANES].reshape(whole, LANES, 3).transpose(0, 2, 1)
    leaves[whole:] = np.inf
    leaves[whole:, :, :rest] = points[whole * LANES :].T
    return leaves


class Bvh:
    """Bounding boxes over `size` points, which should be close to `spatial_order`."""

    def __init__(self, leaves: Array, size: int) -> None:
        self.leaves, self.size = leaves, size
        self._boxes, self._levels = boxes_around(leaves, size)

    @classmethod
    def of(cls, points: Array) -> "Bvh":
        return cls(leaves_of(points), len(points))

    def points(self, rows: Array) -> Array:
        return self.leaves[rows // LANES, :, rows % LANES]

    def nearest(
        self, queries: Array, k: int, first: int = -1, pool: ThreadPool = SERIAL
    ) -> tuple[Array, Array]:
        """Each query's `k` nearest points in no order, and the distance to the next one.

        If the queries are the tree's own points from row `first` on, none finds itself. Only points
        strictly inside that distance are listed, so ties never decide the result; unused places
        hold -1. Queries are fastest when each lies near the one before.
        """
        found = np.empty((len(queries), k), np.int32)
        radius = np.empty(len(queries), np.float32)
        rank = min(k, self.size - 1 - (first >= 0))

        def search(rows: slice) -> None:
            own = first + rows.start if first >= 0 else -1
            _search(*self._arrays, queries[rows], own, rank, found[rows], radius[rows])

        pool.each(search, len(queries))
        return found, radius

    def closest(self, queries: Array, pool: ThreadPool = SERIAL) -> Array:
        """The point that is closest to each query."""
        parts = pool.each(lambda rows: _closest(*self._arrays, queries[rows]), len(queries))
        return np.concatenate(parts)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.leaves, self._boxes, self._levels


@inline
def _to_leaf(leaves: Array, leaf: int, x: float, y: float, z: float) -> Any:
    """Squared distances to the points of a leaf."""
    at = leaf * 3 * LANES
    dx, dy = load(leaves, at) - x, load(leaves, at + LANES) - y
    dz = load(leaves, at + 2 * LANES) - z
    return dx * dx + dy * dy + dz * dz


@inline
def _within(
    leaves: Array,
    boxes: Array,
    levels: Array,
    query: tuple[float, float, float],
    bound: float,
    nodes: Array,
    index: Array,
    squared: Array,
) -> int:
    """Collect the points whose squared distance is under `bound`, and count them."""
    x, y, z = query
    nodes[0] = 0
    head, tail = 0, 1
    for level in range(len(levels) - 2, -1, -1):
        end = tail
        for place in range(head, end):
            node = peek(nodes, place)
            near = single(to_boxes(boxes, peek(levels, level) + node, query, query)) < bound
            tail = append(nodes, tail, sequence(node * LANES), near)
            if tail - end > _MOST_NODES:
                return _TOO_MANY
        head = end
    count = 0
    for place in range(head, tail):
        leaf = peek(nodes, place)
        distance = single(_to_leaf(leaves, leaf, x, y, z))
        append(index, count, sequence(leaf * LANES), distance < bound)
        count = append(squared, count, distance, distance < bound)
        if count > _MOST_POINTS:
            return _TOO_MANY
    return count


@inline
def _ranked(squared: Array, count: int, rank: int) -> float:
    """The value that has `rank` others before it, by counting rather than sorting."""
    best = splat(0)
    for start in range(0, count, 2 * LANES):
        first, second = load(squared, start), load(squared, start + LANES)
        before_first = before_second = splat(0)
        for j in range(count):
            other = peek(squared, j)
            before_first += keep(other < first, splat(1))
            before_second += keep(other < second, splat(1))
        best = maximum(best, keep(before_first < rank + 0.5, first))
        best = maximum(best, keep(before_second < rank + 0.5, second))
    return largest(best)


@kernel
def _search(
    leaves: Array,
    boxes: Array,
    levels: Array,
    queries: Array,
    first: int,
    rank: int,
    found: Array,
    radius: Array,
) -> None:
    nodes = np.empty(len(levels) * (_MOST_NODES + LANES), np.int32)
    index = np.empty(_MOST_POINTS + 3 * LANES, np.int32)
    squared = np.empty(_MOST_POINTS + 3 * LANES, np.float32)
    rank += first >= 0  # the query itself is among the candidates
    guess = 1.0
    for i in range(len(queries)):
        query = (queries[i, 0], queries[i, 1], queries[i, 2])
        # Find a ball that holds enough points but not too many, starting from the last query's.
        low, high, bound, step, settled = 1e-37, 1e38, guess, 1.5, False
        while True:
            count = _within(leaves, boxes, levels, query, bound, nodes, index, squared)
            if settled or rank < count <= _MOST_POINTS:
                break
            if count <= rank:
                low, bound = bound, min(bound * step, np.sqrt(bound * high))
            else:
                high, bound = bound, max(bound / step, np.sqrt(bound * low))
            step *= step
            if high < low * (1 + 1e-6):  # a crowd at one distance: stop just short of it
                bound, settled = low, True
        count = 0 if count == _TOO_MANY else count
        for j in range(count, count + 2 * LANES):
            squared[j] = np.inf
        limit = _ranked(squared, count, rank) if count > rank else np.float32(bound)
        kept = 0
        for j in range(count):
            index[kept] = other = peek(index, j)
            kept += (peek(squared, j) < limit) & ((other != first + i) | (first < 0))
        for j in range(found.shape[1]):
            found[i, j] = index[j] if j < kept else -1
        radius[i] = np.sqrt(limit)
        guess = max(1.45 * float(limit), 1e-36)


@kernel
def _closest(leaves: Array, boxes: Array, levels: Array, queries: Array) -> Array:
    """Depth first, bounded from the start by the last query's answer."""
    rows = np.empty(len(queries), np.int64)
    pending = np.empty((2, (len(levels) + 1) * LANES), np.int32)
    squared = np.empty(LANES)
    best = 0
    for i in range(len(queries)):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        store(squared, 0, _to_leaf(leaves, best // LANES, x, y, z))
        bound, top = squared[best % LANES], 1
        pending[0, 0], pending[1, 0] = 0, len(levels) - 2
        while top:
            top -= 1
            node, level = pending[0, top], pending[1, top]
            if level < 0:
                store(squared, 0, _to_leaf(leaves, node, x, y, z))
                for lane in range(LANES):
                    if squared[lane] < bound:
                        best, bound = node * LANES + lane, squared[lane]
            else:
                near = to_boxes(boxes, levels[level] + node, (x, y, z), (x, y, z)) < bound
                end = append(pending, top, sequence(node * LANES), near)
                pending[1, top:end] = level - 1
                top = end
        rows[i] = best
    return rows
