"""The network's geometric inputs: each point's edges, and weighted PCA plane fits at two radii.

Everything here is continuous in the points. A neighbour's Epanechnikov weight falls to zero at the
search radius, and a plane is a smooth function of the covariance rather than its eigenvector. So
ties on a coordinate grid, rounding, and the order of the points cannot change the result by a jump.

Lengths are in each point's scale. The wide fit takes all k neighbours, and the near fit those
within 0.63 of the radius. A gain and an offset bring each scalar near zero mean and unit variance.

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

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import (
    LANES,
    REGISTER,
    add_each,
    count_true,
    gather_rows,
    keep,
    largest,
    load,
    load_register,
    peek,
    poke,
    prefetch,
    select,
    splat,
    store,
    total,
    zeros_like,
)
from planish.geometry.kernels.search import NO_NEIGHBOUR
from planish.points.kernels import blocks
from planish.points.kernels.formulas import (
    Value,
    Values,
    adjugate,
    apply,
    dot,
    four_least,
    inner,
    length,
    log,
    maximum,
    minimum,
    normal_of,
    scaled,
    sqrt,
    square,
    unit_trace,
)
from planish.points.kernels.prefetching import LINE

# The rows of a point's edges: the weight; the offset's x, y and z; its length less 1; and the
# neighbour's heights, squashed, above the point and above the wide fit's plane.
WEIGHT, OFFSET, LENGTH, HEIGHT, RESIDUAL = 0, 1, 4, 5, 6
EDGE_ROWS = 7
SCALARS, VECTORS = 16, 8
LOG_RESIDUAL, RADIUS = 0, 12  # among the scalars
CENTROID, NEAR_CENTROID, BACK = 0, 2, 4  # among the vectors
SURFACE = 5  # the columns of `surface`

NEAR = 0.4  # the near fit's share of the squared radius
OWN = 0.05  # the point's own weight, so that an empty fit is defined
SHORTEST, LEAST_SIZE = 1e-18, 1e-3  # a search radius: in the cloud's unit, and in the scale
_MOMENTS = 10
_AHEAD = 8  # rows, which `surface` prefetches
_FLOOR = 1e-6  # added to variances
_SMOOTH = 0.003  # added to residuals, so that ratios and logarithms exist on a perfect plane


@inline
def moments(d: Values, reach: Value) -> Values:
    """What a neighbour at offset `d` adds to the sums of a fit with a squared `reach`."""
    w = maximum(1 - dot(d, d) * (1 / reach), 0)
    x, y, z = w * d[0], w * d[1], w * d[2]
    return w, x, y, z, x * d[0], y * d[1], z * d[2], x * d[1], x * d[2], y * d[2]


@inline
def _fit(sums: Values, reach: Value, k: int) -> Values:
    """A fit's six scalars; and its centroid, covariance, plane and RMS residual.

    The plane is the covariance to the power -4, scaled to trace 1. That is n n' on a surface, and
    fades to an even mix of the thin directions on a wire or in a volume.
    """
    mass, x, y, z, xx, yy, zz, xy, xz, yz = sums
    f, floor = 1 / (mass + OWN), _FLOOR * reach
    centre = x, y, z = f * x, f * y, f * z
    variances = f * xx - x * x + floor, f * yy - y * y + floor, f * zz - z * z + floor
    covariance = (*variances, f * xy - x * y, f * xz - x * z, f * yz - y * z)
    shape = unit_trace(covariance)
    plane = unit_trace(square(square(unit_trace(adjugate(shape)))))
    residual = sqrt(maximum(inner(plane, covariance), 0) + _FLOOR) + _SMOOTH
    height = length(apply(plane, centre))
    scalars = (
        0.7 * log(residual) + 1.5,
        4 * height / (height + residual) - 1.5,
        3 * length(centre) - 1,
        6 * inner(shape, shape) - 3,
        3 * inner(plane, plane) - 2.5,
        8 * mass / k - 3.5,
    )
    return scalars, centre, covariance, plane, residual


@inline
def point_inputs(
    wide: Values, near: Values, size: Value, gap: Value, back: Values, k: int
) -> Values:
    """The scalars and vectors, and the wide fit's plane and residual.

    `wide` and `near` are summed `moments`. `size` is the search radius, `gap` the squared distance
    to the nearest neighbour, and `back` the offset to where the point was measured.
    """
    wide_scalars, centre, covariance, plane, residual = _fit(wide, size * size, k)
    near_scalars, near_centre, _, near_plane, _ = _fit(near, NEAR * size * size, k)
    lift = apply(plane, back)
    others = (
        near_scalars[5] + 2.3,  # the near fit has less weight
        4 * minimum(size, 3) - 8,
        5 * minimum(minimum(sqrt(gap), size), 1) - 2,
        3 * inner(plane, near_plane) - 2,
        3 * sqrt(length(lift)),
    )
    vectors = (
        centre,
        apply(plane, centre),
        near_centre,
        apply(near_plane, near_centre),
        back,
        lift,
        apply(covariance, centre),
        apply(plane, near_centre),
    )
    return wide_scalars + near_scalars[:5] + others, vectors, plane, residual


@inline
def residual_and_radius(log_residual: Value, radius: Value) -> Values:
    """The logarithm of the wide fit's residual, and its radius, from those two scalars."""
    return (log_residual - 1.5) / 0.7, (radius + 8) / 4


@inline
def _height(plane: Values, d: Values, residual: Value) -> Value:
    """Distance along the plane's normal against the fit's residual, from -1 to under 2."""
    height = length(apply(plane, d))
    return 3 * height / (height + 2 * residual) - 1


@inline
def edge_inputs(d: Values, size: Value, plane: Values, centre: Values, residual: Value) -> Values:
    """The rows of an edge at offset `d`, given the point's wide fit."""
    squared, centred = dot(d, d), (d[0] - centre[0], d[1] - centre[1], d[2] - centre[2])
    heights = _height(plane, d, residual), _height(plane, centred, residual)
    return (maximum(1 - squared * (1 / (size * size)), 0), *d, sqrt(squared) - 1, *heights)


@inline
def offsets(edges: Array, at: int, k: int) -> Values:
    """x, y and z of 16 edges, whose weights lie at `at` in the flat [n, EDGE_ROWS, k]."""
    at += OFFSET * k
    return load(edges, at), load(edges, at + k), load(edges, at + 2 * k)


@inline
def scale_terms(d: Values, radius: Value, used: Value) -> Values:
    """What a neighbour with a search `radius` adds, at an offset `d` in the point's own radius."""
    weight = maximum(1 - dot(d, d), 0) * used
    return weight, weight * radius, used / maximum(radius, SHORTEST)


@inline
def scale_and_isolation(sums: Values, radius: Value, k: int) -> Values:
    """From the summed `scale_terms`: the unit of length, which is half the search radius averaged
    over the neighbours, and how many times sparser the point is than they are.
    """
    return 0.5 * (radius + sums[1]) / (1 + sums[0]), radius * sums[2] / k


@inline
def _offsets_to(points: Array, i: int, listed: Value, unit: float, room: Array) -> Values:
    """From point `i` to the 16 `listed`, in that `unit`; and their fourth column.

    An unused place becomes the point itself. `room` takes the list with that change.
    """
    store(room, 0, select(listed < 0, i, listed))
    origin = peek(points, 4 * i), peek(points, 4 * i + 1), peek(points, 4 * i + 2), 0.0
    x, y, z, fourth = gather_rows(points, room, 0, origin)
    return scaled((x, y, z), 1 / unit), fourth


@kernel
def local_scale(
    neighbours: Array, points: Array, first: int, scale: Array, isolation: Array, room: Array
) -> None:
    """Fill `scale` and `isolation` from `points` [n, 4], whose last column is the search radius.

    `neighbours` holds the rows from `first` on, and the other arrays all. A point whose neighbours
    mostly tie at the radius is so far from them that float32 cannot tell them apart.
    """
    k, zero = neighbours.shape[1], splat(0)
    for row in range(len(neighbours)):
        i = first + row
        own, sums, tied = max(points[i, 3], SHORTEST), (zero, zero, zero), 0
        for at in range(row * k, (row + 1) * k, LANES):
            listed = load(neighbours, at)
            d, radius = _offsets_to(points, i, listed, own, room)
            sums = add_each(sums, scale_terms(d, radius, keep(NO_NEIGHBOUR < listed, zero + 1)))
            tied += LANES - count_true(listed != NO_NEIGHBOUR)
        summed = total(sums[0]), total(sums[1]), total(sums[2])
        scale[i], isolation[i] = scale_and_isolation(summed, own, k)
        if 2 * tied > k:
            isolation[i] = np.inf


@inline
def _summed_moments(edges: Array, start: int, k: int, reach: float) -> Values:
    """Over the edges whose offsets lie from `start` on; and the least of their squared lengths."""
    zero = zeros_like(load_register(edges, start))
    sums, nearest = (zero, zero, zero, zero, zero, zero, zero, zero, zero, zero), zero + np.inf
    for at in range(start, start + k, REGISTER):
        d = blocks.registers(edges, at, k)
        sums, nearest = add_each(sums, moments(d, reach)), minimum(nearest, dot(d, d))
    return sums, -largest(zero - nearest)


@inline
def _sums(block: Array, first: int) -> Values:
    return (
        blocks.column(block, first),
        *blocks.triple(block, first + 1, 1),
        *blocks.six(block, first + 4),
    )


@kernel
def describe(
    points: Array,
    radius: Array,
    residuals: Array,
    scale: Array,
    rows: Array,
    neighbours: Array,
    edges: Array,
    planes: Array,
    scalars: Array,
    vectors: Array,
    scratch: Values,
) -> None:
    """Fill `edges` to `vectors` [m, 3 * VECTORS], for those `rows` of the `points` [n, 4].

    `residuals` lead from all points back to where they were measured, and `scale` holds all too.
    """
    k = neighbours.shape[1]
    sums, own = scratch
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            row = first + lane
            i, unit = rows[row], 1 / np.float64(scale[rows[row]])
            own[lane] = max(radius[row] * unit, LEAST_SIZE)
            for n in range(0, k, LANES):
                listed, at = load(neighbours, row * k + n), (row * EDGE_ROWS + OFFSET) * k + n
                x, y, z = _offsets_to(points, i, listed, scale[i], neighbours[row, n:])[0]
                store(edges, at, select(listed < 0, own[lane], x))  # where it has no weight
                store(edges, at + k, y)
                store(edges, at + 2 * k, z)
            for axis in range(3):
                own[(2 + axis) * LANES + lane] = residuals[i, axis] * unit
        for lane in range(count):
            start, reach = ((first + lane) * EDGE_ROWS + OFFSET) * k, own[lane] * own[lane]
            for column in (0, _MOMENTS):
                summed, own[LANES + lane] = _summed_moments(edges, start, k, reach)
                blocks.set_partial_sums(sums, column, lane, summed)
                reach *= np.float32(NEAR)
        blocks.add_up(sums, 2 * _MOMENTS)

        size, gap, back = blocks.column(own, 0), blocks.column(own, 1), blocks.triple(own, 2, 1)
        found = point_inputs(_sums(sums, 0), _sums(sums, _MOMENTS), size, gap, back, k)
        blocks.write_scalars(found[0], sums, scalars, first)
        blocks.write_vectors(found[1], sums, vectors, first)
        blocks.write_scalars(found[2], sums, planes, first)
        blocks.set_columns(sums, 6, (*found[1][CENTROID], found[3]))

        for lane in range(count):
            plane = blocks.lane_triple(sums, 0, lane) + blocks.lane_triple(sums, 3, lane)
            centre, residual = blocks.lane_triple(sums, 6, lane), sums[9 * LANES + lane]
            start = (first + lane) * EDGE_ROWS * k
            for at in range(start, start + k, LANES):
                values = edge_inputs(offsets(edges, at, k), own[lane], plane, centre, residual)
                for index in range(EDGE_ROWS):
                    store(edges, at + index * k, values[index])


@kernel
def surface(edges: Array, planes: Array, rows: Array, out: Array, scratch: Values) -> None:
    """Fill `out` [r, SURFACE] for those `rows`.

    Its columns are the unit normal, the neighbours' RMS height along it, and the mean distance to
    the four nearest.
    """
    k, row_bytes = edges.shape[2], edges.strides[0]
    lengths, block = scratch
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            for index in range(6):
                block[index * LANES + lane] = planes[rows[first + lane], index]
        normal = normal_of(blocks.six(block, 0))
        blocks.set_columns(block, 0, normal)
        for lane in range(count):
            ahead = edges.ctypes.data + rows[min(first + lane + _AHEAD, len(rows) - 1)] * row_bytes
            for line in range(0, (LENGTH + 1) * edges.strides[1], LINE):
                prefetch(ahead + line)
            start, mass, spread = rows[first + lane] * EDGE_ROWS * k, splat(0), splat(0)
            for at in range(start, start + k, LANES):
                height = dot(offsets(edges, at, k), blocks.lane_triple(block, 0, lane))
                mass, spread = mass + load(edges, at), spread + load(edges, at) * height * height
            block[3 * LANES + lane] = total(spread) / (total(mass) + OWN)
            for n in range(k):
                poke(lengths, n * LANES + lane, peek(edges, start + LENGTH * k + n))
        a = b = c = d = splat(np.inf)
        for n in range(k):
            a, b, c, d = four_least((a, b, c, d), blocks.column(lengths, n))
        thickness = sqrt(blocks.column(block, 3))
        blocks.write_scalars((*normal, thickness, (a + b + c + d) / 4 + 1), block, out, first)
