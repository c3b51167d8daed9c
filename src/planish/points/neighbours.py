"""Neighbour queries on points in any order."""

import numpy as np

from planish.arrays import Array
from planish.kernels.order import spatial_order
from planish.kernels.search import Tree


def nearest(points: Array, k: int, queries: Array | None = None) -> tuple[Array, Array]:
    """`Tree.nearest` in the callers' order. Without `queries`, each point's k nearest others."""
    points = np.ascontiguousarray(points, np.float64)
    order = spatial_order(points)
    tree = Tree.of(points[order])
    if queries is None:
        asked = order
        found, radius = tree.nearest(points[order], k, first=0)
    else:
        queries = np.ascontiguousarray(queries, np.float64)
        asked = spatial_order(queries)
        found, radius = tree.nearest(queries[asked], k)
    back = np.empty_like(asked)
    back[asked] = np.arange(len(asked))
    return np.append(order, -1)[found[back]], radius[back]


def closest(points: Array, queries: Array) -> Array:
    """The row of `points` that is closest to each query."""
    points = np.ascontiguousarray(points, np.float64)
    order = spatial_order(points)
    queries = np.ascontiguousarray(queries, np.float64)
    asked = spatial_order(queries)
    rows = np.empty(len(queries), np.int64)
    rows[asked] = order[Tree.of(points[order]).closest(queries[asked])]
    return rows


def spacing(points: Array) -> float:
    """The median distance from a point to the nearest other one."""
    return float(np.median(nearest(points, 0)[1]))


def normals(points: Array, k: int = 10) -> Array:
    """Unoriented normals of a clean cloud, from the plane through each point's neighbours."""
    found, _ = nearest(points, k)
    offsets = (points[found] - points[:, None]) * (found >= 0)[:, :, None]
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]
