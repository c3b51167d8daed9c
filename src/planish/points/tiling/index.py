"""The distinct points of all tiles under one search tree, which gives each tile its overlap."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from planish.core.arrays import Array
from planish.core.simd import LANES
from planish.core.spool import Spool
from planish.core.threads import ThreadPool
from planish.geometry.kernels.boxes import boxes_around
from planish.geometry.kernels.order import distinct, in_order, spatial_order
from planish.geometry.kernels.search import Bvh, leaves_of
from planish.points.model.sensors import CONTEXT

_NEIGHBOURS = 32  # that one hop reaches
_RUN = 64  # points in spatial order, whose box is then wider than any of their neighbourhoods
_NODE = LANES**3  # points under a node of the tree, whose runs each tile's order should match
_SPACING_SAMPLE = 50_000
_LEAVES_AT_ONCE = 1 << 13  # while the tree is built


class Tile(NamedTuple):
    points: Array
    context: Array | None  # None if nothing is known of any point of the cloud

    def take(self, rows: Array) -> Tile:
        context = None if self.context is None else self.context.take(rows)
        return Tile(self.points.take(rows, 0), context)


def prepared(tile: Tile) -> tuple[Tile, Array]:
    """The distinct points in spatial order, and each row's place among them."""
    firsts, places = distinct(tile.points)
    order = spatial_order(tile.points.take(firsts, 0))
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return tile.take(firsts.take(order)), ranks.take(places)


def _spool_boxes(leaves: Spool, size: int, boxes: Spool) -> Array:
    """`boxes_around` in parts, so that neither spool fills memory. Returns the levels."""
    corners = []
    for start in range(0, leaves.size, _LEAVES_AT_ONCE):
        part = leaves.read(start, min(start + _LEAVES_AT_ONCE, leaves.size))
        nodes, levels = boxes_around(part, size - start * LANES)
        boxes.append(lowest := nodes[: levels[1]])
        corners.append(np.stack([lowest[:, :3].min(2), lowest[:, 3:].max(2)], axis=2))
    # The levels above are a tree over those nodes' corners.
    nodes, levels = boxes_around(np.concatenate(corners), 2 * boxes.size)
    levels = np.append(0, boxes.size + levels)
    boxes.append(nodes)
    return levels


class TileIndex:
    """Tiles one after another, as the leaves of one bounding volume hierarchy."""

    def __init__(
        self,
        spool: Callable[[DTypeLike], Spool],
        most: int,
        tiles: Iterable[tuple[Tile, Array, Array]],
    ) -> None:
        """Each of `tiles` is what `prepared` gives, and the corners of the space that it fills.

        They have at `most` that many points in all.
        """
        self._leaves, self._places = spool((np.float64, (3, LANES))), spool(np.int32)
        self._contexts = spool(CONTEXT)  # in the order of the leaves
        self._leaves.reserve(most // LANES + 1)
        self._places.reserve(most)
        self._contexts.reserve(most)
        self._unfinished = np.empty((0, 3))  # the points of the last leaf
        self._starts, self._added = [0], [0]  # of each tile: distinct points, and points as added
        self._cells: list[Array] = []
        for tile in tiles:
            self._add(*tile)
        self._boxes = spool((np.float64, (6, LANES)))
        self._levels = _spool_boxes(self._leaves, self.size, self._boxes)

    def _tree(self) -> Bvh:
        """Dropping it lets go of the pages that its searches touched."""
        return Bvh(self._leaves.view(), self.size, self._boxes.view(), self._levels)

    @property
    def size(self) -> int:
        return self._starts[-1]

    def _add(self, tile: Tile, places: Array, cell: Array) -> None:
        points, room = tile.points, -self.size % _NODE  # in the tree's last node
        first = len(points) - room % len(points)  # the points from there on go ahead, and fill it
        if tile.context is not None:
            self._contexts.append(tile.context[first:])
            self._contexts.append(tile.context[:first])
        places -= first
        self._places.append(places + (places < 0) * np.int32(len(points)))
        for part in (points[first:], points[:first]):
            pending = np.concatenate([self._unfinished, part]) if len(self._unfinished) else part
            self._leaves.write(self._leaves.size - bool(len(self._unfinished)), leaves_of(pending))
            self._unfinished = pending[len(pending) // LANES * LANES :]
        self._starts.append(self.size + len(points))
        self._added.append(self._places.size)
        self._cells.append(cell)

    def with_overlap(self, hops: int, most: int, pool: ThreadPool) -> Iterator[Tile]:
        """Each tile's points, then those within `hops` of them, which stop growing past `most`.

        Counting hops rather than distance gives sparse and dense parts the context that each needs.
        """

        def grown(start: int, stop: int, cell: Array) -> Tile:
            tree = self._tree()
            leaves = tree.leaves[start // LANES : -(-stop // LANES)]
            own = leaves.transpose(0, 2, 1).reshape(-1, 3)[start % LANES :][: stop - start]
            frontier = start + _near_border(own, cell, first=-start % _RUN)
            overlap = _overlap(tree, frontier, range(start, stop), hops, most, pool)
            points = np.concatenate([own, tree.points(overlap)])
            rows = np.concatenate([np.arange(start, stop), overlap])
            return Tile(points, self._contexts.view().take(rows) if self._contexts.size else None)

        return map(grown, self._starts, self._starts[1:], self._cells, strict=False)

    def spacing(self, pool: ThreadPool) -> float:
        """The median distance to the nearest other point."""
        gaps = [_gaps(self._tree(), *rows, pool) for rows in pairwise(self._starts)]
        return float(np.median(np.concatenate(gaps)))

    def places(self, tile: int) -> Array:
        """Where each point that was added lies in that tile's part of `with_overlap`."""
        return self._places.read(self._added[tile], self._added[tile + 1])


class SingleTile:
    """The `TileIndex` of a single tile. It keeps its order, in which PD-LTS picks its seeds."""

    def __init__(self, tile: Tile) -> None:
        firsts, self._places = distinct(tile.points)
        self._tile, self.size = tile.take(firsts), len(firsts)

    def with_overlap(self, hops: int, most: int, pool: ThreadPool) -> Iterator[Tile]:
        yield self._tile

    def spacing(self, pool: ThreadPool) -> float:
        tree = Bvh.of(in_order(self._tile.points, pool)[1])
        return float(np.median(_gaps(tree, 0, self.size, pool)))

    def places(self, tile: int) -> Array:
        return self._places


def _overlap(
    tree: Bvh, frontier: Array, own: range, hops: int, most: int, pool: ThreadPool
) -> Array:
    """The rows outside `own` that a breadth-first search reaches from those of `frontier`."""
    overlap = frontier[:0]
    for _ in range(hops):
        found = tree.nearest(tree.points(frontier), _NEIGHBOURS + 1, pool=pool)[0]
        found = np.sort(found[(found >= own.stop) | ((0 <= found) & (found < own.start))])
        found = found[np.diff(found, prepend=-1) > 0]
        frontier = np.setdiff1d(found, overlap, assume_unique=True)
        overlap = np.concatenate([overlap, frontier])
        if len(overlap) > most:
            break
    return overlap


def _gaps(tree: Bvh, start: int, stop: int, pool: ThreadPool) -> Array:
    """For a sample of those rows of the tree, the distance to the nearest other point."""
    rows = np.arange(start, stop, 1 + tree.size // _SPACING_SAMPLE)
    return tree.nearest(tree.points(rows), 1, pool=pool)[1]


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
