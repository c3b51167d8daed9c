"""Distances between points and triangles, and along a mesh."""

import heapq
from typing import Any

import numpy as np

from planish.arrays import Array
from planish.kernels.jit import inline, kernel

GROUP = 32  # items in a ball, and balls in a larger one


@inline
def _row(array: Array, i: int, corner: int) -> Any:
    return array[i, corner, 0], array[i, corner, 1], array[i, corner, 2]


@inline
def _plus(a: Any, b: Any, times: float) -> Any:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inline
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _gap(a: Any, b: Any) -> Any:
    offset = _plus(a, b, -1.0)
    return np.sqrt(_dot(offset, offset))


@inline
def _on_edge(p: Any, a: Any, b: Any) -> Any:
    edge = _plus(b, a, -1.0)
    share = _dot(_plus(p, a, -1.0), edge) / max(_dot(edge, edge), 1e-300)
    return _plus(a, edge, min(max(share, 0.0), 1.0))


@inline
def _on_triangle(p: Any, triangles: Array, i: int, least_area: float) -> Any:
    """The closest point. A triangle under `least_area` is only its edges."""
    a, b, c = _row(triangles, i, 0), _row(triangles, i, 1), _row(triangles, i, 2)
    u, v, w = _plus(b, a, -1.0), _plus(c, a, -1.0), _plus(p, a, -1.0)
    uu, uv, vv = _dot(u, u), _dot(u, v), _dot(v, v)
    determinant = uu * vv - uv * uv
    if determinant > max(4 * least_area**2, 1e-14 * uu * vv):
        s = (vv * _dot(w, u) - uv * _dot(w, v)) / determinant
        t = (uu * _dot(w, v) - uv * _dot(w, u)) / determinant
        if s >= 0 and t >= 0 and s + t <= 1:
            return _plus(_plus(a, u, s), v, t)
    best = _on_edge(p, a, b)
    for other in (_on_edge(p, b, c), _on_edge(p, c, a)):
        best = other if _gap(other, p) < _gap(best, p) else best
    return best


@inline
def _apart(balls: Array, i: int, others: Array, j: int) -> Any:
    gap = _gap((balls[i, 0], balls[i, 1], balls[i, 2]), (others[j, 0], others[j, 1], others[j, 2]))
    return gap - balls[i, 3] - others[j, 3]


@inline
def _pair(queries: Array, i: int, items: Array, j: int, least_area: float) -> Any:
    if queries.shape[1] == 1:
        point, spot = _row(queries, i, 0), _on_triangle(_row(queries, i, 0), items, j, least_area)
    else:
        point, spot = _row(items, j, 0), _on_triangle(_row(items, j, 0), queries, i, least_area)
    return _gap(point, spot), spot


@kernel
def closest(
    queries: Array, own: Array, items: Array, balls: tuple[Array, Array, Array], least_area: float
) -> tuple[Array, Array, Array]:
    """For each query: the nearest item, its distance, and the spot on the triangle of the two.

    One of `queries` and `items` is points [n, 1, 3], the other triangles [n, 3, 3]. `own` has a
    ball around each query, and `balls` around each item, `GROUP` of them, and `GROUP` of those.
    """
    count = len(queries)
    rows, gaps, spots = np.empty(count, np.int64), np.empty(count), np.empty((count, 3))
    best = 0
    for i in range(count):
        gap, spot = _pair(queries, i, items, best, least_area)
        for large in range(len(balls[2])):
            if _apart(own, i, balls[2], large) >= gap:
                continue
            for small in range(large * GROUP, min((large + 1) * GROUP, len(balls[1]))):
                if _apart(own, i, balls[1], small) >= gap:
                    continue
                for j in range(small * GROUP, min((small + 1) * GROUP, len(items))):
                    if _apart(own, i, balls[0], j) < gap:
                        other, there = _pair(queries, i, items, j, least_area)
                        if other < gap:
                            best, gap, spot = j, other, there
        rows[i], gaps[i] = best, gap
        spots[i, 0], spots[i, 1], spots[i, 2] = spot
    return rows, gaps, spots


@inline
def _across(p: Any, a: Any, edge: Any) -> Any:
    """`p`'s foot on the line of an edge, and its offset from there."""
    foot = _plus(a, edge, _dot(_plus(p, a, -1.0), edge) / max(_dot(edge, edge), 1e-300))
    return foot, _plus(p, foot, -1.0)


@kernel
def unfold(triangles: Array, twins: Array, face: int, seed: Array, reach: float) -> Array:
    """Where `seed` lies in the plane of each face within `reach`, with the faces between laid flat.

    The straight distance from there is the geodesic one, where the surface between can be unrolled.
    Each face is reached over its nearest edge. `twins` has the half-edge, 3 * face + corner, that
    meets each half-edge, or -1. Faces out of reach get infinity.
    """
    images = np.full((len(triangles), 3), np.inf)
    pending = [(0.0, face, seed[0], seed[1], seed[2])]
    while pending:
        gap, face, x, y, z = heapq.heappop(pending)
        if np.isfinite(images[face, 0]):
            continue
        images[face, 0], images[face, 1], images[face, 2] = source = (x, y, z)
        for corner in range(3):
            twin = twins[3 * face + corner]
            a, b = _row(triangles, face, corner), _row(triangles, face, (corner + 1) % 3)
            far = max(gap, _gap(_on_edge(source, a, b), source))
            if twin < 0 or far >= reach or np.isfinite(images[twin // 3, 0]):
                continue
            edge = _plus(b, a, -1.0)
            foot, offset = _across(source, a, edge)
            inward = _across(_row(triangles, face, (corner + 2) % 3), a, edge)[1]
            onward = _across(_row(triangles, twin // 3, (twin + 2) % 3), a, edge)[1]
            side = _dot(offset, inward) / max(
                np.sqrt(_dot(inward, inward) * _dot(onward, onward)), 1e-300
            )
            x, y, z = _plus(foot, onward, -side)
            # Of two ways round a vertex, the one that the straight line takes comes first.
            middle = _plus(_plus(a, edge, 0.5), onward, 0.3)
            heapq.heappush(pending, (far + 1e-6 * _gap(middle, (x, y, z)), twin // 3, x, y, z))
    return images
