"""A global prior on noise and spacing: quantiles of a first pass's estimates over the whole cloud.

Two close walls look like one with more noise and twice the points. So the sparsest and least noisy
parts of an evenly sampled cloud show what a single wall looks like.
"""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh

PRIOR = np.dtype([("noise", "f4"), ("spacing", "f4"), ("trust", "f4")])
LEAST_NOISE = 0.01  # spacings, which are added to a prior's noise

_HOPS = 32  # over which estimates are averaged
_OWN = 0.05  # a point's own weight in that average
_STEP = 0.002  # between logarithms in the histograms
_LOGS = np.arange(-45, 36, _STEP)  # all lengths that the search can tell apart
_QUIET, _SPARSE = 0.15, 0.97  # the quantiles of noise and spacing that stand for a single wall
_SPACING_GAIN = 1.18  # of that quantile over the spacing that training uses
_NEAR = 0.035  # how much denser, as a logarithm of the spacing, a part may be and count as alike
_ALIKE = (0.05, 0.1)  # the share of such parts, over which trust rises from none to full


class PriorHistogram:
    """Histograms of log noise and log spacing, gathered tile by tile, and alike for any tiles."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, len(_LOGS)))

    def add(self, points: Array, estimates: Array, own: int, pool: ThreadPool = SERIAL) -> None:
        """The first `own` points are the tile's, and the rest its overlap."""
        points, spacing = points + estimates["move"], estimates["spacing"] + 1e-19
        logs = np.log(np.column_stack([estimates["noise"] + LEAST_NOISE * spacing, spacing]))
        logs = _averaged(logs, points, pool)[:own]
        weights = 1 - estimates["stray"][:own]
        # Each value is shared between its two nearest bins, so that the prior is continuous.
        for counts, values in zip(self._counts, logs.T, strict=True):
            place = np.clip((values.astype(float) - _LOGS[0]) / _STEP, 0, len(_LOGS) - 2)
            below, share = place.astype(int), place % 1
            counts += np.bincount(below, weights * (1 - share), len(_LOGS))
            counts += np.bincount(below + 1, weights * share, len(_LOGS))

    def prior(self) -> Array:
        """A `PRIOR`. Its trust is 0 unless much of the cloud has one spacing."""
        total = self._counts[0].sum() or 1
        noises, spacings = (self._counts.cumsum(1) - self._counts / 2) / total  # the two CDFs
        noise, spacing = np.interp(_QUIET, noises, _LOGS), np.interp(_SPARSE, spacings, _LOGS)
        alike = _SPARSE - np.interp(spacing - _NEAR, _LOGS, spacings)
        trust = np.interp(alike, _ALIKE, (0, 1))
        return np.array((np.exp(noise), np.exp(spacing) / _SPACING_GAIN, trust), PRIOR)


def _averaged(values: Array, points: Array, pool: ThreadPool) -> Array:
    """Two columns of `values`, diffused over the neighbour graph."""
    order, points = in_order(points, pool)
    values = values.take(order, 0)
    found, radius = Bvh.of(points).nearest(points, 32, np.arange(len(points)), pool)
    weights, spare = np.empty(found.shape, np.float32), np.empty_like(values)
    pool.map_slices(
        lambda rows: _weigh(points, found, radius, weights, rows.start, rows.stop), len(found)
    )

    def hop(rows: slice) -> None:
        _hop(found, weights, values, spare, rows.start, rows.stop)

    for _ in range(_HOPS):
        pool.map_slices(hop, len(found))
        values, spare = spare, values
    spare[order] = values
    return spare


@kernel
def _weigh(points: Array, found: Array, radius: Array, out: Array, start: int, stop: int) -> None:
    """The Epanechnikov weight of each neighbour in `found` [n, k], for those rows."""
    for i in range(start, stop):
        for n, j in enumerate(found[i]):
            squared = 0.0
            for axis in range(3):
                squared += (points[i, axis] - points[j, axis]) ** 2
            out[i, n] = max(1 - squared / float(radius[i]) ** 2, 0) if j >= 0 else 0


@kernel
def _hop(found: Array, weights: Array, values: Array, out: Array, start: int, stop: int) -> None:
    """One step of diffusion: the weighted mean of the neighbours' `values` [n, 2]."""
    for i in range(start, stop):
        mass, a, b = _OWN, _OWN * values[i, 0], _OWN * values[i, 1]
        for n in range(found.shape[1]):
            j, weight = found[i, n], weights[i, n]
            mass, a, b = mass + weight, a + weight * values[j, 0], b + weight * values[j, 1]
        out[i, 0], out[i, 1] = a / mass, b / mass
