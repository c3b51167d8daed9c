"""Restored photos: from GARD's RGB decoder at the working size, and from there in full."""

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.photos.input.photo import Photo, resized
from planish.photos.model import PhotoModel
from planish.photos.networks.decoder import upsample_hints
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.pixels import WORKING_SIDE
from planish.photos.predeblur import Predeblurred, predeblur
from planish.photos.restore.deblurrer import decoder_input
from planish.photos.restore.deconvolution import Psf

_MAX_SIDE = 2048  # the longer side at which blur is undone
_MAX_STREAK, _MAX_SOFTNESS = 40, 1.0  # pixels of blur beyond which a larger size shows nothing more
_MIN_ENLARGEMENT = 1.2  # that is worth a second pass
_CROP_SIDE = 3 * WORKING_SIDE // 2  # of the middle of a larger photo, where its PSF is estimated
_CONFIDENT = 0.8
_BACKDROP = 128  # the grey that shows through a transparent photo


def over_backdrop(pixels: Array, opacity: Array | None) -> Array:
    """Colour that is hidden must not show, nor be smeared into what does."""
    return (
        pixels if opacity is None else np.where(opacity[..., None] > 0, pixels, np.uint8(_BACKDROP))
    )


@torch.inference_mode()
def decode(model: PhotoModel, photo: Array, first: Predeblurred, hints: Tensor | None) -> Array:
    """[H, W, 3] bytes restored. A sharp photo stays as it is. Without `hints`, `first` stands."""
    if first.psf.is_sharp or hints is None:
        return first.image
    inputs = decoder_input(as_tensor(photo), as_tensor(first.image), first.psf)
    return as_image(model.decoder(inputs[None], upsample_hints(hints, photo.shape[:2]))[0])


def restore_full_size(
    model: PhotoModel, photo: Photo, preview: Array, first: Predeblurred, hints: Tensor | None
) -> Array:
    """[H, W, 3] bytes, or 4 with the opacity. `preview` is decoded at the working size."""
    pixels, opacity = photo.pixels()
    image = _restore_pixels(model, over_backdrop(pixels, opacity), preview, first, hints)
    return image if opacity is None else np.dstack([image, opacity])


@torch.inference_mode()
def _restore_pixels(
    model: PhotoModel, photo: Array, restored: Array, first: Predeblurred, hints: Tensor | None
) -> Array:
    """Undo the blur at the size that suits it, and add the upsampled change to the full photo."""
    height, width = photo.shape[:2]
    useful = 1 / max(first.psf.length / _MAX_STREAK, first.psf.softness / _MAX_SOFTNESS, 1e-3)
    factor = min(useful, min(max(width, height), _MAX_SIDE) / max(restored.shape))
    if factor > _MIN_ENLARGEMENT:
        size = (round(restored.shape[1] * factor), round(restored.shape[0] * factor))
        larger = resized(photo, size)
        first = predeblur(model, larger, _psf_at_larger_size(model, larger, first, factor))
        restored = decode(model, larger, first, hints)
    if first.psf.is_sharp:
        return photo
    change = restored.astype(np.int16) - resized(photo, (restored.shape[1], restored.shape[0]))
    return np.clip(photo + resized(change, (width, height)), 0, 255).astype(np.uint8)


def _psf_at_larger_size(
    model: PhotoModel, photo: Array, first: Predeblurred, factor: float
) -> tuple[Psf, float]:
    """The PSF and its confidence, estimated again where a short streak shows better.

    `photo` is `factor` times as large as `first`, whose PSF stands if the two disagree.
    """
    y, x = (max(side - _CROP_SIDE, 0) // 2 for side in photo.shape[:2])
    psf, confidence = model.psf_estimator.estimate(
        photo[y : len(photo) - y, x : photo.shape[1] - x]
    )
    if first.psf.is_sharp:  # the middle may be out of focus on purpose, so only a streak counts
        has_streak = confidence > _CONFIDENT and not Psf(psf.x, psf.y).is_sharp
        return (psf if has_streak else Psf()), confidence
    expected = first.psf.scaled(factor)
    error = min(np.hypot(psf.x - sign * expected.x, psf.y - sign * expected.y) for sign in (1, -1))
    agrees = error < 0.25 * expected.length + 2 and confidence > _CONFIDENT and not psf.is_sharp
    return (psf, confidence) if agrees else (expected, first.confidence)
