"""Normals and outliers without a network, from local plane fits. No point moves.

Each point's neighbours get a plane by PCA (Hoppe and others, 1992). Its normal is then the mean of
its neighbours' planes, weighted by how well each fits both its own points and this one, so that
noise averages out and a crease keeps its sides. An outlier lies off its plane, and is sparser than
its neighbours.
"""

import hashlib
from typing import ClassVar

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.threads import ThreadPool
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh
from planish.points.kernels.formulas import (
    Values,
    adjugate,
    apply,
    dot,
    four_least,
    normal_of,
    sqrt,
    square,
    unit_trace,
)
from planish.points.model.estimate import ESTIMATE

_NEIGHBOURS = 24
_SQUARINGS = 3  # of the adjugate, each of which squares the error of its eigenvector
_FINEST = 1e-4  # of the radius: the least residual that tells planes apart
_SPARSE = 3  # times its neighbours' spacing, where a point off their plane is as likely an outlier
_OFF_PLANE = 2  # likewise, as a distance from the plane
_STEEPNESS = 8  # the power of those ratios which gives the odds
# A row of the fits: the unit normal, the point's height along it, the RMS of the others' heights,
# and the mean distance to the four nearest.
_NORMAL, _HEIGHT, _RESIDUAL, _SPACING, _COLUMNS = 0, 3, 4, 5, 6


class PlaneFit:
    """A `Model` whose moves are zero."""

    name: ClassVar = "planes"
    whole: ClassVar = 1_200_000
    tile: ClassVar = 1_000_000
    hops: ClassVar = 2
    at_once: ClassVar = 1
    moves_points: ClassVar = False
    finds_outliers: ClassVar = True
    checksum: ClassVar = hashlib.sha256(b"").hexdigest()  # it has no weights

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        count = len(points)
        estimates, fits = np.empty(count, ESTIMATE), np.empty((count, _COLUMNS), np.float32)
        with ThreadPool(threads) as pool:
            order, points = in_order(points, pool)
            found, radius = Bvh.of(points).nearest(points, _NEIGHBOURS + 1, pool=pool)
            known = points, found, radius, fits

            def report(rows: slice) -> None:
                pooled = np.empty((rows.stop - rows.start, 4), np.float32)
                _pool(*known, rows.start, pooled)
                estimates.put(order[rows], _estimates(fits[rows], pooled, radius[rows]))

            pool.map_blocks(lambda rows: _fit(*known, rows.start, rows.stop), count)
            pool.map_blocks(report, count)
        return estimates


def _estimates(fits: Array, pooled: Array, radius: Array) -> Array:
    out, around = np.zeros(len(fits), ESTIMATE), pooled[:, 3]
    out["normal"], out["noise"] = pooled[:, :3], fits[:, _RESIDUAL]
    out["spacing"], height = fits[:, _SPACING], np.abs(fits[:, _HEIGHT])
    out["thickness"] = np.maximum(fits[:, _RESIDUAL], height / 2) / radius
    ratio = np.minimum(fits[:, _SPACING] / _SPARSE, height / _OFF_PLANE) / around
    out["stray"] = 1 - 1 / (1 + np.minimum(ratio, 100) ** _STEEPNESS)
    return out


@kernel
def _fit(points: Array, found: Array, radius: Array, fits: Array, start: int, stop: int) -> None:
    """For those rows, the plane through the others among `found` [n, k], and the spacing."""
    for i in range(start, stop):
        count = x = y = z = xx = yy = zz = xy = xz = yz = 0.0
        least = np.inf, np.inf, np.inf, np.inf  # of the squared distances
        for j in found[i]:
            if j < 0 or j == i:
                continue
            a, b, c = _offset(points, i, j)
            count, x, y, z = count + 1, x + a, y + b, z + c
            xx, yy, zz = xx + a * a, yy + b * b, zz + c * c
            xy, xz, yz = xy + a * b, xz + a * c, yz + b * c
            least = four_least(least, a * a + b * b + c * c)
        share = 1 / max(count, 1.0)
        x, y, z = x * share, y * share, z * share
        xx, yy, zz = xx * share - x * x, yy * share - y * y, zz * share - z * z
        xy, xz, yz = xy * share - x * y, xz * share - x * z, yz * share - y * z
        covariance = xx, yy, zz, xy, xz, yz
        normal = a, b, c = _least_eigenvector(covariance)
        variance = dot(normal, apply(covariance, normal))
        fits[i, _NORMAL], fits[i, _NORMAL + 1], fits[i, _NORMAL + 2] = a, b, c
        fits[i, _HEIGHT] = -(a * x + b * y + c * z)
        fits[i, _RESIDUAL] = np.sqrt(max(variance, 0.0))
        spacing = (sqrt(least[0]) + sqrt(least[1]) + sqrt(least[2]) + sqrt(least[3])) / 4
        fits[i, _SPACING] = spacing if count >= 4 else radius[i]  # the others tie there


@inline
def _offset(points: Array, i: int, j: int) -> tuple[float, float, float]:
    return points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]


@inline
def _least_eigenvector(covariance: Values) -> Values:
    """As the dominant one of the adjugate. A line gets any normal."""
    xx, yy, zz, xy, xz, yz = covariance
    floor = 1e-9 * (xx + yy + zz) + 1e-100
    plane = unit_trace(adjugate(unit_trace((xx + floor, yy + floor, zz + floor, xy, xz, yz))))
    for _ in range(_SQUARINGS):
        plane = unit_trace(square(plane))
    return normal_of(plane)


@kernel
def _pool(points: Array, found: Array, radius: Array, fits: Array, start: int, out: Array) -> None:
    """From row `start` on, `out` [m, 4]: the mean normal, and the neighbours' mean spacing."""
    for row in range(len(out)):
        i = start + row
        own_x, own_y, own_z = fits[i, _NORMAL], fits[i, _NORMAL + 1], fits[i, _NORMAL + 2]
        per_area = 1 / np.float64(radius[i]) ** 2
        x, y, z, spacings, count = 1e-9 * own_x, 1e-9 * own_y, 1e-9 * own_z, 0.0, 0
        for j in found[i]:
            if j < 0:
                continue
            a, b, c = fits[j, _NORMAL], fits[j, _NORMAL + 1], fits[j, _NORMAL + 2]
            dx, dy, dz = _offset(points, j, i)
            height, residual = fits[j, _HEIGHT] + a * dx + b * dy + c * dz, fits[j, _RESIDUAL]
            misfit = (np.float64(residual) ** 2 + height * height / 4) * per_area + _FINEST**2
            weight = (a * own_x + b * own_y + c * own_z) / (misfit * misfit)
            x, y, z = x + weight * a, y + weight * b, z + weight * c
            spacings, count = spacings + fits[j, _SPACING], count + 1
        scale = 1 / np.sqrt(x * x + y * y + z * z)
        out[row, 0], out[row, 1], out[row, 2] = x * scale, y * scale, z * scale
        out[row, 3] = spacings / max(count, 1)
