"""The correspondence search of Schönberger and Frahm, "Structure-from-Motion Revisited" (2016).

SIFT's keypoints are matched in every view, and corners in those that have the learned descriptors.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import in_parallel
from planish.photos.features.matching import Locations, detect_corners, match_corners
from planish.photos.features.retrieval import candidate_pairs
from planish.photos.features.sift import SiftFeatures
from planish.photos.features.tracks import ImagePair, Tracks, match_whitening
from planish.photos.features.verification import verify_pair
from planish.photos.features.view_features import PlainView, ViewFeatures


class Correspondences(NamedTuple):
    tracks: Tracks
    pairs: list[ImagePair]  # that are verified
    candidates: list[tuple[int, int]]  # all that were matched


def find_correspondences(
    views: Sequence[PlainView],
    threads: int,
    progress: Callable[[int, int], None],
    consecutive: Collection[tuple[int, int]] = (),
) -> Correspondences:
    """Detect keypoints, match and verify pairs of views, and gather the tracks."""
    dense = [view for view in views if isinstance(view, ViewFeatures)]
    sift = list(in_parallel(SiftFeatures.of, views, threads))
    corners = list(in_parallel(detect_corners, dense, threads)) or [Locations.none(0)] * len(views)
    keypoints = [c.followed_by(_sift_locations(s)) for c, s in zip(corners, sift, strict=True)]
    first_track = np.cumsum([0] + [len(own.pixels) for own in keypoints])

    def observed(of: int, view: int, found: Locations, rows: Array, verified: Array) -> Tracks:
        """Those `rows` of the keypoints `of` one view, where they are `found` in `view`."""
        whitening = match_whitening(found.covariances[rows])
        return Tracks.in_view(view, first_track[of] + rows, found.pixels[rows], whitening, verified)

    def match_pair(pair: tuple[int, int]) -> tuple[ImagePair, Tracks, Tracks] | None:
        """The pair, a's keypoints in b, and b's in a. None if it fails verification."""
        a, b = pair
        in_b = in_a = Locations.none(0)
        if dense:
            in_b, in_a = match_corners(dense[a], dense[b], corners[a].pixels, corners[b].pixels)
        rows_a, rows_b = sift[a].match(sift[b])
        in_b = in_b.followed_by(_sift_matches(sift[a], rows_a, sift[b], rows_b))
        in_a = in_a.followed_by(_sift_matches(sift[b], rows_b, sift[a], rows_a))
        of_a, of_b = in_b.rows_within(views[b]), in_a.rows_within(views[a])
        verified = verify_pair(
            np.vstack([keypoints[a].pixels[of_a], in_a.pixels[of_b]]),
            np.vstack([in_b.pixels[of_a], keypoints[b].pixels[of_b]]),
            np.r_[of_a >= len(corners[a].pixels), of_b >= len(corners[b].pixels)],
        )
        if not verified:
            return None
        forward, backward = np.split(verified.inliers, [len(of_a)])
        return (
            ImagePair(a, b, int(verified.inliers.sum()), verified.confidence),
            observed(a, b, in_b, of_a, forward),
            observed(b, a, in_a, of_b, backward),
        )

    parts = [
        observed(view, view, own, np.flatnonzero(own.valid), own.valid)
        for view, own in enumerate(keypoints)
    ]
    descriptors = [view.coarse.flatten(1).T.numpy() for view in dense]
    candidates = candidate_pairs(descriptors or [own.descriptors for own in sift], consecutive)
    pairs = []
    for done, result in enumerate(in_parallel(match_pair, candidates, threads), 1):
        if result:
            pairs.append(result[0])
            parts += result[1:]
        progress(done, len(candidates))
    return Correspondences(Tracks.gathered(parts), pairs, candidates)


def _sift_locations(sift: SiftFeatures) -> Locations:
    return Locations(sift.pixels, sift.covariances, np.ones(len(sift.pixels), bool))


def _sift_matches(own: SiftFeatures, rows: Array, other: SiftFeatures, matched: Array) -> Locations:
    """The keypoints of `own` in the other view, where its `rows` are the `matched` ones."""
    found = Locations.none(len(own.pixels))
    found.pixels[rows], found.covariances[rows] = other.pixels[matched], other.covariances[matched]
    found.valid[rows] = True
    return found
