"""A bounding volume hierarchy (BVH) of axis-aligned boxes, with 16 children to a node.

The items are in spatial order, so the tree is implicit: its nodes bound consecutive runs of 16,
256, 4096... items, and child `lane` of node `i` is `16 * i + lane` on the level below. One SIMD
operation tests all children, as in Wald, Benthin and Boulos, "Getting Rid of Packets" (2008).
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, maximum

# A node has six rows of 16 lanes: the low x, y and z of its children, then the high ones.
_ROWS, _HIGH = 6, 3


def boxes_around(items: Array, corners: int) -> tuple[Array, Array]:
    """Build the BVH over `items` [item, axis, corner], of which the first `corners` in all count.

    Returns the boxes [node, row, lane] and the first node of each level, from the lowest level to
    the root, followed by the number of nodes. A lane without a child has an empty box.
    """
    count, starts = len(items), [0]
    while len(starts) == 1 or count > 1:
        count = (count + LANES - 1) // LANES
        starts.append(starts[-1] + count)
    boxes, levels = np.full((starts[-1], _ROWS, LANES), np.inf), np.array(starts)
    boxes[:, _HIGH:] = -np.inf
    _fill(items, corners, levels, boxes)
    return boxes, levels


@kernel
def _fill(items: Array, corners: int, starts: Array, boxes: Array) -> None:
    width = items.shape[2]
    for item in range(len(items)):
        for axis in range(3):
            low, high = np.inf, -np.inf
            for corner in range(min(width, corners - item * width)):
                value = items[item, axis, corner]
                low, high = min(low, value), max(high, value)
            _grow(boxes, item // LANES, item % LANES, axis, low, high)
    for level in range(len(starts) - 2):
        for child in range(starts[level + 1] - starts[level]):
            node, below = starts[level + 1] + child // LANES, starts[level] + child
            for axis in range(3):
                for lane in range(LANES):
                    low, high = boxes[below, axis, lane], boxes[below, _HIGH + axis, lane]
                    _grow(boxes, node, child % LANES, axis, low, high)


@inline
def _grow(boxes: Array, node: int, lane: int, axis: int, low: float, high: float) -> None:
    boxes[node, axis, lane] = min(boxes[node, axis, lane], low)
    boxes[node, _HIGH + axis, lane] = max(boxes[node, _HIGH + axis, lane], high)


@inline
def gaps(lows: Any, highs: Any, low: float, high: float) -> Any:
    """Along one axis, from the interval `low` to `high` to each of 16. Zero if they overlap."""
    return maximum(maximum(lows - high, low - highs), 0.0)


@inline
def _axis_distance(boxes: Array, at: int, low: float, high: float) -> Any:
    return gaps(load(boxes, at), load(boxes, at + _HIGH * LANES), low, high)


@inline
def distances_to_children(boxes: Array, node: int, low: Any, high: Any) -> Any:
    """Squared distances [16] from the box with corners `low` and `high` to a node's children."""
    at = node * _ROWS * LANES
    dx = _axis_distance(boxes, at, low[0], high[0])
    dy = _axis_distance(boxes, at + LANES, low[1], high[1])
    dz = _axis_distance(boxes, at + 2 * LANES, low[2], high[2])
    return dx * dx + dy * dy + dz * dz
