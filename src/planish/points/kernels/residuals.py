"""What the network sees of the residuals, measured minus denoised, around each point.

Independent noise leaves independent residuals, so any pattern in them is surface that an earlier
stage took away. These are the statistics of a test for whiteness: means over three rings, angular
harmonics, skewness and kurtosis, all of the residuals' heights along the point's normal.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, maximum, minimum, peek, splat, total
from planish.points.kernels.fits import EDGE_ROWS, offsets

SCALARS = 8
VECTORS = 8

_FLOOR = 0.003  # added to the RMS height, in scale units
_OWN = 0.05  # the weight that keeps an empty ring's mean defined


@inline
def _basis(planes: Array, row: int) -> Any:
    """A unit normal and two tangents, from a matrix that is close to n n'. Signs are arbitrary."""
    widest = 0
    for axis in (1, 2):
        if planes[row, axis, axis] > planes[row, widest, widest]:
            widest = axis
    x, y, z = planes[row, widest, 0], planes[row, widest, 1], planes[row, widest, 2]
    for _ in range(3):  # power iterations
        x, y, z = (
            planes[row, 0, 0] * x + planes[row, 0, 1] * y + planes[row, 0, 2] * z,
            planes[row, 1, 0] * x + planes[row, 1, 1] * y + planes[row, 1, 2] * z,
            planes[row, 2, 0] * x + planes[row, 2, 1] * y + planes[row, 2, 2] * z,
        )
    length = np.sqrt(x * x + y * y + z * z)
    x, y, z = x / length, y / length, z / length
    sign = 1.0 if z >= 0 else -1.0  # the frame of Duff and others (2017)
    a = -1 / (sign + z)
    first = (1 + sign * x * x * a, sign * x * y * a, -sign * x)
    return (x, y, z), first, (x * y * a, sign + y * y * a, -y)


@inline
def _tent(value: Any, peak: float, width: float) -> Any:
    """1 at `peak`, falling to 0 at `width` from it."""
    return maximum(1 + minimum(value - peak, peak - value) * (1 / width), 0)


@inline
def _squashed(value: float) -> float:
    """About `value` near 0, and never beyond 2."""
    return value / np.sqrt(1 + value * value / 4)


@kernel
def describe(
    residuals: Array,
    first: int,
    neighbours: Array,
    scale: Array,
    edges: Array,
    planes: Array,
    scalars: Array,
    vectors: Array,
) -> None:
    """Fill the last two arrays for the rows from `first` on. `residuals` [n, 3] holds all rows.

    Every scalar is even in the normal and every vector odd, so that its sign cancels. Both fade to
    zero on a wire or in a volume, where there is no one normal.
    """
    k = neighbours.shape[1]
    heights = np.empty(k, np.float32)
    for row in range(len(neighbours)):
        normal, east, north = _basis(planes, row)
        unit, own, concentration = 1 / scale[row], 0.0, 0.0
        nx, ny, nz = normal[0] * unit, normal[1] * unit, normal[2] * unit
        for n in range(k):
            at = 3 * neighbours[row, n]
            heights[n] = (
                peek(residuals, at) * nx
                + peek(residuals, at + 1) * ny
                + peek(residuals, at + 2) * nz
            )
        for axis in range(3):
            own += residuals[first + row, axis] * normal[axis] * unit
            for other in range(3):
                concentration += planes[row, axis, other] ** 2
        flat = min(max(4 * concentration - 2.8, 0.0), 1.0)

        w0 = w1 = w2 = h0 = h1 = h2 = mass = second = third = fourth = splat(0)
        cos2_sum = sin2_sum = cos4_sum = sin4_sum = splat(0)
        for n in range(0, k, LANES):
            at = row * EDGE_ROWS * k + n
            weight, h = load(edges, at), maximum(minimum(load(heights, n), 5), -5)
            dx, dy, dz = offsets(edges, at, k)
            u = dx * east[0] + dy * east[1] + dz * east[2]
            v = dx * north[0] + dy * north[1] + dz * north[2]
            # The edge's weight falls from 1 at the point to 0 at the search radius.
            near, middle, far = (
                _tent(weight, 1, 0.28),
                _tent(weight, 0.62, 0.3),
                _tent(weight, 0.3, 0.3),
            )
            w0, w1, w2 = w0 + near, w1 + middle, w2 + far
            h0, h1, h2 = h0 + near * h, h1 + middle * h, h2 + far * h
            weight = minimum(3 * weight, 1)
            weighted, inverse = weight * h, 1 / (u * u + v * v + 0.02)
            cos2, sin2 = (u * u - v * v) * inverse, 2 * u * v * inverse
            cos2_sum, sin2_sum = cos2_sum + weighted * cos2, sin2_sum + weighted * sin2
            cos4_sum += weighted * (cos2 * cos2 - sin2 * sin2)
            sin4_sum += weighted * (2 * cos2 * sin2)
            mass, second = mass + weight, second + weighted * h
            third, fourth = third + weighted * h * h, fourth + weighted * h * h * h

        share = 1 / (total(mass) + _OWN)
        rms = np.sqrt(total(second) * share) + _FLOOR
        rings = (
            total(h0) / (total(w0) + _OWN),
            total(h1) / (total(w1) + _OWN),
            total(h2) / (total(w2) + _OWN),
        )
        twofold = complex(total(cos2_sum), total(sin2_sum)) * (3 * share)
        fourfold = complex(total(cos4_sum), total(sin4_sum)) * (3 * share)
        power = twofold.real**2 + twofold.imag**2
        # A line through the point puts the two harmonics in phase, with the sign of its height.
        line = (fourfold * twofold.conjugate() ** 2).real / (power + 0.1 * rms * rms)
        skewness, relative = total(third) * share / rms**3, _squashed(own / rms)
        even = (
            0.5 * np.log(rms) + 1.2,
            _squashed(2 * relative * rings[0] / rms),
            _squashed(2 * relative * rings[1] / rms),
            _squashed(2 * relative * rings[2] / rms),
            2 * np.sqrt(power) / rms - 1,
            2 * np.sqrt(fourfold.real**2 + fourfold.imag**2) / rms - 1,
            _squashed(0.7 * total(fourth) * share / rms**4 - 1.7),
            2 * abs(relative) - 1.4,
        )
        odd = (
            2.0 * rings[0],
            2.0 * rings[1],
            2.0 * rings[2],
            2.0 * line,
            0.3 * relative,
            0.5 * _squashed(rings[0] / rms),
            0.3 * _squashed(line / rms),
            0.3 * _squashed(skewness),
        )
        for column in range(SCALARS):
            scalars[row, column] = flat * even[column]
        for column in range(VECTORS):
            for axis in range(3):
                vectors[row, axis, column] = flat * odd[column] * normal[axis]
