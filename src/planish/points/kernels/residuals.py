"""What the network sees of the residuals, measured minus denoised, around each point.

Independent noise leaves independent residuals, so any pattern in them is surface that an earlier
stage took away. These are the statistics of a test for whiteness: means over three rings, angular
harmonics, skewness and kurtosis, all of the residuals' heights along the point's normal.
"""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import (
    LANES,
    REGISTER,
    add_each,
    gather_rows,
    load_register,
    store,
    zeros_like,
)
from planish.points.kernels import blocks
from planish.points.kernels.fits import EDGE_ROWS, OFFSET, OWN
from planish.points.kernels.formulas import (
    Value,
    Values,
    clip,
    dot,
    inner,
    log,
    maximum,
    minimum,
    normal_of,
    scaled,
    sqrt,
    tent,
    where,
)

SCALARS = 8
VECTORS = 8

_OWN, _HEIGHTS = 9, 10  # a block's columns, after those of the basis
_FLOOR = 0.003  # added to the RMS height, in scale units


@inline
def basis(plane: Values) -> Values:
    """The unit normal, and two tangents as by Duff and others (2017). Signs are arbitrary."""
    x, y, z = normal_of(plane)
    sign = where(z < 0, 0 * z - 1, 0 * z + 1)
    a = -1 / (sign + z)
    east = 1 + sign * x * x * a, sign * x * y * a, 0 - sign * x
    return (x, y, z), east, (x * y * a, sign + y * y * a, 0 - y)


@inline
def _squashed(value: Value) -> Value:
    """About `value` near 0, and never beyond 2."""
    return value / sqrt(1 + value * value / 4)


@inline
def terms(weight: Value, u: Value, v: Value, height: Value) -> Values:
    """What an edge adds to the sums: it leads to (u, v) on the plane, and a residual's `height`."""
    h = clip(height, -5, 5)
    # The edge's weight falls from 1 at the point to 0 at the search radius.
    near, middle, far = tent(weight, 1.0, 0.28), tent(weight, 0.62, 0.3), tent(weight, 0.3, 0.3)
    weight = minimum(3 * weight, 1)
    wh, inverse = weight * h, 1 / (u * u + v * v + 0.02)
    cos2, sin2 = (u * u - v * v) * inverse, 2 * u * v * inverse
    rings = near, middle, far, near * h, middle * h, far * h
    harmonics = wh * cos2, wh * sin2, wh * (cos2 * cos2 - sin2 * sin2), wh * (2 * cos2 * sin2)
    return (*rings, *harmonics, weight, wh * h, wh * h * h, wh * h * h * h)


@inline
def point_inputs(sums: Values, own: Value, plane: Values, normal: Values) -> Values:
    """The scalars and vectors, from the summed `terms` and the point's `own` residual's height.

    Every scalar is even in the normal and every vector odd, so that its sign cancels. Both fade to
    zero on a wire or in a volume, where there is no one normal.
    """
    w0, w1, w2, h0, h1, h2, cos2, sin2, cos4, sin4, mass, second, third, fourth = sums
    flat, share = clip(4 * inner(plane, plane) - 2.8, 0, 1), 1 / (mass + OWN)
    rms = sqrt(second * share) + _FLOOR
    near, middle, far = h0 / (w0 + OWN), h1 / (w1 + OWN), h2 / (w2 + OWN)
    cos2, sin2, cos4, sin4 = 3 * share * cos2, 3 * share * sin2, 3 * share * cos4, 3 * share * sin4
    power, variance = cos2 * cos2 + sin2 * sin2, rms * rms
    # A line through the point puts the two harmonics in phase, with the sign of its height.
    line = (cos4 * (cos2 * cos2 - sin2 * sin2) + 2 * sin4 * cos2 * sin2) / (power + 0.1 * variance)
    skewness, relative = third * share / (variance * rms), _squashed(own / rms)
    scalars = (
        flat * (0.5 * log(rms) + 1.2),
        flat * _squashed(2 * relative * near / rms),
        flat * _squashed(2 * relative * middle / rms),
        flat * _squashed(2 * relative * far / rms),
        flat * (2 * sqrt(power) / rms - 1),
        flat * (2 * sqrt(cos4 * cos4 + sin4 * sin4) / rms - 1),
        flat * _squashed(0.7 * fourth * share / (variance * variance) - 1.7),
        flat * (2 * maximum(relative, 0 - relative) - 1.4),
    )
    normal = scaled(normal, flat)
    vectors = (
        scaled(normal, 2 * near),
        scaled(normal, 2 * middle),
        scaled(normal, 2 * far),
        scaled(normal, 2 * line),
        scaled(normal, 0.3 * relative),
        scaled(normal, 0.5 * _squashed(near / rms)),
        scaled(normal, 0.3 * _squashed(line / rms)),
        scaled(normal, 0.3 * _squashed(skewness)),
    )
    return scalars, vectors


@kernel
def describe(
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
    """Fill `scalars` and `vectors` for those `rows`. `residuals` [n, 4] and `scale` hold all."""
    k = neighbours.shape[1]
    sums, block = scratch
    o, origin = zeros_like(load_register(block, 0)), np.float32(0)
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        blocks.read_rows(planes, first, block)
        plane = blocks.six(block, 0)
        normal, east, north = basis(plane)
        blocks.set_columns(block, 0, normal + east + north)
        for lane in range(count):
            i = rows[first + lane]
            unit = np.float32(1) / scale[i]
            up = block[lane] * unit, block[LANES + lane] * unit, block[2 * LANES + lane] * unit
            block[_OWN * LANES + lane] = dot(
                (residuals[i, 0], residuals[i, 1], residuals[i, 2]), up
            )
            for n in range(0, k, LANES):
                at = (first + lane) * k + n
                others = gather_rows(residuals, neighbours, at, (origin, origin, origin, origin))
                store(block, _HEIGHTS * LANES + n, dot(others, up))
            summed = o, o, o, o, o, o, o, o, o, o, o, o, o, o
            for n in range(0, k, REGISTER):
                at = (first + lane) * EDGE_ROWS * k + n
                d = blocks.registers(edges, at + OFFSET * k, k)
                u, v = (
                    dot(d, blocks.lane_triple(block, 3, lane)),
                    dot(d, blocks.lane_triple(block, 6, lane)),
                )
                height = load_register(block, _HEIGHTS * LANES + n)
                summed = add_each(summed, terms(load_register(edges, at), u, v, height))
            blocks.set_partial_sums(sums, 0, lane, summed)
        blocks.add_up(sums, 14)
        totals = (
            *blocks.six(sums, 0),
            *blocks.six(sums, 6),
            blocks.column(sums, 12),
            blocks.column(sums, 13),
        )
        found = point_inputs(totals, blocks.column(block, _OWN), plane, normal)
        blocks.write_scalars(found[0], block, scalars, first)
        blocks.write_vectors(found[1], block, vectors, first)
