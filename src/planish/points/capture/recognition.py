"""Tests of whether points were measured from a given station, by a spinning lidar, or from the air.

Each asks for positive evidence. A cloud that passes none is denoised without any assumption.
"""

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry import neighbours
from planish.geometry.kernels.order import distinct

_PROBE = 1 << 17  # the first points of a file, which in the scanner's order have their full density
_PATCHES, _PATCH = 13, 96
_FARTHEST = 10  # widths of a scan, from its station
_ASIDE = 0.3  # of the range: how far a rival station stands from the one that is tested
_MOST_IN_SWEEP = 1_100_000  # points
_MOST_LASERS = 200  # scan lines of a spinning lidar, with room for the error of counting them
_NARROWEST_SURVEY = 20  # in metres, or in the file's unnamed unit
_FEWEST_CANOPY = 2000  # points
_PER_CELL = 24  # points, in the cells that measure density in plan


def is_scan(points: Array, station: Array) -> bool:
    """Whether the points were scanned from `station`.

    Errors in range leave the directions from the true station evenly spaced, and scatter those
    from any other place. So on most patches, a step aside must make the spacing less even, and no
    step may make it more so.
    """
    points = points[:_PROBE]
    offsets = np.ascontiguousarray((points.take(distinct(points)[0], 0) - station).T)
    if offsets.shape[1] < _PATCHES * _PATCH:
        return False
    ranges = np.sqrt(np.square(offsets).sum(0))
    if ranges.min() > _FARTHEST * np.ptp(offsets, axis=1).max():
        return False
    ranks = (np.linspace(0.05, 0.85, _PATCHES) * len(ranges)).astype(int)
    gaps = []
    for seed in np.argpartition(ranges, ranks)[ranks]:
        squared = sum(np.square(axis - axis[seed]) for axis in offsets)
        patch = offsets[:, np.argpartition(squared, _PATCH)[:_PATCH]].T
        aside = _ASIDE * ranges[seed] * np.linalg.svd(offsets[None, :, seed])[2][1:]
        gaps.append([_angular_gaps(patch - place) for place in (0, *aside, *-aside)])
    low, high = np.log(np.percentile(gaps, [25, 75], axis=2) + 1e-12)
    own, rivals = (high - low)[:, 0], (high - low)[:, 1:]  # interquartile ranges: [patch, place]
    confirmed = (1.5 * own < rivals.mean(1)) & (own < 1.1 * rivals.min(1)) & (own < 0.3)
    return bool(confirmed.mean() > 0.5)


def _angular_gaps(offsets: Array) -> Array:
    """The angle from each direction to the nearest other one."""
    rays = unit(offsets)
    cosines = rays @ rays.T
    np.fill_diagonal(cosines, -1)
    return np.sqrt(2 * np.maximum(1 - cosines.max(1), 0))


def is_sweep(points: Array, station: Array) -> bool:
    """Whether the points are a few long scan lines around the z axis through `station`.

    Near and far points must then lie at the same angle from their neighbours on the line.
    """
    if not _PATCHES * _PATCH <= len(points) <= _MOST_IN_SWEEP:
        return False
    some = points[:: 1 + len(points) // 4000] - station
    (x, y, z), ranges = some.T, lengths(some)
    azimuths = 2 * np.pi * np.mean(np.histogram(np.arctan2(y, x), 72, (-np.pi, np.pi))[0] > 0)
    low, high = np.percentile(np.arctan2(z, np.hypot(x, y)), [1, 99])
    near, far = np.percentile(ranges, [25, 75])
    if azimuths < max(2.5 * (high - low), 0.5) or abs(low + high) > 0.9 or far < 1.2 * near:
        return False
    rays = unit(points - station)
    gaps = neighbours.nearest(rays[distinct(rays)[0]], 1, unit(some))[1]
    least, pitch, most = np.percentile(gaps, [35, 50, 75])
    ratio = np.median(gaps[ranges <= near]) / (np.median(gaps[ranges >= far]) + 1e-12)
    lines = len(points) * pitch / azimuths
    return bool(most < 1.35 * least and 0.75 < ratio < 1.33 and lines < _MOST_LASERS)


def covers_terrain(points: Array) -> bool:
    """Whether points with z up are wide, low, and of an even density in plan."""
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    width = (high - low)[:2].max()
    if width < max(_NARROWEST_SURVEY, 0.8 * (high - low)[2]) or not (high > low)[:2].all():
        return False
    size = np.sqrt((high - low)[:2].prod() * _PER_CELL / len(points))
    cells = np.floor((points[:, :2] - low[:2]) / size) @ [1, 1 << 26]
    counts = np.sort(np.unique(cells, return_counts=True)[1])
    return bool(counts[len(counts) * 9 // 10 :].sum() < 0.35 * len(points))  # the densest tenth


def has_canopy(points: Array) -> bool:
    """Whether points with z up are scattered in height above a sharp lower bound, as trees are.

    Noise scatters them both ways, and the two sides of an object leave a gap between them.
    """
    if len(points) < _FEWEST_CANOPY:
        return False
    plan = points * (1, 1, 0)
    around, radius = neighbours.nearest(plan, 16)
    heights = np.sort(points[:, 2][np.where(around < 0, np.arange(len(points))[:, None], around)])
    lowest, low, high, highest = heights[:, [0, 2, -3, -1]].T
    partner = points[neighbours.nearest(plan, 1)[0][:, 0]] - points
    steep = np.abs(partner[:, 2]) > np.maximum(3 * lengths(partner[:, :2]), 0.3 * radius)
    between = np.abs(heights - (lowest + highest)[:, None] / 2) < (highest - lowest)[:, None] / 3
    aligned = lengths(partner[:, :2]) < 0.02 * radius  # one above the other, as on a wall
    filled = steep & ~aligned & (between.mean(1) > 0.15)
    floored = ((lowest < low) & (low - lowest < 0.1 * (highest - high)))[filled]
    return bool(filled.mean() > 0.02 and floored.mean() > 0.15)
