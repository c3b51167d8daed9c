"""Incremental mapping with model selection: whether to trust EXIF, and which lens model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from planish.core.threads import ThreadPool
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import (
    FOCAL_MISMATCH,
    LOG_FOCAL,
    UNKNOWN_FOCAL_SIGMA,
    IntrinsicsPrior,
)
from planish.photos.projection import FX
from planish.photos.sfm.initialisation import PER_VIEW_LENS_PENALTY, Candidate, multi_start
from planish.photos.sfm.lenses import with_best_lens
from planish.photos.sfm.registration import refine, register_views
from planish.photos.sfm.state import SfmState

_TRIAL_OBSERVATIONS = 1000  # in each view, while starts are compared
_LENS_OBSERVATIONS = 3000  # and while lenses are
_OVERRULING_GAIN = 1.01  # in score, from which EXIF's focal length gives way to a mismatched one


def incremental_mapping(
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    prior: IntrinsicsPrior,
    pool: ThreadPool,
    without_exif: IntrinsicsPrior | None,
) -> tuple[SfmState | None, IntrinsicsPrior]:
    """The model's cameras, if there is one, and the prior that it started from.

    Adjustment does not undo a wrong focal length, which EXIF often has after resizing or cropping.
    So a model `without_exif` competes, and wins if the photos clearly favour its focal length.
    """
    subsample = tracks.only(tracks.verified_in(pairs)).subsampled(_TRIAL_OBSERVATIONS)
    score, state = multi_start(subsample, pairs, prior, pool)
    if score:
        score, state = complete(state, tracks, pairs, prior)
    if without_exif:
        rival_score, rival = multi_start(subsample, pairs, without_exif, pool)
        if rival_score and (not score or _contradicts(rival, prior)):
            rival_score, rival = complete(rival, tracks, pairs, without_exif)
            # If even the model that started from EXIF has left it, a tie is enough.
            needed = 1 / _OVERRULING_GAIN if _contradicts(state, prior) else _OVERRULING_GAIN
            if rival_score > needed * score and _contradicts(rival, prior):
                return rival, without_exif
    return state if score else None, prior


def complete(
    start: SfmState, tracks: Tracks, pairs: Sequence[ImagePair], prior: IntrinsicsPrior
) -> Candidate:
    """From the cameras of `start`, the model of all views, with the lens that suits it best.

    Only then are the unverified matches taken in, which a lens's rim is full of. A lens for each
    view can stand in for distortion, so those of `prior` then get another try.
    """
    state, tracks = start, tracks.subsampled(_LENS_OBSERVATIONS)
    if not start.registered.all():
        verified = tracks.only(tracks.verified_in(pairs))
        state = register_views(start.on(verified), verified, pairs, len(start.poses))
    best = _with_lens(state.on(tracks), tracks)
    if len(state.offsets) > len(prior.sigma) and best.state.has_distortion:
        offsets = np.zeros_like(prior.sigma)
        for lens in np.unique(prior.lens_of_view[state.registered]):
            views = state.registered & (prior.lens_of_view == lens)
            offsets[lens] = np.median(state.offsets[views], 0)
        shared = _with_lens(replace(state.on(tracks), prior=prior, offsets=offsets), tracks)
        if shared.score * PER_VIEW_LENS_PENALTY > best.score:
            return shared
    return best


def _with_lens(state: SfmState, tracks: Tracks) -> Candidate:
    return with_best_lens(Candidate(refine(state, tracks, 25, effort=3), state), tracks)


def _contradicts(state: SfmState, prior: IntrinsicsPrior) -> bool:
    """Whether a registered view's focal length is far from one that `prior` claims to know."""
    claimed = state.registered & (prior.sigma[prior.lens_of_view, LOG_FOCAL] < UNKNOWN_FOCAL_SIGMA)
    ratios = state.lenses()[:, FX] / [camera.focal for camera in prior.cameras]
    return bool((np.abs(np.log(ratios[claimed])) > np.log(FOCAL_MISMATCH)).any())
