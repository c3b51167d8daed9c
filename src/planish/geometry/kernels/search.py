"""Exact nearest neighbours on a bounding volume hierarchy (see `boxes`) with leaves of 16 points.

The points are in k-d order, so the hierarchy is cheap to refit when they move a little. The k
nearest are found by radius searches: the radius starts from the last query's, and is bisected until
the ball holds more than k points but few enough to rank. The single nearest is found by depth-first
branch and bound.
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
from planish.geometry.kernels.boxes import boxes_around, distances_to_children

_MAX_CANDIDATES = 192  # candidates that one query ranks
_MAX_NODES = 1024  # boxes that one query opens on a level
_OVERFLOW = 1 << 30  # as a count: the ball exceeds one of those limits
MOST_NEIGHBOURS = 96  # the largest k
NO_NEIGHBOUR = -1

# The search for a squared radius.
_MIN_BOUND, _MAX_BOUND, _MIN_GUESS = 1e-37, 1e38, 1e-36  # within the range of float32
_FIRST_STEP = 1.5  # the factor by which it first grows or shrinks; squared at each try
_CONVERGED = 1e-6  # the relative width of the bracket at which it ends
_MARGIN = 1.45  # the next query's first guess, over this one's answer


def leaves_of(points: Array) -> Array:
    """`points` [n, 3] as [leaf, axis, lane], with the last leaf padded by infinity."""
    whole, rest = divmod(len(points), LANES)
    leaves = np.empty((whole + bool(rest), 3, LANES))
    leaves[:whole] = points[: whole * LANES].reshape(whole, LANES, 3).transpose(0, 2, 1)
    leaves[whole:] = np.inf
    leaves[whole:, :, :rest] = points[whole * LANES :].T
    return leaves


class Bvh:
    """The hierarchy over `size` points, given as `leaves_of`. It is fast in `spatial_order`."""

    def __init__(self, leaves: Array, size: int) -> None:
        self.leaves, self.size = leaves, size
        self._boxes, self._levels = boxes_around(leaves, size)

    @classmethod
    def of(cls, points: Array) -> "Bvh":
        return cls(leaves_of(points), len(points))

    def points(self, rows: Array) -> Array:
        """The coordinates [r, 3] of those `rows` [r]."""
        return self.leaves[rows // LANES, :, rows % LANES]

    def nearest(
        self, queries: Array, k: int, first: int = -1, pool: ThreadPool = SERIAL
    ) -> tuple[Array, Array]:
        """For `queries` [q, 3]: the `k` nearest rows [q, k], unsorted, and the next one's distance
        [q].

        If the queries are the tree's own points from row `first` on, none finds itself. Only points
        strictly inside that distance are listed, so ties never decide the result; unused places
        hold -1. Queries are fastest when each lies near the one before.
        """
        found = np.empty((len(queries), k), np.int32)
        radius = np.empty(len(queries), np.float32)
        rank = min(k, self.size - 1 - (first >= 0))

        def search(rows: slice) -> None:
            own = first + rows.start if first >= 0 else -1
            _k_nearest(*self._arrays, queries[rows], own, rank, found[rows], radius[rows])

        pool.map_slices(search, len(queries))
        return found, radius

    def closest(self, queries: Array, pool: ThreadPool = SERIAL) -> Array:
        """[q]: the row that is closest to each of `queries` [q, 3]."""
        parts = pool.map_slices(lambda rows: _closest(*self._arrays, queries[rows]), len(queries))
        return np.concatenate(parts)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.leaves, self._boxes, self._levels


@inline
def _distances_to_leaf(leaves: Array, leaf: int, x: float, y: float, z: float) -> Any:
    """Squared distances to the points of a leaf."""
    at = leaf * 3 * LANES
    dx, dy = load(leaves, at) - x, load(leaves, at + LANES) - y
    dz = load(leaves, at + 2 * LANES) - z
    return dx * dx + dy * dy + dz * dz


@inline
def _radius_search(
    leaves: Array,
    boxes: Array,
    levels: Array,
    query: tuple[float, float, float],
    bound: float,
    nodes: Array,
    index: Array,
    squared: Array,
) -> int:
    """Count the points whose squared distance is under `bound`, breadth first.

    Their rows go to `index` and their squared distances to `squared`. `nodes` is room for the
    queue.
    """
    x, y, z = query
    nodes[0] = 0
    head, tail = 0, 1
    for level in range(len(levels) - 2, -1, -1):
        end = tail
        for place in range(head, end):
            node = peek(nodes, place)
            near = (
                single(distances_to_children(boxes, peek(levels, level) + node, query, query))
                < bound
            )
            tail = append(nodes, tail, sequence(node * LANES), near)
            if tail - end > _MAX_NODES:
                return _OVERFLOW
        head = end
    count = 0
    for place in range(head, tail):
        leaf = peek(nodes, place)
        distance = single(_distances_to_leaf(leaves, leaf, x, y, z))
        append(index, count, sequence(leaf * LANES), distance < bound)
        count = append(squared, count, distance, distance < bound)
        if count > _MAX_CANDIDATES:
            return _OVERFLOW
    return count


@inline
def _order_statistic(squared: Array, count: int, rank: int) -> float:
    """The `rank`-th smallest of `squared[:count]`, from 0, by counting rather than sorting."""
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
def _k_nearest(
    leaves: Array,
    boxes: Array,
    levels: Array,
    queries: Array,
    first: int,
    rank: int,
    found: Array,
    radius: Array,
) -> None:
    """`Bvh.nearest` into `found` and `radius`. `rank` is k, or less if the points are too few."""
    nodes = np.empty(len(levels) * (_MAX_NODES + LANES), np.int32)
    index = np.empty(_MAX_CANDIDATES + 3 * LANES, np.int32)
    squared = np.empty(_MAX_CANDIDATES + 3 * LANES, np.float32)
    rank += first >= 0  # the query itself is among the candidates
    guess = 1.0
    for i in range(len(queries)):
        query = (queries[i, 0], queries[i, 1], queries[i, 2])
        # Bracket the squared radius between `low` (too few points) and `high` (too many).
        low, high, bound, step, settled = _MIN_BOUND, _MAX_BOUND, guess, _FIRST_STEP, False
        while True:
            count = _radius_search(leaves, boxes, levels, query, bound, nodes, index, squared)
            if settled or rank < count <= _MAX_CANDIDATES:
                break
            if count <= rank:
                low, bound = bound, min(bound * step, np.sqrt(bound * high))
            else:
                high, bound = bound, max(bound / step, np.sqrt(bound * low))
            step *= step
            if high < low * (1 + _CONVERGED):  # too many points tie: stop just short of them
                bound, settled = low, True
        count = 0 if count == _OVERFLOW else count
        for j in range(count, count + 2 * LANES):
            squared[j] = np.inf  # padding for whole vectors
        limit = _order_statistic(squared, count, rank) if count > rank else np.float32(bound)
        kept = 0
        for j in range(count):
            index[kept] = other = peek(index, j)  # compacted without a branch
            is_other = (other != first + i) | (first < 0)
            kept += (peek(squared, j) < limit) & is_other
        for j in range(found.shape[1]):
            found[i, j] = index[j] if j < kept else NO_NEIGHBOUR
        radius[i] = np.sqrt(limit)
        guess = max(_MARGIN * float(limit), _MIN_GUESS)


@kernel
def _closest(leaves: Array, boxes: Array, levels: Array, queries: Array) -> Array:
    """`Bvh.closest`. The last query's answer gives the first bound."""
    rows = np.empty(len(queries), np.int64)
    stack_nodes = np.empty((len(levels) + 1) * LANES, np.int32)
    stack_levels = np.empty_like(stack_nodes)  # -1 for a leaf
    squared = np.empty(LANES)
    best = 0
    for i in range(len(queries)):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        store(squared, 0, _distances_to_leaf(leaves, best // LANES, x, y, z))
        bound, top = squared[best % LANES], 1
        stack_nodes[0], stack_levels[0] = 0, len(levels) - 2  # the root
        while top:
            top -= 1
            node, level = stack_nodes[top], stack_levels[top]
            if level < 0:
                store(squared, 0, _distances_to_leaf(leaves, node, x, y, z))
                for lane in range(LANES):
                    if squared[lane] < bound:
                        best, bound = node * LANES + lane, squared[lane]
            else:
                near = (
                    distances_to_children(boxes, levels[level] + node, (x, y, z), (x, y, z)) < bound
                )
                end = append(stack_nodes, top, sequence(node * LANES), near)
                stack_levels[top:end] = level - 1
                top = end
        rows[i] = best
    return rows
