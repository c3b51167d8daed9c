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
def _over_edge(p: Any, a: Any, b: Any, to_a: float, to_b: float) -> Any:
    """The way to `p` over an edge whose ends are that far from the source (Novotni and Klein).

    The two distances place the source in the plane beyond the edge. If the straight line from there
    misses the edge, the way leads round one of its ends.
    """
    best, length = min(to_a + _gap(p, a), to_b + _gap(p, b)), _gap(a, b)
    if not abs(to_a - to_b) < length:
        return best
    source_x = (to_a**2 - to_b**2 + length**2) / (2 * length)
    source_y = np.sqrt(max(to_a**2 - source_x**2, 0.0))
    x = _dot(_plus(p, a, -1.0), _plus(b, a, -1.0)) / length
    y = np.sqrt(max(_gap(p, a) ** 2 - x**2, 0.0))
    crossing = source_x + (x - source_x) * source_y / max(source_y + y, 1e-300)
    return min(best, np.hypot(x - source_x, y + source_y)) if 0 <= crossing <= length else best


@inline
def _in_face(
    p: Any, triangles: Array, faces: Array, face: int, at_vertices: Array, edge: int
) -> Any:
    a, b = edge % 3, (edge + 1) % 3
    ends = at_vertices[faces[face, a]], at_vertices[faces[face, b]]
    return _over_edge(p, _row(triangles, face, a), _row(triangles, face, b), ends[0], ends[1])


@kernel
def geodesic(
    mesh: tuple[Array, Array, Array, Array],
    seed: Array,
    first: int,
    reach: float,
    spots: Array,
    on: Array,
) -> Array:
    """The distance along the mesh from `seed`, in face `first`, to `spots` in the faces `on`.

    `mesh` is the triangles, their vertices' numbers, and the corners (3 * face + corner) sorted by
    vertex with where each vertex's start. Distances past `reach` may be too long.
    """
    triangles, faces, corners, starts = mesh
    found, source = np.full(len(starts), np.inf), (seed[0], seed[1], seed[2])
    pending = [(_gap(_row(triangles, first, c), source), faces[first, c]) for c in range(3)]
    for gap, vertex in pending:
        found[vertex] = gap
    heapq.heapify(pending)
    while pending:
        gap, vertex = heapq.heappop(pending)
        for corner in corners[starts[vertex] : starts[vertex + 1] if gap <= found[vertex] else 0]:
            face, own = corner // 3, corner % 3
            for step in (1, 2):
                target, here = (own + step) % 3, _row(triangles, face, own)
                there, third = (
                    _row(triangles, face, target),
                    _row(triangles, face, (own - step) % 3),
                )
                if gap - max(_gap(here, there), _gap(here, third)) < reach:
                    way = _in_face(there, triangles, faces, face, found, target + 1)
                    if way < found[faces[face, target]] * (1 - 1e-4):
                        found[faces[face, target]] = way
                        heapq.heappush(pending, (way, faces[face, target]))
    along = np.full(len(spots), np.inf)
    for i in range(len(spots)):
        p = (spots[i, 0], spots[i, 1], spots[i, 2])
        if on[i] == first:
            along[i] = _gap(p, source)
        elif _gap(p, source) < reach:
            for edge in range(3):
                along[i] = min(along[i], _in_face(p, triangles, faces, on[i], found, edge))
    return along
