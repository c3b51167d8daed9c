"""Exact nearest neighbours on a bounding volume hierarchy (see `boxes`) with leaves of 16 points.

The points are in k-d order, so the hierarchy is cheap to refit when they move a little. The k
nearest are found by radius searches: the radius starts from the last query's, and is bisected until
the ball holds more than k points but few enough to rank. Up to 16 queries in a row share one
traversal, which gathers the points near any of them. The single nearest is found by depth-first
branch and bound.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import (
    LANES,
    append,
    count_true,
    keep,
    largest,
    load,
    maximum,
    peek,
    poke,
    sequence,
    single,
    splat,
    store,
)
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.kernels.boxes import boxes_around, distances_to_children, gaps

_MAX_CANDIDATES = 192  # points that one query ranks
_MAX_GATHERED = 768  # points that one traversal gathers
_MAX_NODES = 1024  # boxes that it opens on a level
_ROOM = _MAX_GATHERED + 2 * LANES  # for those points, and padding to whole vectors
_OVERFLOW = 1 << 30  # as a count: the ball exceeds one of those limits
MOST_NEIGHBOURS = 96  # the largest k
NO_NEIGHBOUR = -1

# The search for a squared radius.
_MIN_BOUND, _MAX_BOUND, _MIN_GUESS = 1e-37, 1e38, 1e-36  # within the range of float32
_FIRST_STEP = 1.5  # the factor by which it first grows or shrinks; squared at each try
_CONVERGED = 1e-6  # the relative width of the bracket at which it ends
_MARGIN = 1.4  # the next query's first guess, over this one's answer
_SHARED_MARGIN = 1.12  # a shared traversal's bound, over that of the query that starts it
_ROUNDING = 1.00001
_HALVINGS = 4  # of the range in which the k-th distance is sought, before the rest is ranked


def leaves_of(points: Array) -> Array:
    """`points` [n, 3] as [leaf, axis, lane], with the last leaf padded by infinity."""
    whole, rest = divmod(len(points), LANES)
    leaves = np.empty((whole + bool(rest), 3, LANES))
    leaves[:whole] = points[: whole * LANES].reshape(whole, LANES, 3).transpose(0, 2, 1)
    leaves[whole:] = np.inf
    leaves[whole:, :, :rest] = points[whole * LANES :].T
    return leaves


@dataclass
class Bvh:
    """The hierarchy over `size` points. It is fast if they are in `spatial_order`."""

    leaves: Array  # as `leaves_of` gives them
    size: int
    boxes: Array  # this and the next are as `boxes_around` gives them
    levels: Array

    @classmethod
    def over(cls, leaves: Array, size: int) -> Bvh:
        return cls(leaves, size, *boxes_around(leaves, size))

    @classmethod
    def of(cls, points: Array) -> Bvh:
        return cls.over(leaves_of(points), len(points))

    def points(self, rows: Array) -> Array:
        """The coordinates [r, 3] of those `rows` [r]."""
        return self.leaves[rows // LANES, :, rows % LANES]

    def nearest(
        self, queries: Array, k: int, own: Array | None = None, pool: ThreadPool = SERIAL
    ) -> tuple[Array, Array]:
        """For `queries` [q, 3]: the `k` nearest rows [q, k], unsorted, and the next's distance [q].

        If the queries are the tree's `own` rows [q], none finds itself. Only points strictly inside
        that distance are listed, so ties never decide the result; unused places hold -1. Queries
        are fastest when each lies near the one before.
        """
        found = np.empty((len(queries), k), np.int32)
        radius = np.empty(len(queries), np.float32)
        # Other queries get negative numbers, which are no rows, and fall into runs of 16 too.
        numbers = (~np.arange(len(queries)) if own is None else own).astype(np.int32)
        pool.map_slices(
            lambda rows: self.search(queries[rows], numbers[rows], found[rows], radius[rows]),
            len(queries),
        )
        return found, radius

    def search(self, queries: Array, own: Array, found: Array, radius: Array) -> None:
        """`nearest` on this thread, into `found` [q, k] and `radius` [q]."""
        rank = min(found.shape[1] + int(len(own) > 0 and own[0] >= 0), self.size - 1)
        nodes = np.empty(len(self.levels) * (_MAX_NODES + LANES), np.int32)
        near = np.zeros((_ROOM // LANES, 3, LANES))
        scratch = nodes, near, *np.empty((3, _ROOM), np.int32), *np.empty((2, _ROOM), np.float32)
        _k_nearest(*self._arrays, queries, own, rank, found, radius, scratch)

    def closest(self, queries: Array, pool: ThreadPool = SERIAL) -> Array:
        """[q]: the row that is closest to each of `queries` [q, 3]."""
        parts = pool.map_slices(lambda rows: _closest(*self._arrays, queries[rows]), len(queries))
        return np.concatenate(parts)

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.leaves, self.boxes, self.levels


@inline
def _distances_to_leaf(leaves: Array, leaf: int, x: float, y: float, z: float) -> Any:
    """Squared distances to the points of a leaf."""
    at = leaf * 3 * LANES
    dx, dy = load(leaves, at) - x, load(leaves, at + LANES) - y
    dz = load(leaves, at + 2 * LANES) - z
    return dx * dx + dy * dy + dz * dz


@inline
def _bounds(queries: Array, start: int, stop: int) -> Any:
    """The low and high corners of the box around those queries."""
    low = high = (queries[start, 0], queries[start, 1], queries[start, 2])
    for i in range(start + 1, stop):
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2]
        low = (min(low[0], x), min(low[1], y), min(low[2], z))
        high = (max(high[0], x), max(high[1], y), max(high[2], z))
    return low, high


@inline
def _gather(tree: Any, box: Any, bound: float, nodes: Array, rows: Array, near: Array) -> int:
    """Count the points whose squared distance to the `box` is under `bound`, breadth first.

    Their rows go to `rows`, and their coordinates to `near` as `leaves_of` lays them out. `nodes`
    is room for the queue.
    """
    (leaves, boxes, levels), (low, high) = tree, box
    nodes[0] = 0
    head, tail = 0, 1
    for level in range(len(levels) - 2, -1, -1):
        end = tail
        for place in range(head, end):
            node = peek(nodes, place)
            squared = distances_to_children(boxes, peek(levels, level) + node, low, high)
            tail = append(nodes, tail, sequence(node * LANES), squared < bound)
            if tail - end > _MAX_NODES:
                return _OVERFLOW
        head = end
    count = 0
    for place in range(head, tail):
        leaf = peek(nodes, place)
        at = 3 * leaf * LANES
        x, y, z = load(leaves, at), load(leaves, at + LANES), load(leaves, at + 2 * LANES)
        dx, dy = gaps(x, x, low[0], high[0]), gaps(y, y, low[1], high[1])
        dz = gaps(z, z, low[2], high[2])
        count = append(rows, count, sequence(leaf * LANES), dx * dx + dy * dy + dz * dz < bound)
        if count > _MAX_GATHERED:
            return _OVERFLOW
    store(near, count // LANES * 3 * LANES, load(leaves, 0) + np.inf)  # padding, in x alone
    for place in range(count):
        row = peek(rows, place)
        for axis in range(3):
            value = peek(leaves, (row // LANES * 3 + axis) * LANES + row % LANES)
            poke(near, (place // LANES * 3 + axis) * LANES + place % LANES, value)
    return count


@inline
def _within(
    near: Array, rows: Array, gathered: int, query: Any, bound: float, index: Array, squared: Array
) -> int:
    """Count the gathered points whose squared distance is under `bound`.

    Their rows go to `index`, and their squared distances to `squared`, padded with infinity.
    """
    count = 0
    for at in range(0, gathered, LANES):
        distance = single(_distances_to_leaf(near, at // LANES, query[0], query[1], query[2]))
        append(index, count, load(rows, at), distance < bound)
        count = append(squared, count, distance, distance < bound)
    store(squared, count, splat(np.inf))
    return count


@inline
def _count_below(squared: Array, count: int, limit: Any) -> int:
    below = 0
    for at in range(0, count, LANES):
        below += count_true(load(squared, at) < limit)
    return below


@inline
def _order_statistic(squared: Array, count: int, rank: int, bound: float, rest: Array) -> float:
    """The `rank`-th smallest of `squared[:count]`, from 0. All are under `bound`.

    Bisection leaves a few values, which go to `rest` and are ranked by counting.
    """
    low, width = np.float32(0), np.float32(bound)
    for _ in range(_HALVINGS):
        width *= np.float32(0.5)
        low = max(
            low, (low + width) * np.float32(_count_below(squared, count, low + width) <= rank)
        )
    left, high = 0, (low + width) * _ROUNDING
    for at in range(0, count, LANES):
        values = load(squared, at)
        left = append(rest, left, values, values + keep(values < low, splat(np.inf)) < high)
    store(rest, left, splat(np.inf))
    rank -= _count_below(squared, count, low)
    best = splat(0)
    for at in range(0, left, LANES):
        values, before = load(rest, at), splat(0)
        for j in range(left):
            before += keep(peek(rest, j) < values, splat(1))
        best = maximum(best, keep(before < rank + 0.5, values))
    return largest(best)


@kernel
def _k_nearest(
    leaves: Array,
    boxes: Array,
    levels: Array,
    queries: Array,
    own: Array,
    rank: int,
    found: Array,
    radius: Array,
    scratch: Any,
) -> None:
    """`Bvh.nearest` into `found` and `radius`, which is the distance of that `rank`, from 0."""
    tree, (nodes, near, rows, index, listed, squared, rest) = (leaves, boxes, levels), scratch
    guess, gathered, covered, end, shared = 1.0, 0, 0.0, 0, False
    for i in range(len(queries)):
        if i == end:  # a new run of queries, which share a traversal if they lie close together
            while end < len(queries) and own[end] // LANES == own[i] // LANES:
                end += 1
            covered, shared = 0.0, True
        elif shared:
            guess = min(guess, covered)
        query = (queries[i, 0], queries[i, 1], queries[i, 2])
        # Bracket the squared radius between `low` (too few points) and `high` (too many).
        low, high, bound, step, settled = _MIN_BOUND, _MAX_BOUND, guess, _FIRST_STEP, False
        while True:
            if bound > covered or not shared:
                covered = bound * _SHARED_MARGIN if shared else bound
                box = _bounds(queries, i, end if shared else i + 1)
                gathered = _gather(tree, box, covered * _ROUNDING, nodes, rows, near)
                if shared and gathered == _OVERFLOW:
                    shared = False
                    continue
            count = _OVERFLOW
            if gathered != _OVERFLOW:
                count = _within(near, rows, gathered, query, bound, index, squared)
            if settled or rank < count <= _MAX_CANDIDATES:
                break
            if count <= rank:
                low, bound = bound, min(bound * step, np.sqrt(bound * high))
            else:
                high, bound = bound, max(bound / step, np.sqrt(bound * low))
            step *= step
            if high < low * (1 + _CONVERGED):  # too many points tie: stop just short of them
                bound, settled = low, True
        count, limit, kept = 0 if count == _OVERFLOW else count, np.float32(bound), 0
        if count > rank:
            limit = np.float32(_order_statistic(squared, count, rank, bound, rest))
        for at in range(0, count, LANES):
            others = load(index, at)
            kept = append(listed, kept, others, (load(squared, at) < limit) & (others != own[i]))
        for j in range(np.uint64(found.shape[1])):
            other = listed[j]
            found[i, j] = other if j < kept else NO_NEIGHBOUR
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
