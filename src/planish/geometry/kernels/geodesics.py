"""Distances along a mesh, and how evenly points fill the disks that they define."""

import heapq
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.geometry.kernels.triples import apart, corner_of, dot, plus, squared_apart


@inline
def _over_edge(p: Any, a: Any, b: Any, to_a: float, to_b: float) -> Any:
    """The way to `p` over an edge whose ends are that far from the source (Novotni and Klein).

    The two distances place the source in the plane beyond the edge. If the straight line from there
    misses the edge, the way leads round one of its ends.
    """
    best, length = min(to_a + apart(p, a), to_b + apart(p, b)), apart(a, b)
    if not abs(to_a - to_b) < length:
        return best
    source_x = (to_a**2 - to_b**2 + length**2) / (2 * length)
    source_y = np.sqrt(max(to_a**2 - source_x**2, 0.0))
    x = dot(plus(p, a, -1.0), plus(b, a, -1.0)) / length
    y = np.sqrt(max(apart(p, a) ** 2 - x**2, 0.0))
    crossing = source_x + (x - source_x) * source_y / max(source_y + y, 1e-300)
    return min(best, np.hypot(x - source_x, y + source_y)) if 0 <= crossing <= length else best


@inline
def _in_face(
    p: Any, triangles: Array, faces: Array, face: int, at_vertices: Array, edge: int
) -> Any:
    a, b = edge % 3, (edge + 1) % 3
    ends = at_vertices[faces[face, a]], at_vertices[faces[face, b]]
    return _over_edge(
        p, corner_of(triangles, face, a), corner_of(triangles, face, b), ends[0], ends[1]
    )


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
    pending = [(apart(corner_of(triangles, first, c), source), faces[first, c]) for c in range(3)]
    for gap, vertex in pending:
        found[vertex] = gap
    heapq.heapify(pending)
    while pending:
        gap, vertex = heapq.heappop(pending)
        for corner in corners[starts[vertex] : starts[vertex + 1] if gap <= found[vertex] else 0]:
            face, own = corner // 3, corner % 3
            for step in (1, 2):
                target, here = (own + step) % 3, corner_of(triangles, face, own)
                there, third = (
                    corner_of(triangles, face, target),
                    corner_of(triangles, face, (own - step) % 3),
                )
                if gap - max(apart(here, there), apart(here, third)) < reach:
                    way = _in_face(there, triangles, faces, face, found, target + 1)
                    if way < found[faces[face, target]] * (1 - 1e-4):
                        found[faces[face, target]] = way
                        heapq.heappush(pending, (way, faces[face, target]))
    along = np.full(len(spots), np.inf)
    for i in range(len(spots)):
        p = (spots[i, 0], spots[i, 1], spots[i, 2])
        if on[i] == first:
            along[i] = apart(p, source)
        elif squared_apart(p, source) < reach * reach:
            for edge in range(3):
                along[i] = min(along[i], _in_face(p, triangles, faces, on[i], found, edge))
    return along


@kernel
def disk_gaps(along: Array, radii: Array, spots: Array, around: Array) -> Array:
    """For each of the rising `radii`, the distance from each spot inside it to the nearest other.

    `around` lists some nearest neighbours of each spot, and -1 for none. The result has a row for
    each radius and a column for each spot inside the last, with NaN for those outside.
    """
    rows = np.flatnonzero(along < radii[-1])
    gaps = np.full((len(radii), len(rows)), np.inf)
    for column, i in enumerate(rows):
        for j in around[i]:
            if j >= 0:
                gap = apart(spots[i], spots[j])
                for disk, radius in enumerate(radii):
                    if along[j] < radius:
                        gaps[disk, column] = min(gaps[disk, column], gap)
        for disk, radius in enumerate(radii):
            if not along[i] < radius:
                gaps[disk, column] = np.nan
            elif gaps[disk, column] == np.inf:
                for j in rows:
                    if j != i and along[j] < radius:
                        gaps[disk, column] = min(gaps[disk, column], apart(spots[i], spots[j]))
    return gaps
