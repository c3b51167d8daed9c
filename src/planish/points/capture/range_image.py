"""Outliers that show among a point's adjacent rays, once the sensor's station is known."""

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry import neighbours

_ADJACENT = 12  # rays
_BEYOND = 1.2  # times a point's range, at which an adjacent ray has clearly passed it
_RING, _WINDOW = 8, 24  # rays: those that touch a pixel, and those within two
_JUMP = 4  # widths of a pixel, that the range must change by across one that flies
_CLEAR = 3.5  # times the usual change of range between adjacent rays
_SPARSE = 1.7  # times the sweep's median of spacing over range


def particles(offsets: Array, spacing: Array) -> Array:
    """Which returns of a spinning lidar are falling snow, rain or dust. `offsets` are from it.

    As in dynamic radius outlier removal (Charron, Phillips and Waslander, 2018), they are sparse
    for their range. So are walls at a grazing angle, but there the adjacent rays stop too.
    """
    ranges = np.maximum(lengths(offsets), 1e-30)
    angular = spacing / ranges
    sparse = np.flatnonzero(angular > _SPARSE * np.median(angular))
    rays = unit(offsets)
    adjacent = neighbours.nearest(rays, _ADJACENT + 1, rays[sparse])[0]
    passed = (ranges[adjacent] > _BEYOND * ranges[sparse, None]) & (adjacent >= 0)
    return sparse[passed.sum(1) >= _ADJACENT / 2]


def flying_pixels(offsets: Array, noise: Array) -> Array:
    """Which points mix the ranges of two surfaces at an occluding edge.

    Such a point lies between nearer and farther rays, and far from most that touch it. On a steep
    surface, or in foliage, the rays around it differ from theirs just as much.
    """
    ranges, rays = lengths(offsets).astype(np.float32), unit(offsets)
    ring, reach = neighbours.nearest(rays, _RING)
    changes = np.where(ring < 0, 0, ranges[ring] - ranges[:, None])
    roughness, width = np.median(np.abs(changes), axis=1), ranges * reach / 2
    steep = np.flatnonzero((np.ptp(changes, axis=1) > _JUMP * width) & (roughness > width / 2))
    window = neighbours.nearest(rays, _WINDOW + 1, rays[steep])[0]
    window = np.where(window < 0, steep[:, None], window)
    usual = np.maximum(np.median(roughness[window], axis=1), np.median(noise[window], axis=1))
    clear = np.maximum(_CLEAR * usual, width[steep] / 2)
    between = np.minimum(changes[steep].max(1), -changes[steep].min(1)) > clear
    return steep[between & (roughness[steep] > clear)]
