"""Whether points sample a surface, as evidence for one reading of a file over its rivals."""

import numpy as np

from planish.core.arrays import Array

FEWEST = 48  # points from which a shape can be judged
_MOST, _QUERIES = 4000, 100  # few enough to search by brute force
_NEIGHBOURS = (16, 48, 144)  # a noisy surface is thin only in a wide neighbourhood
_THIN = 0.35  # points that fill a volume come to about 0.7


def subsample(points: Array) -> Array:
    """Distinct finite points, in a random order that is always the same."""
    points = np.unique(points[np.isfinite(points).all(1)].astype(np.float64), axis=0)
    return np.random.default_rng(0).permutation(points)[:_MOST]


def nearest(points: Array) -> Array:
    """[queries, neighbours]: the rows that are nearest to each of the first rows, nearest first."""
    squares = sum(np.square(axis[:_QUERIES, None] - axis) for axis in points.T)
    return np.argsort(squares, axis=1)[:, : _NEIGHBOURS[-1]]


@np.errstate(all="ignore")
def forms_surfaces(points: Array) -> bool:
    """Whether most neighbourhoods are thin, by the ratio of their two least principal axes."""
    points = subsample(points)
    if len(points) < FEWEST:
        return False
    points = (points - points[0]) / np.abs(points - points[0]).max()
    patches = np.nan_to_num(points[nearest(points)])
    sizes = (size for size in _NEIGHBOURS if size * (FEWEST // _NEIGHBOURS[0]) <= len(points))
    return any(_are_thin(patches[:, :size]) for size in sizes)


def _are_thin(patches: Array) -> bool:
    spreads = np.linalg.svd(patches - patches.mean(1, keepdims=True), compute_uv=False)
    return bool(np.mean(spreads[:, 2] < _THIN * spreads[:, 1]) > 0.5)
