"""Keeping a bounded part of a stream of rows."""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh


class Sample:
    """An even random share of a stream of rows: at least `size` of them, and under twice that."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._parts = size, np.random.default_rng(0), list[Array]()
        self.share = 1.0

    def add(self, rows: Array, wanted: Array | bool = True) -> None:
        self._parts.append(rows.compress((self._rng.random(len(rows)) < self.share) & wanted, 0))
        while sum(map(len, self._parts)) >= 2 * self._size:
            self._parts = [
                part.compress(self._rng.random(len(part)) < 0.5, 0) for part in self._parts
            ]
            self.share /= 2

    @property
    def rows(self) -> Array:
        return np.concatenate(self._parts)


class Around:
    """The `size` rows of a stream that are nearest to each of `places`. Rows start with x, y, z."""

    def __init__(self, places: Array, size: int) -> None:
        self._places, self._size, self._reach = places, size, np.full(len(places), np.inf)
        self._order, ranked = in_order(places)
        self._tree = Bvh.of(ranked)
        self.rows: Array = np.empty((0, 3))
        self.place = self.rank = np.empty(0, int)  # of each row: its place, and how near, from 0

    def add(self, rows: Array) -> None:
        rows = np.concatenate([self.rows, rows]) if len(self.rows) else rows
        points = np.ascontiguousarray(rows[:, :3], np.float64)
        place = self._order.take(self._tree.closest(points))  # too few places to sort the rows for
        gaps = lengths(points - self._places.take(place, 0))
        near = np.flatnonzero(gaps <= self._reach[place])
        near = near[np.lexsort((gaps[near], place[near]))]
        rank = np.arange(len(near)) - np.searchsorted(place[near], place[near])
        last = near[rank == self._size - 1]
        self._reach[place[last]] = gaps[last]
        near, self.rank = near[rank < self._size], rank[rank < self._size]
        self.rows, self.place = rows[near], place[near]
