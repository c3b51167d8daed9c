"""A k-d partition of space into tiles that hold about equally many points."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array


@dataclass
class Cut:
    """A plane, with a further cut or a tile on each side."""

    axis: int
    at: float
    below: "Cut | None"
    above: "Cut | None"


def cuts(sample: Array, tiles: int) -> Cut | None:
    """Split `sample` [n, 3] at a quantile of its longest axis, until there are that many tiles."""
    if tiles < 2 or len(sample) < 2:
        return None
    low, high = np.percentile(sample, [5, 95], axis=0)  # a few outliers do not make an axis long
    axis = int(np.argmax(high - low))
    at = float(np.quantile(sample[:, axis], tiles // 2 / tiles))
    below = sample[:, axis] < at
    return Cut(axis, at, cuts(sample[below], tiles // 2), cuts(sample[~below], tiles - tiles // 2))


def by_tile(cut: Cut | None, points: Array, rows: Array) -> list[Array]:
    """Those of `rows` that fall in each tile."""
    if cut is None:
        return [rows]
    below = points[:, cut.axis].take(rows) < cut.at
    return by_tile(cut.below, points, rows[below]) + by_tile(cut.above, points, rows[~below])


def cells(cut: Cut | None, box: Array) -> list[Array]:
    """The low and high corner of each tile, within those of `box`."""
    if cut is None:
        return [box]
    below, above = box.copy(), box.copy()
    below[1, cut.axis] = above[0, cut.axis] = cut.at
    return cells(cut.below, below) + cells(cut.above, above)
