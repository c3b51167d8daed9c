"""Poisson-disk sampling by dart throwing: Cook, "Stochastic Sampling in Computer Graphics"."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel


@kernel
def throw_darts(points: Array, neighbours: Array, radius: float) -> Array:
    """A mask [n] that accepts `points` [n, 3] in turn, each unless one is already within `radius`.

    `neighbours` [n, k] must list the rows within that radius of each point, with -1 for none.
    """
    free = np.ones(len(points), np.bool_)
    accepted = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        if free[i]:
            accepted[i] = True
            for j in neighbours[i]:
                squared = 0.0
                for axis in range(3):
                    squared += (points[i, axis] - points[j, axis]) ** 2
                if j >= 0 and squared < radius * radius:
                    free[j] = False
    return accepted
