"""Guided matching: a view with few observations seeks its neighbours' points by projection."""

from collections.abc import Sequence

import numpy as np

from planish.core.arrays import lengths
from planish.core.threads import ThreadPool
from planish.photos.features.patches import align_patches
from planish.photos.features.tracks import Tracks, match_whitening
from planish.photos.features.view_features import PlainView
from planish.photos.sfm.alignment import MAX_SHIFT, MIN_NCC, patch_warps
from planish.photos.sfm.state import SfmState

_FEW = 600  # observations, below which a view seeks more
_NEIGHBOURS = 6
_MARGIN = 6  # pixels from the frame's edge
_MAX_STRETCH = 2.5  # of a patch, or its shrinkage
# A wrong pose finds some patches by chance, which must not confirm it. So this many of a
# neighbour's points must be found, and this share of them.
_MIN_FOUND, _MIN_SHARE = 10, 0.45


def completed_tracks(
    state: SfmState, tracks: Tracks, features: Sequence[PlainView], pool: ThreadPool
) -> Tracks:
    """The same tracks, with more observations."""
    cameras, centres, views = state.cameras(), state.centres(), np.flatnonzero(state.registered)
    counts = np.bincount(tracks.view, state.inliers, len(cameras))
    keypoints = tracks.starts[:-1][state.inliers[tracks.starts[:-1]]]

    def found_in(b: int) -> list[Tracks]:
        unseen, parts = np.setdiff1d(keypoints, tracks.keypoint[tracks.view == b]), []
        nearest = views[np.argsort(lengths(centres[views] - centres[b]), kind="stable")]
        for a in nearest[1 : _NEIGHBOURS + 1]:
            rows = unseen[tracks.view[unseen] == a]
            pixels, points = tracks.pixels[rows], state.points[tracks.track[rows]]
            there, depths = cameras[b].project(points)
            shown = (depths > 0) & features[b].holds(there, _MARGIN)
            rows, pixels, there = rows[shown], pixels[shown], there[shown]
            warps = patch_warps(cameras[a], cameras[b], pixels, points[shown])
            stretch = np.abs(np.log(np.linalg.svd(np.nan_to_num(warps), compute_uv=False) + 1e-9))
            sought = features[b].is_usable(there) & (stretch < np.log(_MAX_STRETCH)).all(1)
            starts = pixels[sought], there[sought], warps[sought]
            own = align_patches(features[a].grey, features[b].grey, *starts, MAX_SHIFT)
            found = own.ncc > MIN_NCC
            if found.sum() >= max(_MIN_FOUND, _MIN_SHARE * len(found)):
                track, whitening = (
                    tracks.track[rows[sought][found]],
                    match_whitening(own.covariances[found]),
                )
                parts.append(Tracks.in_view(b, track, own.pixels[found], whitening))
        return parts

    found = pool.map_items(found_in, views[counts[views] < _FEW] if features else ())
    parts = [part for own in found for part in own]
    return Tracks.gathered([tracks, *parts]) if parts else tracks
