"""Structure from motion, from tracks to cameras, or to the reason why there are none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReconstructionError
from planish.core.threads import ThreadPool
from planish.photos.camera import Camera, rigid
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import DISTORTION, IntrinsicsPrior
from planish.photos.sfm.alignment import align_tracks
from planish.photos.sfm.bundle import bundle_adjust
from planish.photos.sfm.degeneracy import is_pure_rotation, is_static
from planish.photos.sfm.mapper import incremental_mapping
from planish.photos.sfm.sparse import SparseModel
from planish.photos.sfm.state import SfmState
from planish.photos.sfm.triangulation import triangulate

_MIN_OBSERVATIONS = 15  # of a view that keeps its camera
_ENOUGH_ALIGNED = 300  # observations, from which a view can do without its unaligned ones


@dataclass
class SfmResult:
    """The first camera is the world's frame, and the median depth is 1."""

    cameras: dict[int, Camera]
    sparse: SparseModel
    unposed: dict[int, str]  # the reason, for each view without a camera
    scale: float  # from the solver's unit of length to this one
    inlier_ratio: float = 1  # among the posed views' observations
    exif_overruled: bool = False

    @classmethod
    def normalised(
        cls, cameras: dict[int, Camera], sparse: SparseModel, unposed: dict[int, str]
    ) -> "SfmResult":
        """Fix the gauge: apply the similarity that gives that frame and that depth."""
        depths = np.concatenate([c.project(sparse.seen_by(view))[1] for view, c in cameras.items()])
        first, scale = next(iter(cameras.values())), 1 / np.median(depths)
        points = scale * (sparse.points @ first.rotation.T + first.translation)
        moved = {}
        for view, camera in cameras.items():
            pose = camera.world_to_camera @ np.linalg.inv(first.world_to_camera)
            moved[view] = replace(camera, world_to_camera=rigid(pose[:3, :3], scale * pose[:3, 3]))
        return cls(moved, replace(sparse, points=points), unposed, float(scale))


def structure_from_motion(
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    prior: IntrinsicsPrior,
    pool: ThreadPool,
    pyramid: Iterable[Mapping[int, Array]] = (),
    without_exif: IntrinsicsPrior | None = None,
) -> SfmResult:
    """Each level of `pyramid` has grey images of some views to align on, from coarse to fine."""
    count = len(prior.cameras)
    _check_solvable(tracks, pairs, count)
    state, prior = incremental_mapping(tracks, pairs, prior, pool, without_exif)
    if is_pure_rotation(tracks, pairs, prior, state):
        raise ReconstructionError(
            "the camera only turns, so the photos hold no depth. Move sideways between photos"
        )
    no_model = ReconstructionError(
        "the photos match, but no placing of cameras explains the matches"
    )
    if not state:
        raise no_model
    sparse = _align_and_adjust(state, tracks, pyramid, pool)
    well_observed = np.bincount(sparse.view, minlength=count) >= _MIN_OBSERVATIONS
    sparse = sparse.only(well_observed[sparse.view])
    if not len(sparse.points):
        raise no_model

    cameras = {view: c for view, c in enumerate(state.cameras()) if view in sparse.view}
    unposed = {view: _why_unposed(view, pairs) for view in range(count) if view not in cameras}
    result = SfmResult.normalised(cameras, sparse, unposed)
    result.inlier_ratio = float(state.inliers[state.registered[tracks.view]].mean())
    result.exif_overruled = prior is without_exif
    return result


def _check_solvable(tracks: Tracks, pairs: Sequence[ImagePair], views: int) -> None:
    if views < 2:
        raise ReconstructionError(
            "one photo gives no cameras or depth. Add views from other places"
        )
    if not pairs:
        raise ReconstructionError(
            "no two photos could be matched. They show different things, overlap too little, "
            "or are too blurred"
        )
    if is_static(tracks):
        raise ReconstructionError(
            "the photos that match are copies of one view. Add views from other places"
        )


def _why_unposed(view: int, pairs: Sequence[ImagePair]) -> str:
    if any(view in (pair.a, pair.b) for pair in pairs):
        return "its matches do not tie it to the posed views"
    return "it matches no other photo: it shows something else, or is too blurred"


def _align_and_adjust(
    state: SfmState, tracks: Tracks, pyramid: Iterable[Mapping[int, Array]], pool: ThreadPool
) -> SparseModel:
    """At each level, align the inliers photometrically, and adjust all of `state` to them."""
    kept = np.ones(len(tracks.view), bool)
    for greys in pyramid:
        cameras = dict(enumerate(state.cameras()))
        tracks, is_aligned = align_tracks(tracks, state.inliers, state.points, cameras, greys, pool)
        bundle_adjust(state, tracks, 15, refine_k1=bool(state.offsets[:, DISTORTION].any()))
        triangulate(state, tracks)
        # In a large photo, unaligned observations are pixels off. They go, unless a view needs
        # them.
        if any(grey.shape[1] > cameras[view].width for view, grey in greys.items()):
            in_need = (
                np.bincount(tracks.view, is_aligned & state.inliers, len(cameras)) < _ENOUGH_ALIGNED
            )
            kept = is_aligned | tracks.any_in_track(in_need[tracks.view] & state.inliers)
    return replace(state, inliers=state.inliers & kept).sparse_model(tracks)
