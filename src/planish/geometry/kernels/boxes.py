"""A tree of bounding boxes over runs of 16, 256, 4096... items, which are in spatial order."""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, maximum


@kernel
def boxes_around(items: Array, corners: int) -> tuple[Array, Array]:
    """Boxes [node, low xyz and high xyz, lane], and each level's first node.

    `items` is [item, axis, corner], and only so many `corners` of them all count.
    """
    count, width = len(items), items.shape[2]
    starts = [0]
    while len(starts) == 1 or count > 1:
        count = (count + LANES - 1) // LANES
        starts.append(starts[-1] + count)
    boxes = np.full((starts[-1], 6, LANES), np.inf)
    boxes[:, 3:] = -np.inf
    for item in range(len(items)):
        for axis in range(3):
            low, high = np.inf, -np.inf
            for corner in range(min(width, corners - item * width)):
                low, high = (
                    min(low, items[item, axis, corner]),
                    max(high, items[item, axis, corner]),
                )
            _grow(boxes, item // LANES, item % LANES, axis, low, high)
    for level in range(len(starts) - 2):
        for child in range(starts[level + 1] - starts[level]):
            node, below = starts[level + 1] + child // LANES, starts[level] + child
            for axis in range(3):
                for lane in range(LANES):
                    low, high = boxes[below, axis, lane], boxes[below, axis + 3, lane]
                    _grow(boxes, node, child % LANES, axis, low, high)
    return boxes, np.array(starts)


@inline
def _grow(boxes: Array, node: int, lane: int, axis: int, low: float, high: float) -> None:
    boxes[node, axis, lane] = min(boxes[node, axis, lane], low)
    boxes[node, axis + 3, lane] = max(boxes[node, axis + 3, lane], high)


@inline
def _gap(boxes: Array, at: int, low: float, high: float) -> Any:
    return maximum(maximum(load(boxes, at) - high, low - load(boxes, at + 3 * LANES)), 0.0)


@inline
def to_boxes(boxes: Array, node: int, low: Any, high: Any) -> Any:
    """Squared distances from the box with those corners to the boxes of a node's children."""
    at = node * 6 * LANES
    dx, dy = _gap(boxes, at, low[0], high[0]), _gap(boxes, at + LANES, low[1], high[1])
    dz = _gap(boxes, at + 2 * LANES, low[2], high[2])
    return dx * dx + dy * dy + dz * dz
