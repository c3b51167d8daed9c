"""Exact nearest-neighbour queries on points in any order, and local estimates built on them.

Points and queries are [n, 3] and [q, 3], in one Cartesian frame. Distances are in its unit.
"""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import NO_NEIGHBOUR, Bvh

_BLEND_NEIGHBOURS = 12
_ZERO_WEIGHT = 0.01  # of a prior at zero, beside Gaussian weights of at most 1


def nearest(
    points: Array, k: int, queries: Array | None = None, pool: ThreadPool = SERIAL
) -> tuple[Array, Array]:
    """Each query's k nearest `points` as rows [q, k], unsorted, and its distance [q] to the next.

    Without `queries`, each point's k nearest others. A row is -1 where there are too few points,
    or where one ties with that next neighbour.
    """
    order, points = in_order(points, pool)
    query_order, ordered = (order, points) if queries is None else in_order(queries, pool)
    own = np.arange(len(points)) if queries is None else None
    found, radius = Bvh.of(points).nearest(ordered, k, own, pool)
    inverse = np.empty_like(query_order)
    inverse[query_order] = np.arange(len(query_order))
    original_row = np.append(order, NO_NEIGHBOUR)  # so that index -1 gives -1
    return original_row.take(pool.take(found, inverse)), radius.take(inverse)


def closest(points: Array, queries: Array, pool: ThreadPool = SERIAL) -> Array:
    """[q]: the row of `points` that is closest to each query."""
    order, points = in_order(points, pool)
    query_order, queries = in_order(queries, pool)
    rows = np.empty(len(queries), np.int64)
    rows[query_order] = order[Bvh.of(points).closest(queries, pool)]
    return rows


def to_cloud(points: Array, reference: Array, pool: ThreadPool = SERIAL) -> Array:
    """[n]: the cloud-to-cloud distance, from each point to the nearest of `reference`."""
    return lengths(points - reference.take(closest(reference, points, pool), 0))


def kernel_regression(points: Array, values: Array, queries: Array, sigma: float) -> Array:
    """[q, c]: Gaussian kernel regression (Nadaraya-Watson) of the `values` [n, c] of `points`.

    The result falls to zero at a query that is many `sigma` from all points.
    """
    found = nearest(points, _BLEND_NEIGHBOURS, queries)[0]
    weighted_sum = np.zeros((len(queries), values.shape[1]))
    total_weight = np.full(len(queries), _ZERO_WEIGHT)
    for rows in found.T:
        distances = lengths(points.take(rows, 0) - queries)
        weights = np.exp(-0.5 * (distances / sigma) ** 2) * (rows != NO_NEIGHBOUR)
        weighted_sum += weights[:, None] * values.take(rows, 0)
        total_weight += weights
    return weighted_sum / total_weight[:, None]


def spacing(points: Array) -> float:
    """The median distance from a point to the nearest other one."""
    return float(np.median(nearest(points, 0)[1]))


def normals(points: Array, k: int = 10) -> Array:
    """Unoriented unit normals [n, 3] of a clean cloud, by PCA of each point's k neighbours.

    As in Hoppe et al., "Surface Reconstruction from Unorganized Points" (1992), but the scatter is
    taken about the point itself and not about the centroid.
    """
    found, _ = nearest(points, k)
    offsets = (points[found] - points[:, None]) * (found != NO_NEIGHBOUR)[:, :, None]
    _, eigenvectors = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    return eigenvectors[:, :, 0]  # of the least eigenvalue
