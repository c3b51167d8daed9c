"""Approximate geodesic distances on a triangle mesh, and nearest neighbours in geodesic disks.

A front spreads over the vertices as in Dijkstra's algorithm, with the update of Novotni and Klein,
"Computing Geodesic Distances on Triangular Meshes" (2002). The disks serve the uniformity measure
of Li et al., "PU-GAN" (2019).
"""

import heapq
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.geometry.kernels.triples import (
    corner_of,
    distance_between,
    dot,
    squared_distance,
    subtract,
)

_MIN_IMPROVEMENT = 1e-4  # the relative gain for which a vertex is queued again


@inline
def _across_edge(p: Any, a: Any, b: Any, to_a: float, to_b: float) -> Any:
    """The geodesic distance to `p` through the edge ab, whose ends are at `to_a` and `to_b`.

    In the triangle's plane, with a at the origin and b on the x axis, the two distances place a
    virtual source on the far side of the edge. If the straight line from there to `p` misses the
    edge, the path bends at a or b.
    """
    via_end = min(to_a + distance_between(p, a), to_b + distance_between(p, b))
    length = distance_between(a, b)
    if not abs(to_a - to_b) < length:
        return via_end
    source_x = (to_a**2 - to_b**2 + length**2) / (2 * length)
    source_y = np.sqrt(max(to_a**2 - source_x**2, 0.0))
    x = dot(subtract(p, a), subtract(b, a)) / length
    y = np.sqrt(max(distance_between(p, a) ** 2 - x**2, 0.0))
    crossing = source_x + (x - source_x) * source_y / max(source_y + y, 1e-300)
    return (
        min(via_end, np.hypot(x - source_x, y + source_y)) if 0 <= crossing <= length else via_end
    )


@inline
def _across_face_edge(
    p: Any, triangles: Array, faces: Array, face: int, distances: Array, edge: int
) -> Any:
    """`_across_edge` from corner `edge` of `face` to the next, given the vertices' `distances`."""
    a, b = edge % 3, (edge + 1) % 3
    to_a, to_b = distances[faces[face, a]], distances[faces[face, b]]
    return _across_edge(p, corner_of(triangles, face, a), corner_of(triangles, face, b), to_a, to_b)


@kernel
def geodesic(
    mesh: tuple[Array, Array, Array, Array],
    seed: Array,
    first: int,
    reach: float,
    spots: Array,
    on: Array,
) -> Array:
    """Geodesic distances [n] from `seed` [3], in face `first`, to `spots` [n, 3] in faces `on` [n].

    `mesh` is the triangles [f, 3, 3], their vertex indices [f, 3], and each vertex's corners
    (3 * face + corner) in compressed sparse rows: the corners [3 f] and the offsets [v + 1].
    Distances past `reach` may be too long, or infinite.
    """
    triangles, faces, corners, offsets = mesh
    at_vertices, source = np.full(len(offsets), np.inf), (seed[0], seed[1], seed[2])
    front = [
        (distance_between(corner_of(triangles, first, c), source), faces[first, c])
        for c in range(3)
    ]
    for distance, vertex in front:
        at_vertices[vertex] = distance
    heapq.heapify(front)
    while front:
        distance, vertex = heapq.heappop(front)
        if not distance <= at_vertices[vertex]:  # a shorter path has been found since
            continue
        for corner in corners[offsets[vertex] : offsets[vertex + 1]]:
            face, own = corner // 3, corner % 3
            for step in (1, 2):
                target = (own + step) % 3
                here, there = corner_of(triangles, face, own), corner_of(triangles, face, target)
                third = corner_of(triangles, face, (own - step) % 3)
                longer_edge = max(distance_between(here, there), distance_between(here, third))
                if distance - longer_edge < reach:  # a part of the face may be within reach
                    opposite = target + 1
                    path = _across_face_edge(there, triangles, faces, face, at_vertices, opposite)
                    if path < at_vertices[faces[face, target]] * (1 - _MIN_IMPROVEMENT):
                        at_vertices[faces[face, target]] = path
                        heapq.heappush(front, (path, faces[face, target]))
    at_spots = np.full(len(spots), np.inf)
    for i in range(len(spots)):
        p = (spots[i, 0], spots[i, 1], spots[i, 2])
        if on[i] == first:
            at_spots[i] = distance_between(p, source)
        elif squared_distance(p, source) < reach * reach:
            for edge in range(3):
                path = _across_face_edge(p, triangles, faces, on[i], at_vertices, edge)
                at_spots[i] = min(at_spots[i], path)
    return at_spots


@kernel
def disk_gaps(along: Array, radii: Array, spots: Array, around: Array) -> Array:
    """Euclidean nearest-neighbour distances among the points in concentric geodesic disks.

    `along` [n] is the geodesic distance of `spots` [n, 3] from the centre, and `radii` [r] ascend.
    `around` [n, k] lists each point's nearest neighbours, with -1 for none. The result has a row
    for each disk and a column for each point in the largest, with NaN where it is outside the row's
    disk.
    """
    rows = np.flatnonzero(along < radii[-1])
    gaps = np.full((len(radii), len(rows)), np.inf)
    for column, i in enumerate(rows):
        for j in around[i]:
            if j >= 0:
                gap = distance_between(spots[i], spots[j])
                for disk, radius in enumerate(radii):
                    if along[j] < radius:
                        gaps[disk, column] = min(gaps[disk, column], gap)
        for disk, radius in enumerate(radii):
            if not along[i] < radius:
                gaps[disk, column] = np.nan
            elif gaps[disk, column] == np.inf:  # no listed neighbour is inside: try all points
                for j in rows:
                    if j != i and along[j] < radius:
                        gaps[disk, column] = min(
                            gaps[disk, column], distance_between(spots[i], spots[j])
                        )
    return gaps
