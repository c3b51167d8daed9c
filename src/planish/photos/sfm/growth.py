"""Adding views to a model, one at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, rigid
from planish.photos.features.ransac import poselib, ransac
from planish.photos.features.tracks import Pair, Tracks
from planish.photos.sfm.bundle import adjust
from planish.photos.sfm.rig import Rig
from planish.photos.sfm.triangulation import triangulate

UNKNOWN = 0.2  # the doubt about a focal length from which several are tried
_ZOOMS = np.log([1, 0.5, 0.7, 1.4, 2])  # those, for the first view through a lens
_FEWEST, _LEAST_SHARE = 15, 0.25  # of a view's known points that a pose must explain
_PLENTY, _CLEAR_SHARE = 100, 0.7  # and from which no other pose is tried
_REACH = 6.0  # pixels, in placing a view
_PER_VIEW = 250  # tracks that are adjusted
_LOOSE = 5.0  # standard deviations within which a sighting counts before adjustment


def settle(rig: Rig, tracks: Tracks, rounds: int, free: int, effort: int = 1) -> float:
    """Triangulate and adjust. Gives the score by which models are compared."""
    triangulate(rig, tracks, limit=_LOOSE)
    adjust(rig, tracks, rounds, effort * _PER_VIEW * int(rig.posed.sum()), free)
    return triangulate(rig, tracks)


def grow(rig: Rig, tracks: Tracks, pairs: Sequence[Pair], most: int) -> None:
    adjusted, failed = 0, np.zeros(len(rig.posed))  # with how strong a tie each view failed
    while rig.posed.sum() < most:
        if rig.posed.sum() > 1.15 * adjusted:
            adjusted = rig.posed.sum()
            settle(rig, tracks, 6, free=int(adjusted > 2))
        known, seen = (
            np.bincount(tracks.track, rows, tracks.count)[tracks.track] > 0
            for rows in (rig.fits, rig.posed[tracks.view])
        )
        ties = np.bincount(tracks.view, known + 0.25 * seen, len(failed))
        ties[rig.posed | (ties < 1.3 * failed)] = 0
        view = int(ties.argmax())
        if not ties[view]:
            return
        rows = np.flatnonzero(tracks.view == view)
        own = tracks.track[rows]
        trials = _placings(rig, tracks, pairs, view, rows[known[rows]])
        scored = ((triangulate(trial, tracks, own, _LOOSE), trial) for trial in trials)
        if best := max(scored, key=lambda pair: pair[0], default=None):
            vars(rig).update(vars(best[1]))
        else:
            failed[view] = ties[view]


def _placings(
    rig: Rig, tracks: Tracks, pairs: Sequence[Pair], view: int, rows: Array
) -> Iterator[Rig]:
    """Copies of `rig` with `view` posed: by the known points in `rows`, or from one other view."""

    def placed(pose: Array, zoom: float = 0) -> Rig:
        twin = rig.copy()
        twin.poses[view], twin.posed[view] = pose, True
        twin.changes[lens, 0] += zoom
        return twin

    lens = rig.lenses.of_view[view]
    new = rig.lenses.doubt[lens, 0] > UNKNOWN and lens not in rig.lenses.of_view[rig.posed]
    for zoom in _ZOOMS[: None if new else 1] if len(rows) >= _FEWEST else ():
        camera = _lens(placed(np.eye(4), zoom).cameras()[view])
        sighted = (tracks.pixels[rows], rig.points[tracks.track[rows]], camera)
        pose, result = poselib().estimate_absolute_pose(*sighted, ransac(max_reproj_error=_REACH))
        if result["num_inliers"] >= max(_FEWEST, _LEAST_SHARE * len(rows)):
            yield placed(rigid(pose.R, pose.t), zoom)
        if result["num_inliers"] >= max(_PLENTY, _CLEAR_SHARE * len(rows)) and not new:
            return

    linked = [p for p in pairs if view in (p.a, p.b) and rig.posed[p.a + p.b - view]]
    for pair in sorted(linked, key=lambda pair: -pair.matches)[:2]:
        old = pair.a + pair.b - view
        pose, shared, _, depth = relative_pose(rig, tracks, old, view)
        around = np.flatnonzero(rig.fits & (tracks.view == old))
        if len(shared) < 2 * _FEWEST or not len(around):
            continue
        # The baseline follows from the depth of the known points nearest to the shared ones.
        gaps = np.abs(tracks.pixels[shared[:300], None] - tracks.pixels[around]).sum(2)
        close = np.argsort(gaps.min(1), kind="stable")[: len(gaps) // 4]
        there = rig.cameras()[old].project(rig.points[tracks.track[around[gaps[close].argmin(1)]]])[
            1
        ]
        pose[:3, 3] *= np.median(there / (depth[close] + 1e-9))
        yield placed(pose @ rig.poses[old])


def _lens(camera: Camera) -> dict[str, Any]:
    values = [*camera.K.diagonal()[:2], *camera.K[:2, 2], camera.k1, 0, 0, 0]
    return {"model": "OPENCV", "width": camera.width, "height": camera.height, "params": values}


def relative_pose(rig: Rig, tracks: Tracks, a: int, b: int) -> tuple[Array, Array, Array, Array]:
    """The pose of b from a, with the rows in a that it explains, their parallax and their depth."""
    cameras, rows = rig.cameras(), tracks.shared(a, b)
    pixels, lenses = [tracks.pixels[r] for r in rows], [_lens(cameras[view]) for view in (a, b)]
    limits = ransac(max_epipolar_error=2.0)
    pose, result = poselib().estimate_relative_pose(*pixels, *lenses, limits)
    fits = np.array(result["inliers"], bool)
    left, right = cameras[a].rays(pixels[0][fits]) @ pose.R.T, cameras[b].rays(pixels[1][fits])
    cross = np.linalg.norm(np.cross(left, right), axis=1)
    depth = np.linalg.norm(np.cross(pose.t, right), axis=1) / (cross + 1e-9)
    return rigid(pose.R, pose.t), rows[0][fits], np.arctan2(cross, (left * right).sum(1)), depth
