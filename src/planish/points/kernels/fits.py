"""What the network sees of a neighbourhood: its edges, and planes fitted at two sizes.

Everything here is continuous in the points. A neighbour's weight falls to zero at the search
radius, and a plane is a smooth function of the covariance rather than its eigenvector. So ties on
a coordinate grid, rounding, and the order of the points cannot change the result by a jump.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, largest, load, maximum, peek, splat, sqrt, store, total

EDGE_ROWS = 7  # weight, offset x y z, length, and two heights over the plane
SCALARS = 16
VECTORS = 8
# Among the vectors: those to each fit's centroid, and the one back to the measured point.
CENTROID, NEAR_CENTROID, BACK = 0, 2, 4

_NEAR = 0.4  # the small fit's share of the squared radius
_FLOOR = 1e-6  # added to variances, in squared scale units
_RESIDUAL, _SIZE = (0.7, 1.5), (4, -8)  # the gain and offset of two scalars that are read back


@kernel
def local_scale(neighbours: Array, radius: Array, points: Array, first: int) -> tuple[Array, Array]:
    """The unit of length at each point, and how many times sparser it is than its neighbours.

    The unit is half the search radius, averaged over the neighbours.
    """
    scale, isolation = np.empty(len(neighbours), np.float32), np.empty(len(neighbours), np.float32)
    for row in range(len(neighbours)):
        i = first + row
        own = max(np.float64(radius[i]), 1e-18)
        summed, weights, density = own, 1.0, 0.0
        for j in neighbours[row]:
            if j >= 0:
                squared = 0.0
                for axis in range(3):
                    squared += (peek(points, 3 * j + axis) - peek(points, 3 * i + axis)) ** 2
                weight = max(1 - squared / (own * own), 0.0)
                summed += weight * peek(radius, j)
                weights += weight
                density += 1 / max(peek(radius, j), 1e-18)
        scale[row], isolation[row] = 0.5 * summed / weights, own * density / neighbours.shape[1]
    return scale, isolation


@inline
def _apply(m: Any, x: Any, y: Any, z: Any) -> Any:
    """A symmetric matrix (xx, yy, zz, xy, xz, yz) times a vector."""
    return (
        m[0] * x + m[3] * y + m[4] * z,
        m[3] * x + m[1] * y + m[5] * z,
        m[4] * x + m[5] * y + m[2] * z,
    )


@inline
def _inner(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + 2 * (a[3] * b[3] + a[4] * b[4] + a[5] * b[5])


@inline
def _length(v: Any) -> Any:
    return np.sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2])


@inline
def _unit_trace(m: Any) -> Any:
    f = 1 / (m[0] + m[1] + m[2])
    return (f * m[0], f * m[1], f * m[2], f * m[3], f * m[4], f * m[5])


@inline
def _square(m: Any) -> Any:
    xx, xy, xz = _apply(m, m[0], m[3], m[4])
    _, yy, yz = _apply(m, m[3], m[1], m[5])
    return (xx, yy, m[4] * m[4] + m[5] * m[5] + m[2] * m[2], xy, xz, yz)


@inline
def _fit(edges: Array, at: int, k: int, reach: float) -> Any:
    """Weight, centroid, covariance and plane of the neighbours within a squared `reach`.

    The plane is the covariance to the power -4, scaled to trace 1. That is n n' on a surface, and
    fades to an even mix of the thin directions on a wire or in a volume.
    """
    w = x = y = z = xx = yy = zz = xy = xz = yz = splat(0)
    for j in range(at, at + k, LANES):
        dx, dy, dz = load(edges, j + k), load(edges, j + 2 * k), load(edges, j + 3 * k)
        weight = maximum(1 - (dx * dx + dy * dy + dz * dz) * (1 / reach), 0)
        wx, wy, wz = weight * dx, weight * dy, weight * dz
        w, x, y, z = w + weight, x + wx, y + wy, z + wz
        xx, yy, zz = xx + wx * dx, yy + wy * dy, zz + wz * dz
        xy, xz, yz = xy + wx * dy, xz + wx * dz, yz + wy * dz
    mass = np.float64(total(w))
    f = 1 / (mass + 0.05)  # the point itself counts a little, so that an empty fit is defined
    mx, my, mz = f * total(x), f * total(y), f * total(z)
    floor = _FLOOR * reach
    a, b = f * total(xx) - mx * mx + floor, f * total(yy) - my * my + floor
    c, d = f * total(zz) - mz * mz + floor, f * total(xy) - mx * my
    e, g = f * total(xz) - mx * mz, f * total(yz) - my * mz
    adjugate = (
        b * c - g * g,
        a * c - e * e,
        a * b - d * d,
        e * g - d * c,
        d * g - e * b,
        d * e - a * g,
    )
    plane = _unit_trace(_square(_square(_unit_trace(adjugate))))
    return mass, (mx, my, mz), (a, b, c, d, e, g), plane


@inline
def _summarise(fit: Any, k: int, scalars: Array, vectors: Array, row: int, slot: int) -> Any:
    """Write one fit's six scalars and two vectors; return its residual."""
    mass, centre, covariance, plane = fit
    residual = np.sqrt(max(_inner(plane, covariance), 0.0) + _FLOOR)
    drop = _apply(plane, centre[0], centre[1], centre[2])
    shape = _unit_trace(covariance)
    height = _length(drop)
    scalars[row, 6 * slot] = _RESIDUAL[0] * np.log(np.float32(residual + 0.003)) + _RESIDUAL[1]
    scalars[row, 6 * slot + 1] = 4 * height / (height + residual + 0.003) - 1.5
    scalars[row, 6 * slot + 2] = 3 * _length(centre) - 1
    scalars[row, 6 * slot + 3] = 6 * _inner(shape, shape) - 3
    scalars[row, 6 * slot + 4] = 3 * _inner(plane, plane) - 2.5
    scalars[row, 6 * slot + 5] = 8 * mass / k - (3.5, 1.2)[slot]
    _put(vectors, row, 2 * slot, centre)
    _put(vectors, row, 2 * slot + 1, drop)
    return residual


@inline
def _put(vectors: Array, row: int, column: int, v: Any) -> None:
    for axis in range(3):
        vectors[row, axis, column] = v[axis]


@inline
def _height(plane: Any, x: Any, y: Any, z: Any, residual: float) -> Any:
    """Distance along the plane's normal against the fit's residual, from 0 to under 1."""
    px, py, pz = _apply(plane, x, y, z)
    height = sqrt(px * px + py * py + pz * pz)
    return height / (height + (2 * residual + 0.006))


@kernel
def describe(
    points: Array,
    measured: Array,
    first: int,
    neighbours: Array,
    radius: Array,
    scale: Array,
    edges: Array,
    scalars: Array,
    vectors: Array,
    planes: Array,
) -> None:
    """Fill the last four arrays for the rows from `first` on, in each row's `scale`.

    `measured` is where the points were before any stage moved them. Unused places in `neighbours`
    become the point itself, with no weight.
    """
    k = neighbours.shape[1]
    for row in range(len(neighbours)):
        i, at, unit = first + row, row * EDGE_ROWS * k, 1 / np.float64(scale[row])
        size = max(radius[row] * unit, 1e-3)
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for n in range(k):
            j = neighbours[row, n]
            if j < 0:
                neighbours[row, n] = i
                edges[row, 1, n], edges[row, 2, n], edges[row, 3, n] = size, 0, 0
            else:
                edges[row, 1, n] = (peek(points, 3 * j) - x) * unit
                edges[row, 2, n] = (peek(points, 3 * j + 1) - y) * unit
                edges[row, 3, n] = (peek(points, 3 * j + 2) - z) * unit
        wide, near = _fit(edges, at, k, size * size), _fit(edges, at, k, _NEAR * size * size)
        residual = _summarise(wide, k, scalars, vectors, row, 0)
        _summarise(near, k, scalars, vectors, row, 1)
        _, centre, covariance, plane = wide

        closeness = splat(0)
        for n in range(at, at + k, LANES):
            dx, dy, dz = load(edges, n + k), load(edges, n + 2 * k), load(edges, n + 3 * k)
            squared = dx * dx + dy * dy + dz * dz
            length = sqrt(squared)
            closeness = maximum(closeness, size - length)
            store(edges, n, maximum(1 - squared * (1 / (size * size)), 0))
            store(edges, n + 4 * k, length - 1)
            store(edges, n + 5 * k, 3 * _height(plane, dx, dy, dz, residual) - 1)
            cx, cy, cz = dx - centre[0], dy - centre[1], dz - centre[2]
            store(edges, n + 6 * k, 3 * _height(plane, cx, cy, cz, residual) - 1)

        back = (
            (measured[i, 0] - x) * unit,
            (measured[i, 1] - y) * unit,
            (measured[i, 2] - z) * unit,
        )
        lift = _apply(plane, back[0], back[1], back[2])
        _put(vectors, row, BACK, back)
        _put(vectors, row, 5, lift)
        _put(vectors, row, 6, _apply(covariance, centre[0], centre[1], centre[2]))
        _put(vectors, row, 7, _apply(plane, near[1][0], near[1][1], near[1][2]))
        scalars[row, 12] = _SIZE[0] * min(size, 3.0) + _SIZE[1]
        scalars[row, 13] = 5 * min(size - largest(closeness), 1.0) - 2
        scalars[row, 14] = 3 * _inner(plane, near[3]) - 2
        scalars[row, 15] = 3 * np.sqrt(_length(lift))
        _put(planes, row, 0, (plane[0], plane[3], plane[4]))
        _put(planes, row, 1, (plane[3], plane[1], plane[5]))
        _put(planes, row, 2, (plane[4], plane[5], plane[2]))


def residual_and_radius(scalars: Array) -> tuple[Array, Array]:
    """Of the wide fit, from what `describe` made of them. Neither is 0."""
    residual = np.exp((scalars[:, 0] - _RESIDUAL[1]) / _RESIDUAL[0])
    return residual, (scalars[:, 12] - _SIZE[1]) / _SIZE[0]


@kernel
def thickness(edges: Array, normals: Array) -> Array:
    """The neighbours' RMS height over each point."""
    k, out = edges.shape[2], np.empty(len(edges), np.float32)
    for row in range(len(edges)):
        mass = spread = splat(0)
        for n in range(row * EDGE_ROWS * k, (row * EDGE_ROWS + 1) * k, LANES):
            height = splat(0)
            for axis in range(3):
                height += load(edges, n + (1 + axis) * k) * normals[row, axis]
            mass, spread = mass + load(edges, n), spread + load(edges, n) * height * height
        out[row] = np.sqrt(total(spread) / (total(mass) + 0.05))
    return out
