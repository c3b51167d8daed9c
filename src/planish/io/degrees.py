"""A heuristic for whether x and y are longitude and latitude, in a file that names no CRS.

A degree is about 100 km, so a scene with x and y in degrees and z in metres looks tall and slender.
So does a pole, and the shape of the points decides. Every `sample` is [n, 3], as in the file.
"""

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.io.surfaces import MIN_POINTS, brute_force_neighbours, is_surface, subsample

# Height over width, with x and y taken as lengths.
_UPRIGHT = 2  # scenes in degrees exceed this
_SLENDER = 100  # few objects exceed this
_IMPOSSIBLE = 2000  # no object exceeds this
_REMOTE = 20  # widths from the origin, beyond which a cloud is not in an object's own frame
_LANDSCAPE = 0.05  # degrees: in a wider scene, heights must follow the terrain
_SMOOTH = 0.25  # of a height field: the step in z to the nearest point, over that to a random one
_NARROW = 0.2  # of a line's footprint: its lesser principal axis over its greater


def in_degree_range(sample: Array) -> tuple[bool, bool]:
    """Whether x and y can be degrees, and whether x must then be the latitude."""
    x, y, _ = np.abs(_bounds(sample)).max(0)
    return bool(min(x, y) <= 90 and max(x, y) <= 360), bool(y > 90)


def _bounds(sample: Array) -> Array:
    """[2, 3]: a bounding box that ignores outliers."""
    return np.percentile(sample, [0.1, 99.9], axis=0) if len(sample) else np.zeros((2, 3))


def may_be_degrees(sample: Array) -> bool:
    """Whether the points are placed and proportioned as they would be in degrees."""
    low, high = _bounds(sample)
    width, height = (high - low)[:2].max(), (high - low)[2]
    remote = np.abs([low, high])[:, :2].max() > _REMOTE * width
    least_ratio = _UPRIGHT if remote else _SLENDER
    return in_degree_range(sample)[0] and 0 < least_ratio * width < height


def are_degrees(sample: Array) -> bool:
    """Decide for points that `may_be_degrees`. An `InputError` if their shape leaves it open."""
    size, points = np.ptp(_bounds(sample), axis=0), subsample(sample)
    width = size[:2].max()
    if size[2] > _IMPOSSIBLE * width:
        return True
    if len(points) < MIN_POINTS:
        return False
    points -= points.mean(0)
    if _is_height_field(points):
        singular_values = np.linalg.svd(points[:, :2], compute_uv=False)
        # A steep cone or a leaning pole has one height at each place as well.
        if singular_values[1] > _NARROW * singular_values[0] and (
            width < _LANDSCAPE or not is_surface(points)
        ):
            return True
    elif (width > _LANDSCAPE and size[2] < _SLENDER * width) or is_surface(_whitened(points)):
        return False
    raise InputError(
        "x and y may be degrees, or lengths like z. "
        "Give --crs EPSG:4326 for longitude and latitude, or --crs local for lengths"
    )


def _is_height_field(points: Array) -> bool:
    """Whether z is a smooth function of x and y. The rows must be in random order."""
    heights, pairs = points[:, 2], brute_force_neighbours(points[:, :2])[:, :2]
    step = np.abs(np.diff(heights[pairs])).mean()
    return bool(step < _SMOOTH * np.abs(np.diff(heights)).mean())


def _whitened(points: Array) -> Array:
    """PCA whitening: equal variance along each principal axis, so a pole shows as a cylinder."""
    return np.linalg.svd(points, full_matrices=False)[0]
