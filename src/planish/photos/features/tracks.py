"""Feature tracks and the scene graph, from geometrically verified matches.

This is the correspondence search of Schönberger and Frahm, "Structure-from-Motion Revisited"
(2016). Tracks are not chained: each is one keypoint, with its direct matches in other views.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import in_parallel
from planish.photos.features.matching import Locations, detect_corners, match_corners
from planish.photos.features.ransac import poselib, ransac_options
from planish.photos.features.retrieval import candidate_pairs
from planish.photos.features.sift import SiftFeatures
from planish.photos.features.view_features import ViewFeatures
from planish.photos.pixels import WORKING_SIDE

_MAX_EPIPOLAR_ERROR = 3.0  # pixels
_MIN_INLIERS, _MIN_INLIER_RATIO = 20, 0.35  # of a verified pair
_BIN = 16  # pixels. Matches in one bin are right or wrong together, so they count once
_SIFT_SIGMA = 0.4  # of a keypoint's diameter
# An observation's covariance is the floor, in square pixels, plus the gain times its match's.
_VARIANCE_FLOOR, _COVARIANCE_GAIN = 0.4, 0.25


@dataclass
class Tracks:
    """Observations, sorted by track. A track's first is the keypoint that was searched for."""

    track: Array  # [n]
    view: Array  # [n]
    pixels: Array  # [n, 2]
    whitening: Array  # [n, 2, 2] see `whitening_of`

    @cached_property
    def starts(self) -> Array:
        """[tracks + 1] the first row of each track, and then the number of rows."""
        return np.r_[0, np.cumsum(np.bincount(self.track))].astype(np.int64)

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    def any_in_track(self, flags: Array) -> Array:
        """[n] for each observation, whether one of its track's has its [n] flag set."""
        return (np.bincount(self.track, flags, self.count) > 0)[self.track]

    def subsampled(self, per_view: int) -> "Tracks":
        """Random whole tracks, so that each view keeps about `per_view` observations or more."""
        view_rate = per_view / np.bincount(self.view)
        track_rate = np.maximum.reduceat(view_rate[self.view], self.starts[:-1])
        kept = np.random.default_rng(0).random(self.count) < track_rate
        rows, new_number = kept[self.track], np.cumsum(kept) - 1
        return Tracks(
            new_number[self.track[rows]], self.view[rows], self.pixels[rows], self.whitening[rows]
        )

    def correspondences(self, a: int, b: int) -> tuple[Array, Array]:
        """The rows of views `a` and `b` in the tracks that have both."""
        rows_a, rows_b = np.flatnonzero(self.view == a), np.flatnonzero(self.view == b)
        _, in_a, in_b = np.intersect1d(
            self.track[rows_a], self.track[rows_b], assume_unique=True, return_indices=True
        )
        return rows_a[in_a], rows_b[in_b]


@dataclass
class ImagePair:
    """An edge of the scene graph: two views, and their number of inlier matches."""

    a: int
    b: int
    matches: int


def whitening_of(covariances: Array) -> Array:
    """L⁻¹ for [n, 2, 2] covariances L Lᵀ. It turns pixel errors into standard deviations."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def build_tracks(
    views: Sequence[ViewFeatures], threads: int, progress: Callable[[int, int], None]
) -> tuple[Tracks, list[ImagePair]]:
    """Detect corners and SIFT keypoints, match and verify pairs of views, and gather the tracks."""
    corners = list(in_parallel(detect_corners, views, threads))
    sift = list(in_parallel(SiftFeatures.of, (view.image for view in views), threads))
    keypoints = [c.followed_by(_sift_locations(s)) for c, s in zip(corners, sift, strict=True)]
    first_track = np.cumsum([0] + [len(own.pixels) for own in keypoints])
    found = [(first_track[view], view, own) for view, own in enumerate(keypoints)]

    def match_pair(pair: tuple[int, int]) -> tuple[ImagePair, Locations, Locations] | None:
        """The pair, a's keypoints in b, and b's in a. None if it fails verification."""
        a, b = pair
        in_b, in_a = match_corners(views[a], views[b], corners[a].pixels, corners[b].pixels)
        rows_a, rows_b = sift[a].match(sift[b])
        in_b = in_b.followed_by(_sift_matches(sift[a], rows_a, sift[b], rows_b))
        in_a = in_a.followed_by(_sift_matches(sift[b], rows_b, sift[a], rows_a))
        pixels_a = np.vstack([keypoints[a].pixels[in_b.valid], in_a.pixels[in_a.valid]])
        pixels_b = np.vstack([in_b.pixels[in_b.valid], keypoints[b].pixels[in_a.valid]])
        if (inliers := _verify(pixels_a, pixels_b)) is None:
            return None
        in_b.valid[in_b.valid], in_a.valid[in_a.valid] = np.split(inliers, [in_b.valid.sum()])
        return ImagePair(a, b, int(inliers.sum())), in_b, in_a

    candidates, pairs = candidate_pairs(views), []
    for done, result in enumerate(in_parallel(match_pair, candidates, threads), 1):
        if result:
            pair, in_b, in_a = result
            pairs.append(pair)
            found += [(first_track[pair.a], pair.b, in_b), (first_track[pair.b], pair.a, in_a)]
        progress(done, len(candidates))
    return _gather(found), pairs


def _verify(pixels_a: Array, pixels_b: Array) -> Array | None:
    """Which of [n, 2] matches are inliers of a fundamental matrix, or None if too few are."""
    if len(pixels_a) < _MIN_INLIERS:
        return None
    options = ransac_options(max_epipolar_error=_MAX_EPIPOLAR_ERROR)
    _, result = poselib().estimate_fundamental(pixels_a, pixels_b, options)
    inliers = np.array(result["inliers"])
    bins = min(_occupied_bins(pixels_a[inliers]), _occupied_bins(pixels_b[inliers]))
    return inliers if bins >= _MIN_INLIERS and inliers.mean() >= _MIN_INLIER_RATIO else None


def _occupied_bins(pixels: Array) -> int:
    column, row = (pixels // _BIN).T
    return len(np.unique(row * WORKING_SIDE + column))


def _sift_locations(sift: SiftFeatures) -> Locations:
    covariances = (_SIFT_SIGMA * sift.diameters[:, None, None]) ** 2 * np.eye(2)
    return Locations(sift.pixels, covariances, np.ones(len(sift.pixels), bool))


def _sift_matches(own: SiftFeatures, rows: Array, other: SiftFeatures, matched: Array) -> Locations:
    """The keypoints of `own` in the other view, where its `rows` are the `matched` ones."""
    count, there = len(own.pixels), _sift_locations(other)
    found = Locations(np.zeros((count, 2)), np.zeros((count, 2, 2)), np.zeros(count, bool))
    found.pixels[rows], found.covariances[rows] = there.pixels[matched], there.covariances[matched]
    found.valid[rows] = True
    return found


def _gather(found: list[tuple[int, int, Locations]]) -> Tracks:
    """The tracks of two or more observations, from (first track, view, locations) entries."""
    track = np.concatenate([first + np.flatnonzero(own.valid) for first, _, own in found])
    view = np.concatenate([np.full(own.valid.sum(), index) for _, index, own in found])
    pixels = np.concatenate([own.pixels[own.valid] for _, _, own in found])
    covariances = np.concatenate([own.covariances[own.valid] for _, _, own in found])
    rows = np.argsort(track, kind="stable")
    rows = rows[np.bincount(track)[track[rows]] > 1]
    _, renumbered = np.unique(track[rows], return_inverse=True)
    whitening = whitening_of(_VARIANCE_FLOOR * np.eye(2) + _COVARIANCE_GAIN * covariances[rows])
    return Tracks(renumbered, view[rows], pixels[rows], whitening)
