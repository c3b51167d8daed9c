"""Neighbour queries on points in any order."""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh


def nearest(
    points: Array, k: int, queries: Array | None = None, pool: ThreadPool = SERIAL
) -> tuple[Array, Array]:
    """`Bvh.nearest` in the callers' order. Without `queries`, each point's k nearest others."""
    order, points = in_order(points, pool)
    asked, ranked = (order, points) if queries is None else in_order(queries, pool)
    found, radius = Bvh.of(points).nearest(ranked, k, 0 if queries is None else -1, pool)
    back = np.empty_like(asked)
    back[asked] = np.arange(len(asked))
    return np.append(order, -1).take(pool.take(found, back)), radius.take(back)


def closest(points: Array, queries: Array, pool: ThreadPool = SERIAL) -> Array:
    """The row of `points` that is closest to each query."""
    (order, points), (asked, queries) = in_order(points, pool), in_order(queries, pool)
    rows = np.empty(len(queries), np.int64)
    rows[asked] = order[Bvh.of(points).closest(queries, pool)]
    return rows


def to_cloud(points: Array, reference: Array, pool: ThreadPool = SERIAL) -> Array:
    """Each point's distance to the nearest of `reference`."""
    return lengths(points - reference.take(closest(reference, points, pool), 0))


def blended(points: Array, values: Array, queries: Array, sigma: float) -> Array:
    """The Gaussian mean of the `values` [n, c] of `points` at each query. Zero far from all."""
    found = nearest(points, 12, queries)[0]
    summed, mass = np.zeros((len(queries), values.shape[1])), np.full(len(queries), 0.01)
    for rows in found.T:
        weights = np.exp(-0.5 * (lengths(points.take(rows, 0) - queries) / sigma) ** 2) * (
            rows >= 0
        )
        summed, mass = summed + weights[:, None] * values.take(rows, 0), mass + weights
    return summed / mass[:, None]


def spacing(points: Array) -> float:
    """The median distance from a point to the nearest other one."""
    return float(np.median(nearest(points, 0)[1]))


def normals(points: Array, k: int = 10) -> Array:
    """Unoriented normals of a clean cloud, from the plane through each point's neighbours."""
    found, _ = nearest(points, k)
    offsets = (points[found] - points[:, None]) * (found >= 0)[:, :, None]
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]
