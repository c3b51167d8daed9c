"""Point-to-triangle distances, and the nearest pairs between a cloud and a mesh.

The closest point on a triangle is the projection onto its plane if the barycentric coordinates lie
inside it, and otherwise the closest on an edge: Ericson, "Real-Time Collision Detection", 5.1.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, append, sequence, store
from planish.geometry.kernels.boxes import distances_to_children
from planish.geometry.kernels.triples import (
    add_scaled,
    corner_of,
    dot,
    squared_distance,
    subtract,
    triangle_of,
)

_MIN_SINE_SQUARED = 1e-14  # of the angle between two edges, below which rounding hides the plane


@inline
def _closest_on_segment(p: Any, a: Any, b: Any) -> Any:
    edge = subtract(b, a)
    t = dot(subtract(p, a), edge) / max(dot(edge, edge), 1e-300)
    return add_scaled(a, edge, min(max(t, 0.0), 1.0))


@inline
def _closest_on_triangle(p: Any, triangle: Any, least_area: float) -> Any:
    """The point of `triangle` that is closest to `p`. One under `least_area` is only its edges."""
    a, b, c = triangle
    u, v, w = subtract(b, a), subtract(c, a), subtract(p, a)
    uu, uv, vv = dot(u, u), dot(u, v), dot(v, v)
    determinant = uu * vv - uv * uv  # of the Gram matrix: (2 * area)^2
    if determinant > max(4 * least_area**2, _MIN_SINE_SQUARED * uu * vv):
        s = (vv * dot(w, u) - uv * dot(w, v)) / determinant
        t = (uu * dot(w, v) - uv * dot(w, u)) / determinant
        if s >= 0 and t >= 0 and s + t <= 1:
            return add_scaled(add_scaled(a, u, s), v, t)
    best = _closest_on_segment(p, a, b)
    for other in (_closest_on_segment(p, b, c), _closest_on_segment(p, c, a)):
        best = other if squared_distance(other, p) < squared_distance(best, p) else best
    return best


@inline
def _pair_distance(queries: Array, i: int, items: Array, j: int, least_area: float) -> Any:
    """The squared distance of query `i` and item `j`, and the closest point on the triangle."""
    if queries.shape[1] == 1:
        point, triangle = corner_of(queries, i, 0), triangle_of(items, j)
    else:
        point, triangle = corner_of(items, j, 0), triangle_of(queries, i)
    foot = _closest_on_triangle(point, triangle, least_area)
    return squared_distance(point, foot), foot


@inline
def _bounding_box(queries: Array, i: int) -> Any:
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
    """For each query: the nearest item [q], its squared distance [q], and the foot point [q, 3].

    One of `queries` and `items` is points [n, 1, 3] and the other triangles [n, 3, 3], on which the
    foot point lies. `boxes` and `levels` are the `boxes_around` the items. The search is
    depth-first branch and bound with a stack for each level, and the last query's answer gives the
    first bound.
    """
    count, best = len(queries), 0
    rows, squared_distances, feet = np.empty(count, np.int64), np.empty(count), np.empty((count, 3))
    stacks, tops = np.empty((len(levels), 2 * LANES), np.int32), np.zeros(len(levels), np.int64)
    box_distances, root = np.zeros((len(levels), LANES)), len(levels) - 1
    for i in range(count):
        previous, (low, high) = best, _bounding_box(queries, i)
        bound, foot = _pair_distance(queries, i, items, previous, least_area)
        level, stacks[root, 0], tops[root] = root, 0, 1
        while level <= root:
            if not tops[level]:
                level += 1
                continue
            tops[level] -= 1
            node = stacks[level, tops[level]]
            if box_distances[level, node % LANES] >= bound:
                continue
            if level:
                level -= 1
                squared = distances_to_children(boxes, levels[level] + node, low, high)
                at = level * 2 * LANES  # where that level's stack starts
                store(box_distances, level * LANES, squared)
                tops[level] = append(stacks, at, sequence(node * LANES), squared < bound) - at
            elif node != previous:
                other, other_foot = _pair_distance(queries, i, items, node, least_area)
                if other < bound:
                    best, bound, foot = node, other, other_foot
        rows[i], squared_distances[i] = best, bound
        feet[i, 0], feet[i, 1], feet[i, 2] = foot
    return rows, squared_distances, feet
