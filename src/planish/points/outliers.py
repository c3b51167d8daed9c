"""Finding the strays that a model cannot see.

A model sees a few dozen neighbours. Where those are all strays, as in dust or scattered mismatches,
they look like a bush. What gives them away is that the nearest real structure is far denser. The
distant part of a scan is sparse too, but it lies on surfaces, or beside surfaces as sparse.
"""

from collections.abc import Callable, Iterable

import numpy as np

from planish.core.arrays import Array
from planish.geometry.kernels.order import spatial_order
from planish.geometry.kernels.search import Bvh
from planish.geometry.sampling import Sample

_FLAT = 0.05  # the greatest thickness of a surface or a line
_SPARSE = 3  # times the spacing of the nearest structure, where a stray is as likely as not
_STRUCTURE = 15  # points of it that are compared with, by the spacing of the third sparsest


def _on_surface(estimates: Array) -> Array:
    return (estimates["thickness"] < _FLAT) & (estimates["stray"] < 0.1)


def stray_finder(chunks: Iterable[tuple[Array, Array]]) -> Callable[[Array, Array], Array]:
    """From all points and their estimates, a function that gives `stray` for any of them."""
    sample = Sample(100_000)
    for points, estimates in chunks:
        sample.add(np.column_stack([points, estimates["spacing"], _on_surface(estimates)]))
    rows = sample.rows
    # Off the surfaces, all but the sparsest points are taken for structure too, such as foliage.
    off_surface = np.where(rows[:, 4] > 0, 0, rows[:, 3])
    median = np.median(rows[:, 3])
    usual = np.clip(np.percentile(off_surface, 96), median, 5 * median)
    structure = rows[(rows[:, 4] > 0) | (rows[:, 3] <= usual)]
    structure = structure[spatial_order(structure[:, :3])]
    tree = Bvh.of(structure[:, :3])

    def stray(points: Array, estimates: Array) -> Array:
        result = estimates["stray"].copy()
        asked = np.flatnonzero(~_on_surface(estimates) & (estimates["spacing"] > usual))
        asked = asked[spatial_order(points[asked])]
        found = tree.nearest(points[asked], _STRUCTURE)[0]
        nearby = np.sort(np.where(found < 0, usual, structure[found, 3]))[:, -3]
        odds = (estimates["spacing"][asked] / (_SPARSE * nearby)) ** 6
        result[asked] = 1 - (1 - result[asked]) / (1 + odds)
        return result

    return stray
