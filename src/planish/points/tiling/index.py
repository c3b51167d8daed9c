"""The distinct points of all tiles under one search tree, from which a tile gets its overlap."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from planish.arrays import Array
from planish.kernels.order import distinct, in_order
from planish.kernels.search import Tree, leaves_of
from planish.kernels.simd import LANES
from planish.points.tiling.spool import Spool
from planish.threads import Team

_NEIGHBOURS = 32  # that one hop reaches
_RUN = 64  # points in spatial order, whose box is then wider than any of their neighbourhoods
_NODE = LANES**3  # points under a node of the tree, whose runs each tile's order should match
_SPACING_SAMPLE = 50_000


def prepared(points: Array) -> tuple[Array, Array]:
    """The distinct points in spatial order, and each row's place among them."""
    firsts, places = distinct(points)
    order, points = in_order(points.take(firsts, 0))
    ranks = np.empty(len(points), np.int32)
    ranks[order] = np.arange(len(order))
    return points, ranks.take(places)


class Index:
    def __init__(self, spool: Callable[[DTypeLike], Spool]) -> None:
        self._leaves, self._places = spool((np.float64, (3, LANES))), spool(np.int32)
        self._unfinished = np.empty((0, 3))  # the points of the last leaf
        self._starts, self._added = [0], [0]  # of each tile: distinct points, and points as added
        self._cells: list[Array] = []

    @property
    def size(self) -> int:
        return self._starts[-1]

    def add(self, points: Array, places: Array, cell: Array) -> None:
        """The next tile, as `prepared` gives it, and the corners of the space that it fills."""
        first = len(points) - -self.size % _NODE % len(points)  # the rest fill up the last node
        self._places.append((places - first) % len(points))
        pending = np.concatenate([self._unfinished, points[first:], points[:first]])
        self._leaves.write(self.size // LANES, leaves_of(pending))
        self._unfinished = pending[len(pending) // LANES * LANES :]
        self._starts.append(self.size + len(points))
        self._added.append(self._places.size)
        self._cells.append(cell)

    def _tiles(self) -> Iterator[tuple[Tree, int, int, Array]]:
        """The tree, a tile's range of rows, and its points. The last tile's memory is let go."""
        tree = Tree(self._leaves.view(), self.size)
        for start, stop in pairwise(self._starts):
            tree.leaves = self._leaves.view()
            leaves = tree.leaves[start // LANES : -(-stop // LANES)]
            points = leaves.transpose(0, 2, 1).reshape(-1, 3)
            yield tree, start, stop, points[start % LANES :][: stop - start]

    def with_overlap(self, hops: int, most: int, team: Team) -> Iterator[Array]:
        """Each tile's points, then those within `hops` of them, which stop growing past `most`.

        Counting hops rather than distance gives sparse and dense parts the context that each needs.
        """
        for (tree, start, stop, own), cell in zip(self._tiles(), self._cells, strict=True):
            frontier = start + _near_border(own, cell, -start % _RUN)
            overlap = frontier[:0]
            for _ in range(hops):
                found = tree.nearest(tree.points(frontier), _NEIGHBOURS + 1, team=team)[0]
                found = np.sort(found[(found >= stop) | ((0 <= found) & (found < start))])
                found = found[np.diff(found, prepend=-1) > 0]
                frontier = np.setdiff1d(found, overlap, assume_unique=True)
                overlap = np.concatenate([overlap, frontier])
                if len(overlap) > most:
                    break
            yield np.concatenate([own, tree.points(overlap)])

    def spacing(self, team: Team) -> float:
        """The median distance to the nearest other point."""
        gaps = [_gaps(tree, own, team) for tree, _, _, own in self._tiles()]
        return float(np.median(np.concatenate(gaps)))

    def places(self, tile: int) -> Array:
        """Where each point that was added lies in that tile's part of `with_overlap`."""
        return self._places.read(self._added[tile], self._added[tile + 1])


class Whole:
    """The `Index` of a single tile. It keeps its order, in which PD-LTS picks its seeds."""

    def __init__(self, points: Array) -> None:
        firsts, self._places = distinct(points)
        self._points, self.size = points.take(firsts, 0), len(firsts)

    def with_overlap(self, hops: int, most: int, team: Team) -> Iterator[Array]:
        yield self._points

    def spacing(self, team: Team) -> float:
        points = in_order(self._points, team)[1]
        return float(np.median(_gaps(Tree.of(points), points, team)))

    def places(self, tile: int) -> Array:
        return self._places


def _gaps(tree: Tree, points: Array, team: Team) -> Array:
    """For a sample of the tree's `points`, the distance to the nearest other one."""
    return tree.nearest(points[:: 1 + tree.size // _SPACING_SAMPLE].copy(), 1, team=team)[1]


def _near_border(points: Array, cell: Array, first: int) -> Array:
    """All rows that could have a neighbour outside `cell`. Whole runs begin at row `first`."""
    count = max(len(points) - first, 0) // _RUN
    runs = points[first : first + count * _RUN].T.reshape(3, count, _RUN).copy()
    low, high = runs.min(2).T, runs.max(2).T
    margin = np.minimum(low - cell[0], cell[1] - high).min(1)
    near = np.ones(len(points), bool)
    near[first : first + count * _RUN] = np.repeat(
        margin <= np.linalg.norm(high - low, axis=1), _RUN
    )
    return np.flatnonzero(near)
