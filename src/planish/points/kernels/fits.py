"""The network's geometric inputs: each point's edges, and weighted PCA plane fits at two radii.

Everything here is continuous in the points. A neighbour's Epanechnikov weight falls to zero at the
search radius, and a plane is a smooth function of the covariance rather than its eigenvector. So
ties on a coordinate grid, rounding, and the order of the points cannot change the result by a jump.

Lengths are in each point's scale. The wide fit takes all k neighbours, and the near fit those
within 0.63 of the radius. Each scalar is multiplied and shifted by its row of `_NORMALISATION`.

| Scalar | Before that                                                        |
|--------|--------------------------------------------------------------------|
| 0, 6   | log RMS residual of the wide fit, and of the near fit              |
| 1, 7   | the point's distance to the plane, over that plus the residual     |
| 2, 8   | its distance to the centroid                                       |
| 3, 9   | anisotropy: the squared norm of the covariance at trace 1          |
| 4, 10  | the squared norm of the plane matrix: 1 on a surface, less off one |
| 5, 11  | the sum of the weights, over k                                     |
| 12     | the search radius                                                  |
| 13     | the distance to the nearest neighbour                              |
| 14     | the squared cosine between the two planes                          |
| 15     | the root of the measured point's height above the moved one        |

| Vector | From the point                                            |
|--------|-----------------------------------------------------------|
| 0, 2   | to the wide fit's centroid, and to the near fit's         |
| 1, 3   | to each fit's plane, along its normal                     |
| 4, 5   | to where it was measured, and that along the wide normal  |
| 6      | to the wide centroid, times the covariance                |
| 7      | to the near centroid, along the wide normal               |
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, largest, load, maximum, peek, splat, sqrt, store, total

# The rows of a point's edges: the weight; the offset's x, y and z; its length less 1; and the
# neighbour's heights, squashed, above the point and above the wide fit's plane.
WEIGHT, OFFSET, LENGTH, HEIGHT, RESIDUAL = 0, 1, 4, 5, 6
EDGE_ROWS = 7
SCALARS, VECTORS = 16, 8
CENTROID, NEAR_CENTROID, BACK = 0, 2, 4  # among the vectors

_FIT_SCALARS = 6
_LOG_RESIDUAL, _RADIUS, _GAP, _AGREEMENT, _LIFT = 0, 12, 13, 14, 15  # among the scalars
# Gain and offset, which bring each scalar near zero mean and unit variance.
_NORMALISATION = np.array(
    [
        *[(0.7, 1.5), (4, -1.5), (3, -1), (6, -3), (3, -2.5), (8, -3.5)],
        *[(0.7, 1.5), (4, -1.5), (3, -1), (6, -3), (3, -2.5), (8, -1.2)],
        *[(4, -8), (5, -2), (3, -2), (3, 0)],
    ]
)
_NEAR = 0.4  # the near fit's share of the squared radius
_FLOOR = 1e-6  # added to variances
_SMOOTH = 0.003  # added to residuals, so that ratios and logarithms exist on a perfect plane
_OWN = 0.05  # the point's own weight, so that an empty fit is defined


@inline
def offsets(edges: Array, at: int, k: int) -> Any:
    """x, y and z of 16 edges, whose weights lie at `at` in the flat [n, EDGE_ROWS, k]."""
    at += OFFSET * k
    return load(edges, at), load(edges, at + k), load(edges, at + 2 * k)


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
    """The Frobenius inner product of two symmetric matrices."""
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
        dx, dy, dz = offsets(edges, j, k)
        weight = maximum(1 - (dx * dx + dy * dy + dz * dz) * (1 / reach), 0)
        wx, wy, wz = weight * dx, weight * dy, weight * dz
        w, x, y, z = w + weight, x + wx, y + wy, z + wz
        xx, yy, zz = xx + wx * dx, yy + wy * dy, zz + wz * dz
        xy, xz, yz = xy + wx * dy, xz + wx * dz, yz + wy * dz
    mass = np.float64(total(w))
    f = 1 / (mass + _OWN)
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
def _set(scalars: Array, row: int, column: int, value: float) -> None:
    scalars[row, column] = _NORMALISATION[column, 0] * value + _NORMALISATION[column, 1]


@inline
def _summarise(fit: Any, k: int, scalars: Array, vectors: Array, row: int, slot: int) -> Any:
    """Write the six scalars and two vectors of the wide fit (`slot` 0) or the near one (1).

    Returns its RMS residual.
    """
    mass, centre, covariance, plane = fit
    residual = np.sqrt(max(_inner(plane, covariance), 0.0) + _FLOOR)
    to_plane = _apply(plane, centre[0], centre[1], centre[2])
    shape, height, first = _unit_trace(covariance), _length(to_plane), _FIT_SCALARS * slot
    _set(scalars, row, first, np.log(np.float32(residual + _SMOOTH)))
    _set(scalars, row, first + 1, height / (height + residual + _SMOOTH))
    _set(scalars, row, first + 2, _length(centre))
    _set(scalars, row, first + 3, _inner(shape, shape))
    _set(scalars, row, first + 4, _inner(plane, plane))
    _set(scalars, row, first + 5, mass / k)
    _put(vectors, row, 2 * slot, centre)
    _put(vectors, row, 2 * slot + 1, to_plane)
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
    return height / (height + 2 * (residual + _SMOOTH))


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
                edges[row, OFFSET, n], edges[row, OFFSET + 1, n], edges[row, OFFSET + 2, n] = (
                    size,
                    0,
                    0,
                )
            else:
                edges[row, OFFSET, n] = (peek(points, 3 * j) - x) * unit
                edges[row, OFFSET + 1, n] = (peek(points, 3 * j + 1) - y) * unit
                edges[row, OFFSET + 2, n] = (peek(points, 3 * j + 2) - z) * unit
        wide, near = _fit(edges, at, k, size * size), _fit(edges, at, k, _NEAR * size * size)
        residual = _summarise(wide, k, scalars, vectors, row, 0)
        _summarise(near, k, scalars, vectors, row, 1)
        _, centre, covariance, plane = wide

        closeness = splat(0)
        for n in range(at, at + k, LANES):
            dx, dy, dz = offsets(edges, n, k)
            squared = dx * dx + dy * dy + dz * dz
            length = sqrt(squared)
            closeness = maximum(closeness, size - length)
            store(edges, n, maximum(1 - squared * (1 / (size * size)), 0))
            store(edges, n + LENGTH * k, length - 1)
            store(edges, n + HEIGHT * k, 3 * _height(plane, dx, dy, dz, residual) - 1)
            cx, cy, cz = dx - centre[0], dy - centre[1], dz - centre[2]
            store(edges, n + RESIDUAL * k, 3 * _height(plane, cx, cy, cz, residual) - 1)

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
        _set(scalars, row, _RADIUS, min(size, 3.0))
        _set(scalars, row, _GAP, min(size - largest(closeness), 1.0))
        _set(scalars, row, _AGREEMENT, _inner(plane, near[3]))
        _set(scalars, row, _LIFT, np.sqrt(_length(lift)))
        _put(planes, row, 0, (plane[0], plane[3], plane[4]))
        _put(planes, row, 1, (plane[3], plane[1], plane[5]))
        _put(planes, row, 2, (plane[4], plane[5], plane[2]))


def residual_and_radius(scalars: Array) -> tuple[Array, Array]:
    """Of the wide fit, from what `describe` made of them. Neither is 0."""
    columns = [_LOG_RESIDUAL, _RADIUS]
    gains, shifts = _NORMALISATION[columns].T.astype(np.float32)
    log_residual, radius = ((scalars[:, columns] - shifts) / gains).T
    return np.exp(log_residual), radius


@kernel
def thickness(edges: Array, normals: Array) -> Array:
    """The neighbours' RMS height above each point, along its normal in `normals` [n, 3]."""
    k, out = edges.shape[2], np.empty(len(edges), np.float32)
    for row in range(len(edges)):
        mass = spread = splat(0)
        for n in range(row * EDGE_ROWS * k, (row * EDGE_ROWS + 1) * k, LANES):
            height = splat(0)
            for axis in range(3):
                height += load(edges, n + (OFFSET + axis) * k) * normals[row, axis]
            mass, spread = mass + load(edges, n), spread + load(edges, n) * height * height
        out[row] = np.sqrt(total(spread) / (total(mass) + _OWN))
    return out
