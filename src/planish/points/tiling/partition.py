"""A k-d partition of space into tiles that hold about equally many points."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel

_AXIS_SAMPLE = 2000  # points that show which axis is the longest


@dataclass
class Cut:
    """A plane, with a further cut or a tile on each side."""

    axis: int
    at: float
    below: Cut | None
    above: Cut | None


def cuts(sample: Array, tiles: int) -> Cut | None:
    """Split `sample` [n, 3] at a quantile of its longest axis, until there are that many tiles."""
    if tiles < 2 or len(sample) < 2:
        return None
    some = sample[:: 1 + len(sample) // _AXIS_SAMPLE]
    low, high = np.percentile(some, [5, 95], axis=0)  # a few outliers do not make an axis long
    axis = int(np.argmax(high - low))
    at = float(np.quantile(sample[:, axis], tiles // 2 / tiles))
    below = sample[:, axis] < at
    sides = (sample.compress(below, 0), tiles // 2), (sample.compress(~below, 0), -(-tiles // 2))
    return Cut(axis, at, *(cuts(*side) for side in sides))


class Partition:
    """The tiles that `cut` makes, numbered depth first, with the tree as arrays."""

    def __init__(self, cut: Cut | None) -> None:
        self.cells: list[Array] = []  # of each tile: its low and high corner
        nodes: list[tuple[int, float, int, int]] = []

        def visit(cut: Cut | None, box: Array) -> int:
            """Returns the number of that node, or the complement of that of a tile."""
            if cut is None:
                self.cells.append(box)
                return ~(len(self.cells) - 1)
            below, above = box.copy(), box.copy()
            below[1, cut.axis] = above[0, cut.axis] = cut.at
            nodes.append((cut.axis, cut.at, visit(cut.below, below), visit(cut.above, above)))
            return len(nodes) - 1

        visit(cut, np.array([[-np.inf] * 3, [np.inf] * 3]))
        table = np.array(nodes).reshape(-1, 4)
        self._tree = table[:, 0].astype(int), table[:, 1].copy(), table[:, 2:].astype(int)

    def sorted(self, points: Array) -> tuple[Array, Array]:
        """The stable order [n] of `points` by tile, and the tiles' borders in it."""
        order, starts = np.arange(len(points)), np.zeros(len(self.cells) + 2, int)
        if len(self.cells) == 1:
            return order, np.array([0, len(points)])
        _counting_sort(points, *self._tree, np.empty(len(points), int), starts, order)
        return order, starts[:-1]


@kernel
def _counting_sort(
    points: Array,
    axes: Array,
    places: Array,
    children: Array,
    tiles: Array,
    starts: Array,
    order: Array,
) -> None:
    """Fill the last three arguments. The root is the last node.

    A tile is counted two places on in `starts`. The place between is then its cursor, and ends as
    the next tile's start.
    """
    for i in range(len(points)):
        node = len(axes) - 1
        while node >= 0:
            node = children[node, int(points[i, axes[node]] >= places[node])]
        tiles[i] = ~node
        starts[~node + 2] += 1
    for tile in range(2, len(starts)):
        starts[tile] += starts[tile - 1]
    for i in range(len(points)):
        order[starts[tiles[i] + 1]] = i
        starts[tiles[i] + 1] += 1
