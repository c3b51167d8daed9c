"""Whether points sample a surface, as evidence for one interpretation of a file over another.

The test is local PCA: in a neighbourhood on a surface, the least principal axis is much shorter
than the middle one.
"""

import numpy as np

from planish.core.arrays import Array

MIN_POINTS = 48  # points from which a shape can be judged
_MAX_POINTS, _QUERIES = 4000, 100  # few enough to search by brute force
_NEIGHBOURS = (16, 48, 144)  # a noisy surface is thin only in a wide neighbourhood
_PLANAR = 0.35  # the least axis over the middle one. Points that fill a volume give about 0.7


def subsample(points: Array) -> Array:
    """Distinct finite points, in a random order that is always the same."""
    points = np.unique(points[np.isfinite(points).all(1)].astype(np.float64), axis=0)
    return np.random.default_rng(0).permutation(points)[:_MAX_POINTS]


def brute_force_neighbours(points: Array) -> Array:
    """[queries, neighbours]: the rows of `points` [n, d] nearest to its first ones, in order."""
    squares = sum(np.square(axis[:_QUERIES, None] - axis) for axis in points.T)
    return np.argsort(squares, axis=1)[:, : _NEIGHBOURS[-1]]


@np.errstate(all="ignore")
def is_surface(points: Array) -> bool:
    """Whether most neighbourhoods of `points` [n, 3] are planar, at any of a few sizes."""
    points = subsample(points)
    if len(points) < MIN_POINTS:
        return False
    points = (points - points[0]) / np.abs(points - points[0]).max()
    patches = np.nan_to_num(points[brute_force_neighbours(points)])
    sizes = (size for size in _NEIGHBOURS if size * (MIN_POINTS // _NEIGHBOURS[0]) <= len(points))
    return any(_mostly_planar(patches[:, :size]) for size in sizes)


def _mostly_planar(patches: Array) -> bool:
    """Of `patches` [queries, neighbours, 3]."""
    singular_values = np.linalg.svd(patches - patches.mean(1, keepdims=True), compute_uv=False)
    return bool(np.mean(singular_values[:, 2] < _PLANAR * singular_values[:, 1]) > 0.5)
