"""Incremental mapping with model selection: whether to trust EXIF, and whether to estimate k1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from planish.core.threads import ThreadPool
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import LOG_FOCAL, UNKNOWN_FOCAL_SIGMA, IntrinsicsPrior
from planish.photos.projection import FX
from planish.photos.sfm.initialisation import Candidate, multi_start
from planish.photos.sfm.registration import refine, register_views
from planish.photos.sfm.state import SfmState

_TRIAL_OBSERVATIONS = 1000  # in each view, while starts are compared
_DISTORTION_GAIN = 1.01  # in score, from which k1 is kept
# EXIF's focal length gives way to one that differs by this factor, if the score gains that much.
_FOCAL_MISMATCH, _OVERRULING_GAIN = 1.2, 1.01


def incremental_mapping(
    tracks: Tracks,
    pairs: Sequence[ImagePair],
    prior: IntrinsicsPrior,
    pool: ThreadPool,
    without_exif: IntrinsicsPrior | None,
) -> tuple[SfmState | None, IntrinsicsPrior]:
    """The model, if there is one, and the prior that it started from.

    Adjustment does not undo a wrong focal length, which EXIF often has after resizing or cropping.
    So a model `without_exif` competes, and wins if the photos clearly favour its focal length.
    """
    subsample = tracks.subsampled(_TRIAL_OBSERVATIONS)
    score, state = multi_start(subsample, pairs, prior, pool)
    if score:
        score, state = _complete(state, tracks, pairs)
    if without_exif:
        rival_score, rival = multi_start(subsample, pairs, without_exif, pool)
        if rival_score and (not score or _contradicts(rival, prior)):
            rival_score, rival = _complete(rival, tracks, pairs)
            # If even the model that started from EXIF has left it, a tie is enough.
            needed = 1 / _OVERRULING_GAIN if _contradicts(state, prior) else _OVERRULING_GAIN
            if rival_score > needed * score and _contradicts(rival, prior):
                return rival, without_exif
    return state if score else None, prior


def _complete(start: SfmState, tracks: Tracks, pairs: Sequence[ImagePair]) -> Candidate:
    """From the cameras of `start`, the model of all views and tracks, with k1 if that helps."""
    empty = SfmState.empty(start.prior, tracks)
    state = replace(empty, offsets=start.offsets, poses=start.poses, registered=start.registered)
    state = register_views(state, tracks, pairs, len(state.poses))
    score = refine(state, tracks, 25, effort=3)
    distorted = state.copy()
    distorted_score = refine(distorted, tracks, 15, effort=3, refine_k1=True)
    if distorted_score > _DISTORTION_GAIN * score:
        return Candidate(distorted_score, distorted)
    return Candidate(score, state)


def _contradicts(state: SfmState, prior: IntrinsicsPrior) -> bool:
    """Whether a registered view's focal length is far from one that `prior` claims to know."""
    claimed = state.registered & (prior.sigma[prior.lens_of_view, LOG_FOCAL] < UNKNOWN_FOCAL_SIGMA)
    ratios = state.camera_parameters()[:, FX] / [camera.focal for camera in prior.cameras]
    return bool((np.abs(np.log(ratios[claimed])) > np.log(_FOCAL_MISMATCH)).any())
