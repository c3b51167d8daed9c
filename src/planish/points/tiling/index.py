"""The distinct points of all tiles under one search tree, from which a tile gets its overlap."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from planish.arrays import Array
from planish.kernels.order import distinct, spatial_order
from planish.kernels.search import Tree, leaves_of
from planish.kernels.simd import LANES
from planish.points.tiling.spool import Spool

_NEIGHBOURS = 32  # that one hop reaches
_NODE = LANES**3  # points under a node of the tree, whose runs each tile's order should match
_SPACING_SAMPLE = 50_000


class Index:
    def __init__(self, spool: Callable[[DTypeLike], Spool]) -> None:
        self._leaves, self._places = spool((np.float64, (3, LANES))), spool(np.int32)
        self._unfinished = np.empty((0, 3))  # the points of the last leaf
        self._starts, self._added = [0], [0]  # of each tile: distinct points, and points as added
        self._gaps: list[Array] = []

    @property
    def size(self) -> int:
        return self._starts[-1]

    def add(self, points: Array, alone: bool) -> None:
        """The next tile. If it is `alone`, its points keep their order."""
        firsts, places = distinct(points)
        order = np.arange(len(firsts))
        if not alone:
            order = np.roll(spatial_order(points[firsts]), -self.size % _NODE)
        self._places.append(np.argsort(order)[places])
        pending = np.concatenate([self._unfinished, points[firsts[order]]])
        self._leaves.write(self.size // LANES, leaves_of(pending))
        self._unfinished = pending[len(pending) // LANES * LANES :]
        self._starts.append(self.size + len(firsts))
        self._added.append(self._places.size)

    def with_overlap(self, hops: int, most: int) -> Iterator[Array]:
        """Each tile's points, then those within `hops` of them, which stop growing past `most`.

        Counting hops rather than distance gives sparse and dense parts the context that each needs.
        """
        tree = Tree(self._leaves.view(), self.size)
        for start, stop in pairwise(self._starts):
            tree.leaves = self._leaves.view()
            own = frontier = np.arange(start, stop)
            overlap = own[:0]
            for _ in range(hops if len(own) < self.size else 0):
                found = tree.nearest(tree.points(frontier), _NEIGHBOURS + 1)[0]
                found = found[(found - start).view(np.uint32) >= stop - start]
                frontier = np.setdiff1d(found[found >= 0], overlap)
                overlap = np.union1d(overlap, frontier)
                if len(overlap) > most:
                    break
            points = tree.points(np.concatenate([own, overlap]))
            self._measure(points[: len(own)], tree if len(own) < self.size else None)
            yield points

    def _measure(self, points: Array, tree: Tree | None) -> None:
        if tree is None:
            points = points[spatial_order(points)]
            tree = Tree.of(points)
        asked = np.ascontiguousarray(points[:: 1 + self.size // _SPACING_SAMPLE])
        self._gaps.append(tree.nearest(asked, 1)[1])

    @property
    def spacing(self) -> float:
        """The median distance to the nearest other point, once the tiles have been visited."""
        return float(np.median(np.concatenate(self._gaps)))

    def places(self, tile: int) -> Array:
        """Where each point that was added lies in that tile's part of `with_overlap`."""
        return self._places.read(self._added[tile], self._added[tile + 1])
