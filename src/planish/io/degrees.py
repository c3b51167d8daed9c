"""Whether the x and y of a file that names no coordinate system are degrees."""

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.io.surfaces import FEWEST, forms_surfaces, nearest, subsample

# A degree is about 100 km, so taken as lengths, degrees make any scene tall and slender.
# Its height over its width is then:
_UPRIGHT = 2  # at least this,
_SLENDER = 100  # more than this for few objects,
_IMPOSSIBLE = 2000  # and more than this for none.
_REMOTE = 20  # widths from the origin
_TILE = 0.05  # degrees: a wider scene is a landscape, and its heights follow its terrain
_SMOOTH = 0.25  # the step in height to the nearest point, over that to a random one
_NARROW = 0.2  # a footprint's lesser principal axis over its greater


def in_range(sample: Array) -> tuple[bool, bool]:
    """Whether x and y can be degrees, and whether x must then be the latitude."""
    x, y, _ = np.abs(_bounds(sample)).max(0)
    return bool(min(x, y) <= 90 and max(x, y) <= 360), bool(y > 90)


def _bounds(sample: Array) -> Array:
    return np.percentile(sample, [0.1, 99.9], axis=0) if len(sample) else np.zeros((2, 3))


def in_question(sample: Array) -> bool:
    """Whether the points are placed and proportioned as they would be in degrees."""
    low, high = _bounds(sample)
    width, height = (high - low)[:2].max(), (high - low)[2]
    remote = np.abs([low, high])[:, :2].max() > _REMOTE * width
    return in_range(sample)[0] and 0 < (_UPRIGHT if remote else _SLENDER) * width < height


def are_degrees(sample: Array) -> bool:
    """Of points that are `in_question`. An error, if both readings are borne out or neither is."""
    size, points = np.ptp(_bounds(sample), axis=0), subsample(sample)
    width = size[:2].max()
    if size[2] > _IMPOSSIBLE * width:
        return True
    if len(points) < FEWEST:
        return False
    points -= points.mean(0)
    if _is_terrain(points):
        spreads = np.linalg.svd(points[:, :2], compute_uv=False)
        # A steep cone or a leaning pole has one height at each place as well.
        if spreads[1] > _NARROW * spreads[0] and (width < _TILE or not forms_surfaces(points)):
            return True
    elif (width > _TILE and size[2] < _SLENDER * width) or forms_surfaces(_whitened(points)):
        return False
    raise InputError(
        "x and y may be degrees, or lengths like z. "
        "Give --crs EPSG:4326 for longitude and latitude, or --crs local for lengths"
    )


def _is_terrain(points: Array) -> bool:
    """Whether the height is a function of the place."""
    heights, pairs = points[:, 2], nearest(points[:, :2])[:, :2]
    step = np.abs(np.diff(heights[pairs])).mean()
    return bool(step < _SMOOTH * np.abs(np.diff(heights)).mean())


def _whitened(points: Array) -> Array:
    """With the same spread along each principal axis, so that a pole shows as a cylinder."""
    return np.linalg.svd(points, full_matrices=False)[0]
