"""Poisson-disk sampling by dart throwing: Cook, "Stochastic Sampling in Computer Graphics"."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel

_PRIMES = 73856093, 19349663, 83492791  # for spatial hashing (Teschner and others, 2003)


@kernel
def throw_darts(points: Array, radius: float) -> Array:
    """A mask [n] that accepts `points` [n, 3] in turn, each unless one is already within `radius`.

    The accepted ones are chained in a hashed grid, whose cells are as wide as a ball.
    """
    size = 1 << int(np.log2(len(points) + 1))
    heads, links = np.full(size, -1, np.int32), np.empty(len(points), np.int32)
    accepted = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for corner in range(8):
            dx, dy, dz = (corner & 1) - 0.5, (corner >> 1 & 1) - 0.5, (corner >> 2) - 0.5
            j = heads[_cell(x, y, z, 0.5 / radius, (dx, dy, dz)) & size - 1]
            while j >= 0 and (
                (x - points[j, 0]) ** 2 + (y - points[j, 1]) ** 2 + (z - points[j, 2]) ** 2
                >= radius * radius
            ):
                j = links[j]
            if j >= 0:
                break
        else:
            own = _cell(x, y, z, 0.5 / radius, (0.0, 0.0, 0.0)) & size - 1
            accepted[i], links[i], heads[own] = True, heads[own], i
    return accepted


@inline
def _cell(x: float, y: float, z: float, density: float, shift: tuple[float, float, float]) -> int:
    """The hash of the cell at that `shift`, in cells, from a point."""
    a, b = int(np.floor(x * density + shift[0])), int(np.floor(y * density + shift[1]))
    return a * _PRIMES[0] ^ b * _PRIMES[1] ^ int(np.floor(z * density + shift[2])) * _PRIMES[2]
