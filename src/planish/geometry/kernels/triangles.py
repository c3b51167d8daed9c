"""The closest pairs of points and triangles."""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, append, sequence, store
from planish.geometry.kernels.boxes import to_boxes
from planish.geometry.kernels.triples import corner_of, dot, plus, squared_apart, triangle_of


@inline
def _on_edge(p: Any, a: Any, b: Any) -> Any:
    edge = plus(b, a, -1.0)
    share = dot(plus(p, a, -1.0), edge) / max(dot(edge, edge), 1e-300)
    return plus(a, edge, min(max(share, 0.0), 1.0))


@inline
def _on_triangle(p: Any, triangle: Any, least_area: float) -> Any:
    """The closest point. A triangle under `least_area` is only its edges."""
    a, b, c = triangle
    u, v, w = plus(b, a, -1.0), plus(c, a, -1.0), plus(p, a, -1.0)
    uu, uv, vv = dot(u, u), dot(u, v), dot(v, v)
    determinant = uu * vv - uv * uv
    if determinant > max(4 * least_area**2, 1e-14 * uu * vv):
        s = (vv * dot(w, u) - uv * dot(w, v)) / determinant
        t = (uu * dot(w, v) - uv * dot(w, u)) / determinant
        if s >= 0 and t >= 0 and s + t <= 1:
            return plus(plus(a, u, s), v, t)
    best = _on_edge(p, a, b)
    for other in (_on_edge(p, b, c), _on_edge(p, c, a)):
        best = other if squared_apart(other, p) < squared_apart(best, p) else best
    return best


@inline
def _pair(queries: Array, i: int, items: Array, j: int, least_area: float) -> Any:
    """The squared distance, and the spot on the triangle."""
    if queries.shape[1] == 1:
        point, triangle = corner_of(queries, i, 0), triangle_of(items, j)
    else:
        point, triangle = corner_of(items, j, 0), triangle_of(queries, i)
    spot = _on_triangle(point, triangle, least_area)
    return squared_apart(point, spot), spot


@inline
def _box(queries: Array, i: int) -> Any:
    low = high = corner_of(queries, i, 0)
    for corner in range(1, queries.shape[1]):
        x, y, z = corner_of(queries, i, corner)
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, high


@kernel
def closest(
    queries: Array, items: Array, boxes: Array, levels: Array, least_area: float
) -> tuple[Array, Array, Array]:
    """For each query: the nearest item, its squared distance, and the spot on their triangle.

    One of `queries` and `items` is points [n, 1, 3], the other triangles [n, 3, 3]. The search goes
    depth first through the `boxes_around` the items, bounded from the start by the last answer.
    """
    count, best = len(queries), 0
    rows, gaps, spots = np.empty(count, np.int64), np.empty(count), np.empty((count, 3))
    nodes, tops = np.empty((len(levels), 2 * LANES), np.int32), np.zeros(len(levels), np.int64)
    reach, root = np.zeros((len(levels), LANES)), len(levels) - 1
    for i in range(count):
        first, (low, high) = best, _box(queries, i)
        gap, spot = _pair(queries, i, items, first, least_area)
        level, nodes[root, 0], tops[root] = root, 0, 1
        while level <= root:
            if not tops[level]:
                level += 1
                continue
            tops[level] -= 1
            node = nodes[level, tops[level]]
            if reach[level, node % LANES] >= gap:
                continue
            if level:
                level -= 1
                squared, at = to_boxes(boxes, levels[level] + node, low, high), level * 2 * LANES
                store(reach, level * LANES, squared)
                tops[level] = append(nodes, at, sequence(node * LANES), squared < gap) - at
            elif node != first:
                other, there = _pair(queries, i, items, node, least_area)
                if other < gap:
                    best, gap, spot = node, other, there
        rows[i], gaps[i] = best, gap
        spots[i, 0], spots[i, 1], spots[i, 2] = spot
    return rows, gaps, spots
