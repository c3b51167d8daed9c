"""Cutting space into tiles that hold about equally many points."""

from dataclasses import dataclass

import numpy as np

from planish.arrays import Array


class Sample:
    """An even random share of a stream of rows: at least `size` of them, and under twice that."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._parts = size, np.random.default_rng(0), list[Array]()
        self.share = 1.0

    def add(self, rows: Array) -> None:
        self._parts.append(rows[self._rng.random(len(rows)) < self.share])
        while sum(map(len, self._parts)) >= 2 * self._size:
            self._parts = [part[self._rng.random(len(part)) < 0.5] for part in self._parts]
            self.share /= 2

    @property
    def rows(self) -> Array:
        return np.concatenate(self._parts)


@dataclass
class Cut:
    """A plane, with a further cut or a tile on each side."""

    axis: int
    at: float
    below: "Cut | None"
    above: "Cut | None"


def cuts(sample: Array, tiles: int) -> Cut | None:
    if tiles < 2 or len(sample) < 2:
        return None
    low, high = np.percentile(sample, [5, 95], axis=0)  # a few strays do not make an axis long
    axis = int(np.argmax(high - low))
    at = float(np.quantile(sample[:, axis], tiles // 2 / tiles))
    below = sample[:, axis] < at
    return Cut(axis, at, cuts(sample[below], tiles // 2), cuts(sample[~below], tiles - tiles // 2))


def by_tile(cut: Cut | None, points: Array, rows: Array) -> list[Array]:
    """Those of `rows` that fall in each tile."""
    if cut is None:
        return [rows]
    below = points[:, cut.axis][rows] < cut.at
    return by_tile(cut.below, points, rows[below]) + by_tile(cut.above, points, rows[~below])
