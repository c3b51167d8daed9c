"""Multi-start initialisation: models grow from several image pairs and focal lengths.

Bundle adjustment finds only a local minimum. Under a long lens the projection is nearly affine, and
a model fits almost as well with its depth reversed (the Necker reversal), so that is tried too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from planish.core.threads import ThreadPool
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import LOG_FOCAL, UNKNOWN_FOCAL_SIGMA, IntrinsicsPrior
from planish.photos.sfm.graph import largest_component
from planish.photos.sfm.registration import refine, register_views, relative_pose
from planish.photos.sfm.state import SfmState

_MAX_INITIAL_PAIRS = 5
_RANKED_PAIRS = 20  # roughly how many pairs get a relative pose, to be ranked by
_WIDE_ANGLE = np.radians(8)  # the triangulation angle from which a match counts in full
_TRIAL_VIEWS = 12  # of a large set, after which only the best start goes on
_FOCAL_FACTORS = (0.6, 2.0, 4.5)  # also tried for an unknown lens, times the prior's mean
_LONG_FOCAL = 1.3  # times the longer side, from which the Necker reversal is tried
_REVERSAL_SIZES = (3, 4, 6)  # views at which it is tried, before later ones bend a wrong model
_AGREEMENT = 0.999  # the share of the best score at which another start has found the same model
_SURE_INLIER_RATIO = 0.9  # from which two starts that agree end the search
_AGREEING_AMONG_OUTLIERS = 4  # starts that end it below that ratio
_MIN_PAIRS_PER_VIEW = 2  # below which wrong models score almost as well as the right one
PER_VIEW_LENS_PENALTY = 1.05  # divides the score, since more parameters always fit better


class Candidate(NamedTuple):
    score: float  # the consensus score of triangulation
    state: SfmState


def _best(candidates: Iterable[Candidate]) -> Candidate:
    return max(candidates, key=attrgetter("score"))


def multi_start(
    tracks: Tracks, pairs: Sequence[ImagePair], prior: IntrinsicsPrior, pool: ThreadPool
) -> Candidate:
    """The best model of the largest connected component. Starts are added until two agree."""
    empty, component = SfmState.empty(prior, tracks), largest_component(pairs, len(prior.cameras))
    first, *others = _initial_pairs(empty, tracks, [p for p in pairs if component[p.a]], pool)
    unknown_focal = np.zeros_like(prior.sigma, bool)
    unknown_focal[:, LOG_FOCAL] = prior.sigma[:, LOG_FOCAL] > UNKNOWN_FOCAL_SIGMA
    candidates: list[Candidate] = []

    def batches() -> Iterator[list[tuple[ImagePair, SfmState]]]:
        """Initial pairs with their intrinsics. A batch depends on the candidates so far."""
        yield [(pair, empty) for pair in (first, *others[:1])]
        if not unknown_focal.any():
            yield [(pair, empty) for pair in others[1:]]
            return
        # Pairs say little about the focal length, and adjustment does not undo a bad one.
        guesses = [replace(empty, offsets=np.log(f) * unknown_focal) for f in _FOCAL_FACTORS]
        yield [(first, guess) for guess in guesses]
        start = replace(empty, offsets=_best(candidates).state.offsets)
        yield [(pair, start) for pair in others[:2]]
        yield [(first, _with_lens_per_view(start)), *((pair, start) for pair in others[2:])]
        if _has_long_lens(_best(candidates).state) and _agreeing(candidates) < 2:
            yield [(pair, guesses[-1]) for pair in others]

    for batch in batches():
        for score, state in pool.map_items(lambda start: _grow_from(*start, tracks, pairs), batch):
            penalty = 1 if state.prior is prior else PER_VIEW_LENS_PENALTY
            candidates.append(Candidate(score / penalty, state))
        best = _best(candidates).state
        needed = 2 if best.inliers.mean() > _SURE_INLIER_RATIO else _AGREEING_AMONG_OUTLIERS
        well_connected = len(pairs) >= _MIN_PAIRS_PER_VIEW * component.sum()
        if best.registered[component].all() and well_connected and _agreeing(candidates) >= needed:
            break
    if unknown_focal.any():
        score, state = _refined(_with_lens_per_view(best), tracks)
        candidates.append(Candidate(score / PER_VIEW_LENS_PENALTY, state))
    return _best(candidates)


def _agreeing(candidates: Sequence[Candidate]) -> int:
    """How many starts have led to the best model."""
    return sum(score > _AGREEMENT * _best(candidates).score for score, _ in candidates)


def _grow_from(
    pair: ImagePair, start: SfmState, tracks: Tracks, pairs: Sequence[ImagePair]
) -> Candidate:
    """Initialise from the pair's relative pose, with the intrinsics of `start`, and add views."""
    state, count = start.copy(), len(start.poses)
    state.poses[pair.b] = relative_pose(state, tracks, pair.a, pair.b).a_to_b
    state.registered[[pair.a, pair.b]] = True
    early_sizes = [size for size in _REVERSAL_SIZES if size < count and _has_long_lens(state)]
    for size in (*early_sizes, _TRIAL_VIEWS if count > 2 * _TRIAL_VIEWS else count):
        state = register_views(state, tracks, pairs, size)
        candidates = [_refined(state, tracks)]
        if state.inliers.any() and _has_long_lens(state):
            candidates.append(_refined(_necker_reversal(state, tracks), tracks))
        score, state = _best(candidates)
    return Candidate(score, state)


def _refined(state: SfmState, tracks: Tracks) -> Candidate:
    return Candidate(refine(state, tracks, 15, effort=2), state)


def _has_long_lens(state: SfmState) -> bool:
    camera = state.cameras()[state.registered.argmax()]
    return camera.focal > _LONG_FOCAL * max(camera.size)


def _necker_reversal(state: SfmState, tracks: Tracks) -> SfmState:
    """With each view's depths reflected about that of the median point."""
    twin, flip = state.copy(), np.diag([1, 1, -1])
    median = np.median(state.points[tracks.track[state.inliers]], axis=0)
    rotations = state.poses[:, :3, :3]
    twin.poses[:, :3, :3] = flip @ rotations @ flip
    twin.poses[:, :3, 3] += rotations @ median - flip @ rotations @ median
    twin.points = state.points @ flip
    return twin


def _with_lens_per_view(state: SfmState) -> SfmState:
    """With no intrinsics shared, as for photos from several cameras that do not say so."""
    twin, prior, lens = state.copy(), state.prior, state.prior.lens_of_view
    twin.offsets = state.offsets[lens]
    twin.prior = replace(prior, lens_of_view=np.arange(len(lens)), sigma=prior.sigma[lens])
    return twin


def _initial_pairs(
    state: SfmState, tracks: Tracks, pairs: Sequence[ImagePair], pool: ThreadPool
) -> list[ImagePair]:
    """Pairs with many matches at wide angles. Disjoint ones come first, as they fail apart."""

    def score(pair: ImagePair) -> float:
        angles = relative_pose(state, tracks, pair.a, pair.b).angles
        return float(np.minimum(angles / _WIDE_ANGLE, 1).sum())

    stronger_half = sorted(pairs, key=lambda pair: -pair.matches)[: len(pairs) // 2 + 2]
    sample = stronger_half[:: len(pairs) // (2 * _RANKED_PAIRS) + 1]
    scores, chosen = np.array(pool.map_items(score, sample)), list[ImagePair]()
    ranked = [
        sample[i] for i in np.argsort(-scores, kind="stable") if scores[i] >= scores.max() / 5
    ]
    for shared_views in (0, 1):
        for pair in ranked:
            used = {view for other in chosen for view in (other.a, other.b)}
            if len(used & {pair.a, pair.b}) == shared_views:
                chosen.append(pair)
    return chosen[:_MAX_INITIAL_PAIRS]
