"""Structure from motion, from tracks to verified cameras, or to the reason why there are none."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReconstructionError
from planish.core.threads import ThreadPool
from planish.photos.camera import Camera
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.features.view_features import PlainView
from planish.photos.input.intrinsics import IntrinsicsPrior
from planish.photos.sfm.alignment import align_tracks
from planish.photos.sfm.bundle import bundle_adjust
from planish.photos.sfm.completion import completed_tracks
from planish.photos.sfm.degeneracy import is_pure_rotation, is_static
from planish.photos.sfm.disambiguation import IN_ORDER, STAGES, SURE, Disambiguation, Refuted
from planish.photos.sfm.evidence import explained_pairs
from planish.photos.sfm.graph import largest_component
from planish.photos.sfm.mapper import incremental_mapping
from planish.photos.sfm.registration import refine
from planish.photos.sfm.sparse import SparseModel
from planish.photos.sfm.state import SfmState
from planish.photos.sfm.triangulation import triangulate
from planish.photos.sfm.uncertainty import MAX_UNCERTAINTY, pose_uncertainty
from planish.photos.similarity import Similarity

_MIN_OBSERVATIONS = 15  # of a view that keeps its camera
_ENOUGH_ALIGNED = 300  # observations, from which a view can do without its unaligned ones
_MIN_FURTHER_VIEWS = 3  # of a model besides the largest
_ROTATION_OBSERVATIONS = 1000  # in each view, that tell a camera that only turns
_CLOSING_THRESHOLDS = (40.0, 15.0, 5.0)  # standard deviations, while rough cameras improve
# The share of a contradicted model's views that its rival must keep if evidence has cut that too.
# Where the order itself is false, that evidence leaves about half.
_AFTER_A_CUT = 0.75
_NO_MODEL = "the photos match, but no placing of cameras explains the matches"
_ALL_DOUBTFUL = (
    "no two photos match well enough to be sure of. They overlap too little, or are too blurred"
)

_Pyramid = Sequence[Mapping[int, Array]]


@dataclass
class SfmResult:
    """One model. Its first camera is the world's frame, and the median depth is 1."""

    cameras: dict[int, Camera]
    sparse: SparseModel
    scale: float  # from the solver's unit of length to this one
    unposed: dict[int, str] = field(default_factory=dict)  # why a view is in no model
    uncertainty: dict[int, float] = field(default_factory=dict)  # of each pose, in degrees
    inlier_ratio: float = 1  # among the posed views' observations
    exif_overruled: bool = False
    others: list[SfmResult] = field(default_factory=list)  # smaller models, of other views

    @classmethod
    def normalised(cls, cameras: dict[int, Camera], sparse: SparseModel) -> SfmResult:
        """Fix the gauge: apply the similarity that gives that frame and that depth."""
        first = next(iter(cameras.values()))
        gauge = Similarity.about(first.centre, 1 / sparse.median_depth(cameras), first.rotation)
        moved = {view: gauge.camera(camera) for view, camera in cameras.items()}
        return cls(moved, replace(sparse, points=gauge.points(sparse.points)), gauge.scale)


def structure_from_motion(
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    prior: IntrinsicsPrior,
    pool: ThreadPool,
    pyramid: Iterable[Mapping[int, Array]] = (),
    without_exif: IntrinsicsPrior | None = None,
    features: Sequence[PlainView] = (),
    refine_known: bool = False,
    consecutive: Collection[tuple[int, int]] | None = None,
    strict: bool = False,
    refuted: list[Refuted] | None = None,
) -> SfmResult:
    """The largest model, or that of the known cameras, with the others and the views in none.

    Each level of `pyramid` has grey images of some views to align on, from coarse to fine. The
    views' `features` give the evidence against a model, and if `strict`, look-alikes are an error.
    By default, the views are `consecutive` in their own order. `refuted` has the poses that an
    earlier solution ruled out, and gets those that this one does.
    """
    count, levels = len(prior.cameras), list(pyramid)
    _check_solvable(tracks, pairs, count)
    order = set(pairwise(range(count))) if consecutive is None else consecutive
    graph = Disambiguation(
        tracks, pairs, features, pool, order, strict, [] if refuted is None else refuted
    )
    models, failures, reasons = list[SfmResult](), list[ReconstructionError](), dict[int, str]()
    left, untried = np.ones(count, bool), np.ones(count, bool)
    if has_known := bool(prior.known):
        state = _from_known_cameras(graph, prior, refine_known)
        models.append(_finished(state, graph, levels, reasons))
        left[list(models[0].cameras)] = False
        prior = replace(prior, known=[])

    while sure := graph.usable(left & untried, SURE):
        component = largest_component(sure, count)
        if models and component.sum() < _MIN_FURTHER_VIEWS:
            break
        try:
            state, used = _first_model(graph, graph.usable(component, SURE), prior, without_exif)
            state = graph.grow(state, left)
            if rival := _along_the_order(graph, state, left, used):
                state, graph = rival
            models.append(_finished(state, graph, levels, reasons))
        except ReconstructionError as error:
            failures.append(error)
            untried &= ~component
            continue
        models[-1].exif_overruled = used is without_exif
        left[list(models[-1].cameras)] = False
    if not models:
        raise next(iter(failures), ReconstructionError(_ALL_DOUBTFUL))

    result = models[0] if has_known else max(models, key=lambda model: len(model.cameras))
    others = sorted((m for m in models if m is not result), key=lambda model: -len(model.cameras))
    result.others = [model for model in others if len(model.cameras) >= _MIN_FURTHER_VIEWS]
    posed = {view for model in (result, *result.others) for view in model.cameras}
    for view in sorted(set(range(count)) - posed):
        result.unposed[view] = reasons.get(view) or _why_unposed(view, graph)
    return result


def _first_model(
    graph: Disambiguation,
    pairs: Sequence[ImagePair],
    prior: IntrinsicsPrior,
    without_exif: IntrinsicsPrior | None,
) -> tuple[SfmState, IntrinsicsPrior]:
    """The unverified model of those pairs, and the prior that it started from."""
    tracks = graph.tracks.of_pairs(pairs)
    state, prior = incremental_mapping(tracks, pairs, prior, graph.pool, without_exif)
    tracks = tracks.only(tracks.verified_in(pairs)).subsampled(_ROTATION_OBSERVATIONS)
    if state:
        triangulate(state := state.on(tracks), tracks)
    if is_pure_rotation(tracks, pairs, prior, state):
        raise ReconstructionError(
            "the camera only turns, so the photos hold no depth. Move sideways between photos"
        )
    if not state:
        raise ReconstructionError(_NO_MODEL)
    return state, prior


def _along_the_order(
    graph: Disambiguation, first: SfmState, views: Array, prior: IntrinsicsPrior
) -> tuple[SfmState, Disambiguation] | None:
    """A model that starts from consecutive photos alone, if `first` is in doubt and it is better.

    Look-alikes seldom mislead those pairs. If `first` contradicts them and nothing else, as on an
    exactly symmetric object, no other pair can verify a view.
    """
    contradicted, size = graph.against_order(first), first.registered.sum()
    is_cut = any(first.registered[a] != first.registered[b] for a, b in graph.confused)
    chain = largest_component(graph.in_order(views, SURE), len(views))
    if not (contradicted or (is_cut and graph.has_look_alikes)) or chain.sum() <= max(size / 2, 2):
        return None
    refuted = graph.refuted
    graph = replace(graph, refuted=list(refuted), rejected=set(), confused=set())
    try:
        start, _ = _first_model(graph, graph.in_order(chain, SURE), prior, None)
    except ReconstructionError:
        return None
    state = graph.grow(start, views, IN_ORDER if contradicted else [*IN_ORDER, *STAGES[2:]])
    if graph.against_order(state):
        return None
    resolves = any(state.registered[[pair.a, pair.b]].all() for pair in contradicted)
    share = (_AFTER_A_CUT if graph.confused else 0.5) if resolves else 1
    if state.registered.sum() <= share * size:
        return None
    refuted[:] = graph.refuted
    return state, replace(graph, refuted=refuted)


def _from_known_cameras(graph: Disambiguation, prior: IntrinsicsPrior, free: bool) -> SfmState:
    """The known cameras and the views that tie to them. If `free`, all are adjusted."""
    state = SfmState.empty(prior, graph.tracks)
    state.poses[:] = [camera.world_to_camera for camera in prior.cameras]
    state.registered[:] = prior.fixed
    if free:
        state.prior = replace(prior, known=[])
        pairs = graph.usable(prior.fixed, SURE)
        tracks = graph.tracks.only(graph.tracks.verified_in(pairs))
        state = state.on(tracks)
        for threshold in _CLOSING_THRESHOLDS if pairs else ():
            triangulate(state, tracks, threshold=threshold)
            bundle_adjust(state, tracks, 10, refine_k1=False)
    if not explained_pairs(state, graph.tracks, graph.pairs):
        raise ReconstructionError(
            "the given cameras agree with no two photos' matches. They may belong to other "
            "photos, or follow another convention"
        )
    state = graph.grow(replace(state, prior=prior), np.ones_like(prior.fixed))
    return replace(state, prior=replace(prior, known=[])) if free else state


def _finished(
    state: SfmState, graph: Disambiguation, pyramid: _Pyramid, reasons: dict[int, str]
) -> SfmResult:
    """Adjust on all matches that the poses explain, and leave out the views that stay uncertain.

    `reasons` gets a sentence for each of those.
    """
    pairs = explained_pairs(state, graph.tracks, graph.usable(state.registered))
    if not pairs:
        raise ReconstructionError(_ALL_DOUBTFUL)
    tracks = graph.tracks.of_pairs(pairs)
    state = state.on(tracks)
    refine(state, tracks, 10, effort=3, refine_k1=state.has_distortion)
    if (longer := completed_tracks(state, tracks, graph.features, graph.pool)) is not tracks:
        tracks, state.inliers = longer, np.zeros(len(longer.view), bool)
        triangulate(state, tracks)
    tracks, kept = _align_and_adjust(state, tracks, pyramid, graph.pool)
    uncertainty = pose_uncertainty(state, tracks)

    sparse = replace(state, inliers=state.inliers & kept).sparse_model(tracks)
    observed = np.bincount(sparse.view, minlength=len(state.poses)) >= _MIN_OBSERVATIONS
    certain = (observed & (uncertainty < MAX_UNCERTAINTY)) | state.prior.fixed
    for view in np.flatnonzero(state.registered & ~certain).tolist():
        reasons[view] = "its matches leave its pose too uncertain: add photos that overlap it"
    sparse = sparse.only(certain[sparse.view])
    if not len(sparse.points):
        raise ReconstructionError(
            "the photos match, but leave the cameras too uncertain. Add photos that overlap more, "
            "or move further sideways"
        )
    posed = np.isin(np.arange(len(certain)), sparse.view) | state.prior.fixed
    cameras = {view: camera for view, camera in enumerate(state.cameras()) if posed[view]}
    result = SfmResult.normalised(cameras, sparse)
    result.uncertainty = {view: float(uncertainty[view]) for view in cameras}
    verified = tracks.any_in_track(tracks.verified_in(pairs)) & posed[tracks.view]
    verified &= tracks.fits
    result.inlier_ratio = float(state.inliers[verified].mean())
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


def _why_unposed(view: int, graph: Disambiguation) -> str:
    if any(view in pair for pair in graph.confused):
        return "where its matches place it, it shows other things than the posed views do"
    if any(view in (pair.a, pair.b) for pair in graph.rejected):
        return "its matches are few, and nothing else confirms where they place it"
    if any(view in (pair.a, pair.b) for pair in graph.pairs):
        return "its matches do not tie it to the posed views"
    return "it matches no other photo: it shows something else, or is too blurred"


def _align_and_adjust(
    state: SfmState, tracks: Tracks, pyramid: _Pyramid, pool: ThreadPool
) -> tuple[Tracks, Array]:
    """At each level, align the inliers photometrically, and adjust all of `state` to them.

    Gives the aligned tracks, and a mask of the observations that are worth keeping.
    """
    kept = np.ones(len(tracks.view), bool)
    for greys in pyramid:
        cameras = dict(enumerate(state.cameras()))
        tracks, is_aligned = align_tracks(tracks, state.inliers, state.points, cameras, greys, pool)
        bundle_adjust(state, tracks, 15, refine_k1=state.has_distortion)
        triangulate(state, tracks)
        # In a large photo, unaligned observations are pixels off. They go, unless a view needs
        # them.
        if any(grey.shape[1] > cameras[view].width for view, grey in greys.items()):
            in_need = (
                np.bincount(tracks.view, is_aligned & state.inliers, len(cameras)) < _ENOUGH_ALIGNED
            )
            kept = is_aligned | tracks.any_in_track(in_need[tracks.view] & state.inliers)
    return tracks, kept
