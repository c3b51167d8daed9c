"""Incremental registration: next best view, PnP with RANSAC, triangulation and adjustment.

See Schönberger and Frahm, "Structure-from-Motion Revisited" (2016). A view with too few 2D-3D
correspondences is registered from its relative pose to one other view.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, rigid
from planish.photos.features.ransac import poselib, ransac_options
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import LOG_FOCAL, UNKNOWN_FOCAL_SIGMA
from planish.photos.sfm.bundle import bundle_adjust
from planish.photos.sfm.state import SfmState
from planish.photos.sfm.triangulation import triangulate

_LOG_FOCAL_OFFSETS = np.log([1, 0.5, 0.7, 1.4, 2])  # tried for the first view of an unknown lens
_MIN_INLIERS, _MIN_INLIER_RATIO = 15, 0.25  # of a PnP pose
_SURE_INLIERS, _SURE_INLIER_RATIO = 100, 0.7  # from which no other pose is tried
_MAX_PNP_ERROR, _MAX_EPIPOLAR_ERROR = 6.0, 2.0  # pixels
_LOOSE_THRESHOLD = 5.0  # standard deviations within which an inlier lies before adjustment
_TRACKS_PER_VIEW = 250  # that are adjusted
_ADJUST_GROWTH = 1.15  # the factor by which a model grows between adjustments
_UNTRIANGULATED_WEIGHT = 0.25  # in choosing the next view, of a track that has no point yet
_RETRY_GROWTH = 1.3  # the factor by which a failed view's visibility must grow for another try
_SCALE_SAMPLES = 300  # correspondences that a baseline's length is estimated from
_MIN_SCALE_POINTS = 6  # of the model, among those, that give it directly


class RelativePose(NamedTuple):
    a_to_b: Array  # [4, 4] with a baseline of about unit length
    rows: Array  # [n] the inlier observations in view a
    angles: Array  # [n] their triangulation angles, in radians
    depths: Array  # [n] their depths in view a, at the scale of `a_to_b`


def refine(
    state: SfmState,
    tracks: Tracks,
    iterations: int,
    effort: int = 1,
    refine_focal: bool = True,
    refine_k1: bool = False,
) -> float:
    """Triangulate, adjust on `effort` times the usual tracks, and give the consensus score."""
    triangulate(state, tracks, threshold=_LOOSE_THRESHOLD)
    max_tracks = effort * _TRACKS_PER_VIEW * int(state.registered.sum())
    bundle_adjust(state, tracks, iterations, max_tracks, refine_focal, refine_k1)
    return triangulate(state, tracks)


def register_views(
    state: SfmState, tracks: Tracks, pairs: Sequence[ImagePair], size: int
) -> SfmState:
    """Grow the model until it has `size` views, or no other can be added. Consumes `state`."""
    adjusted_size, visibility_at_failure = 0, np.zeros(len(state.poses))
    while (current_size := int(state.registered.sum())) < size:
        if current_size > _ADJUST_GROWTH * adjusted_size:
            adjusted_size = current_size
            refine(state, tracks, 6, refine_focal=current_size > 2)
        triangulated = tracks.any_in_track(state.inliers)
        in_model = tracks.any_in_track(state.registered[tracks.view])
        weights = triangulated + _UNTRIANGULATED_WEIGHT * in_model
        visibility = np.bincount(tracks.view, weights, len(state.poses))
        visibility[state.registered | (visibility < _RETRY_GROWTH * visibility_at_failure)] = 0
        view = int(visibility.argmax())
        if not visibility[view]:
            break
        rows = np.flatnonzero(tracks.view == view)
        own_tracks = tracks.track[rows]
        hypotheses = list(_pose_hypotheses(state, tracks, pairs, view, rows[triangulated[rows]]))
        if hypotheses:
            scores = [triangulate(h, tracks, own_tracks, _LOOSE_THRESHOLD) for h in hypotheses]
            state = hypotheses[int(np.argmax(scores))]
        else:
            visibility_at_failure[view] = visibility[view]
    return state


def _pose_hypotheses(
    state: SfmState, tracks: Tracks, pairs: Sequence[ImagePair], view: int, rows: Array
) -> Iterator[SfmState]:
    """Copies of `state` with `view` registered. `rows` are its observations that have a point."""
    prior, lens = state.prior, state.prior.lens_of_view[view]

    def with_pose(pose: Array, log_focal_offset: float = 0) -> SfmState:
        hypothesis = state.copy()
        hypothesis.poses[view], hypothesis.registered[view] = pose, True
        hypothesis.offsets[lens, LOG_FOCAL] += log_focal_offset
        return hypothesis

    lens_is_new = lens not in prior.lens_of_view[state.registered]
    search_focal = lens_is_new and prior.sigma[lens, LOG_FOCAL] > UNKNOWN_FOCAL_SIGMA
    if len(rows) >= _MIN_INLIERS:
        pixels, points = tracks.pixels[rows], state.points[tracks.track[rows]]
        options = ransac_options(max_reproj_error=_MAX_PNP_ERROR)
        for offset in _LOG_FOCAL_OFFSETS if search_focal else [0]:
            ideal, camera = undistorted(with_pose(np.eye(4), offset).cameras()[view], pixels)
            pose, result = poselib().estimate_absolute_pose(ideal, points, camera, options)
            inliers = result["num_inliers"]
            if inliers >= max(_MIN_INLIERS, _MIN_INLIER_RATIO * len(rows)):
                yield with_pose(rigid(pose.R, pose.t), offset)
            if inliers >= max(_SURE_INLIERS, _SURE_INLIER_RATIO * len(rows)) and not search_focal:
                return
    own_pairs = sorted((p for p in pairs if view in (p.a, p.b)), key=lambda pair: -pair.matches)
    neighbours = [pair.b if pair.a == view else pair.a for pair in own_pairs]
    for neighbour in [other for other in neighbours if state.registered[other]][:2]:
        if (chained := _chained_pose(state, tracks, neighbour, view)) is not None:
            yield with_pose(chained)


def _chained_pose(state: SfmState, tracks: Tracks, neighbour: int, view: int) -> Array | None:
    """The [4, 4] pose of `view` from its relative pose to a registered `neighbour`.

    The baseline is scaled so that matches get the depth of their points in the model. If too few
    have one, the quarter of them that have the nearest point in the neighbour's image decide.
    """
    relative = relative_pose(state, tracks, neighbour, view)
    known = np.flatnonzero(state.inliers & (tracks.view == neighbour))
    if len(relative.rows) < 2 * _MIN_INLIERS or not len(known):
        return None
    deciding = np.flatnonzero(state.inliers[relative.rows])
    rows = relative.rows[deciding]
    if len(deciding) < _MIN_SCALE_POINTS:
        matched = tracks.pixels[relative.rows[:_SCALE_SAMPLES]]
        distances = np.abs(matched[:, None] - tracks.pixels[known]).sum(2)
        deciding = np.argsort(distances.min(1), kind="stable")[: len(distances) // 4]
        rows = known[distances[deciding].argmin(1)]
    points = state.points[tracks.track[rows]]
    _, depths = state.cameras()[neighbour].project(points)
    relative.a_to_b[:3, 3] *= np.median(depths / (relative.depths[deciding] + 1e-9))
    return relative.a_to_b @ state.poses[neighbour]


def undistorted(camera: Camera, pixels: Array) -> tuple[Array, dict[str, Any]]:
    """[n, 2] pixels as a pinhole of the same focal length shows them, and that one for PoseLib."""
    size = {"width": camera.width, "height": camera.height}
    pinhole = {"model": "SIMPLE_PINHOLE", **size, "params": [camera.focal, 0, 0]}
    return camera.focal * camera.rays(pixels)[:, :2], pinhole


def relative_pose(state: SfmState, tracks: Tracks, a: int, b: int) -> RelativePose:
    """Two-view geometry from the essential matrix (Nistér's five-point solver, in RANSAC)."""
    cameras, (rows_a, rows_b) = state.cameras(), tracks.correspondences(a, b)
    in_a, pinhole_a = undistorted(cameras[a], tracks.pixels[rows_a])
    in_b, pinhole_b = undistorted(cameras[b], tracks.pixels[rows_b])
    options = ransac_options(max_epipolar_error=_MAX_EPIPOLAR_ERROR)
    pose, result = poselib().estimate_relative_pose(in_a, in_b, pinhole_a, pinhole_b, options)
    inliers = np.array(result["inliers"], bool)
    rays_a = cameras[a].rays(tracks.pixels[rows_a[inliers]]) @ pose.R.T  # in b's frame
    rays_b = cameras[b].rays(tracks.pixels[rows_b[inliers]])
    cross = np.linalg.norm(np.cross(rays_a, rays_b), axis=1)
    depths = np.linalg.norm(np.cross(pose.t, rays_b), axis=1) / (cross + 1e-9)  # the law of sines
    angles = np.arctan2(cross, (rays_a * rays_b).sum(1))
    return RelativePose(rigid(pose.R, pose.t), rows_a[inliers], angles, depths)
