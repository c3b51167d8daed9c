"""PD-LTS's edge convolution, fused so that the edges' channels stay in the cache."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.core.simd import LANES, load, maximum, store
from planish.points.kernels.dense import product

_GROUP = 3  # points whose edges share one matrix product


@kernel
def edge_maximum(own: Array, other: Array, neighbours: Array, w: Array, slope: float) -> Array:
    """out[i] = max over neighbours j of leaky(own[i] + other[j]) w. Widths are multiples of 16."""
    (count, k), (hidden, width) = neighbours.shape, w.shape
    out = np.empty((count, width), np.float32)
    edges = np.zeros(_GROUP * k * hidden, np.float32)
    results, zeros = np.empty(_GROUP * k * width, np.float32), np.zeros(width, np.float32)
    for first in range(0, count, _GROUP):
        group = min(_GROUP, count - first)
        for edge in range(group * k):
            i = first + edge // k
            j = neighbours[i, edge % k]
            for c in range(0, hidden, LANES):
                value = load(own, i * hidden + c) + load(other, j * hidden + c)
                store(edges, edge * hidden + c, maximum(value, value * slope))
        product(edges, hidden, 1, w.ravel(), width, zeros, -np.inf, results, None)
        for row in range(group):
            for c in range(0, width, LANES):
                best = load(results, row * k * width + c)
                for edge in range(row * k + 1, (row + 1) * k):
                    best = maximum(best, load(results, edge * width + c))
                store(out, (first + row) * width + c, best)
    return out
