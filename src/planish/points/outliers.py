"""Outliers by relative density, after the local outlier factor (Breunig and others, 2000).

A model sees a few dozen neighbours. Where those are all outliers, as in dust or scattered
mismatches, they look like a bush. What gives them away is that the nearest real structure is far
denser. The distant part of a scan is sparse too, but it lies on surfaces, or beside surfaces as
sparse.
"""

from collections.abc import Callable, Iterable

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import ThreadPool
from planish.geometry.kernels.order import spatial_order
from planish.geometry.kernels.search import Bvh
from planish.geometry.sampling import StreamSample

_FLAT = 0.05  # the greatest thickness of a surface or a line
_SPARSE = 3  # times the spacing of the nearest structure, where an outlier is as likely as not
_STEEPNESS = 6  # the power of that ratio which gives the odds
_STRUCTURE, _RANK = 15, 3  # its points that are compared with, by the third sparsest of them
_XYZ, _SPACING, _ON_SURFACE = slice(0, 3), 3, 4  # the columns of the sample


def _on_surface(estimates: Array) -> Array:
    return (estimates["thickness"] < _FLAT) & (estimates["stray"] < 0.1)


def density_scorer(
    chunks: Iterable[tuple[Array, Array]], pool: ThreadPool
) -> Callable[[Array, Array], Array]:
    """From all points [n, 3] and their estimates, a function of any of them.

    It gives their outlier probability: the model's, or else that by density, as independent causes.
    """
    sample = StreamSample(100_000)
    for points, estimates in chunks:
        sample.add(np.column_stack([points, estimates["spacing"], _on_surface(estimates)]))
    rows = sample.rows
    spacings, on_surface = rows[:, _SPACING], rows[:, _ON_SURFACE] > 0
    # Off the surfaces, all but the sparsest 4 % are taken for structure too, such as foliage.
    median = np.median(spacings)
    usual = np.clip(np.percentile(np.where(on_surface, 0, spacings), 96), median, 5 * median)
    structure = rows.compress(on_surface | (spacings <= usual), 0)
    structure = structure.take(spatial_order(structure[:, _XYZ], pool), 0)
    tree = Bvh.of(structure[:, _XYZ])

    def score(points: Array, estimates: Array) -> Array:
        probability = estimates["stray"].copy()
        suspects = np.flatnonzero(~_on_surface(estimates) & (estimates["spacing"] > usual))
        suspects = suspects[spatial_order(points[suspects])]
        found = tree.nearest(points[suspects], _STRUCTURE, pool=pool)[0]
        nearby = np.sort(np.where(found < 0, usual, structure[found, _SPACING]))[:, -_RANK]
        odds = (estimates["spacing"][suspects] / (_SPARSE * nearby)) ** _STEEPNESS
        probability[suspects] = 1 - (1 - probability[suspects]) / (1 + odds)
        return probability

    return score
