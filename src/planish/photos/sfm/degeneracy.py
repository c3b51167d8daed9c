"""Tests for motions that hold no depth: none at all, and pure rotation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.photos.camera import Camera, kabsch, rigid
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.input.intrinsics import IntrinsicsPrior
from planish.photos.sfm.bundle import bundle_adjust
from planish.photos.sfm.state import SfmState

_STATIC_DISPARITY = 0.5  # pixels, within which nine matches in ten lie between copies of a photo
_ROTATION_ERROR_RATIO = 1.35  # by which pure rotation may fit worse than the full model
_ROTATION_OBSERVATIONS = 6000  # roughly how many it is fitted to
_ERROR_QUANTILE, _ERROR_FLOOR = 0.8, 0.1  # a model's error is this quantile plus this many pixels


def is_static(tracks: Tracks) -> bool:
    """Whether nearly every observation lies at the same pixel as its track's first."""
    first = tracks.starts[tracks.track]
    disparities = lengths(tracks.pixels - tracks.pixels[first])[first != np.arange(len(first))]
    return bool(np.quantile(disparities, 0.9) < _STATIC_DISPARITY)


def is_pure_rotation(
    tracks: Tracks, pairs: Sequence[ImagePair], prior: IntrinsicsPrior, state: SfmState | None
) -> bool:
    """Whether a panorama reprojects about as well as `state`, or without one to about a pixel."""
    panorama = _fit_panorama(tracks, pairs, prior, state)

    def error(model: SfmState) -> float:
        sparse = replace(model, inliers=panorama.inliers).sparse_model(tracks)
        errors = sparse.errors(dict(enumerate(model.cameras())))
        return float(np.quantile(errors, _ERROR_QUANTILE)) + _ERROR_FLOOR if len(errors) else np.inf

    return error(panorama) / (error(state) if state else 1) < _ROTATION_ERROR_RATIO


def _fit_panorama(
    tracks: Tracks, pairs: Sequence[ImagePair], prior: IntrinsicsPrior, state: SfmState | None
) -> SfmState:
    """A model with all cameras at the origin, fitted to the views and inliers of `state`."""
    panorama = SfmState.empty(prior, tracks)
    if state:
        pairs = [p for p in pairs if state.registered[p.a] and state.registered[p.b]] or pairs

    # Chain relative rotations along a maximum spanning tree.
    pairs, registered = sorted(pairs, key=lambda pair: -pair.matches), panorama.registered
    registered[pairs[0].a] = True
    while pair := next((p for p in pairs if registered[p.a] != registered[p.b]), None):
        old, new = (pair.a, pair.b) if registered[pair.a] else (pair.b, pair.a)
        rows_old, rows_new = tracks.correspondences(old, new)
        rotation = kabsch(
            _bearings(prior.cameras[old], tracks.pixels[rows_old]),
            _bearings(prior.cameras[new], tracks.pixels[rows_new]),
        )
        panorama.poses[new] = rigid(rotation, np.zeros(3)) @ panorama.poses[old]
        registered[new] = True

    # Put a sample of the tracks on the unit sphere, and adjust.
    usable = registered[tracks.view] & (state.inliers if state else True)
    stride = len(tracks.view) // _ROTATION_OBSERVATIONS + 1
    panorama.inliers = usable & np.isin(tracks.track, np.unique(tracks.track[usable])[::stride])
    for view, camera in enumerate(panorama.cameras()):
        own = panorama.inliers & (tracks.view == view)
        panorama.points[tracks.track[own]] = _bearings(camera, tracks.pixels[own]) @ camera.rotation
    bundle_adjust(panorama, tracks, 25, refine_translation=False)
    return panorama


def _bearings(camera: Camera, pixels: Array) -> Array:
    """[n, 3] unit rays in the camera's frame."""
    return unit(camera.rays(pixels))
