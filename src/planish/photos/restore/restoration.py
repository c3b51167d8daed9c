"""Restored photos, at the working size and in full."""

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.photos.input.photo import resized
from planish.photos.model import PhotoModel
from planish.photos.networks.decoder import stretched
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.perception import WORKING_SIDE, Guess, is_sharp
from planish.photos.restore.deblurrer import review
from planish.photos.restore.deconvolution import Blur

_LARGEST = 2048  # the longer side at which blur is undone
_STREAK, _SOFTNESS = 40, 1.0  # pixels of blur beyond which a larger size shows nothing more
_SURE = 0.8


@torch.inference_mode()
def decoded(model: PhotoModel, photo: Array, guess: Guess, hints: Tensor | None) -> Array:
    """A sharp photo stays exactly as it is. Without a decoder, the first guess stands."""
    if is_sharp(guess.blur) or hints is None:
        return guess.image
    clues = review(as_tensor(photo), as_tensor(guess.image), guess.blur)
    return as_image(model.decoder(clues[None], stretched(hints, photo.shape[:2]))[0])


@torch.inference_mode()
def in_full(
    model: PhotoModel, photo: Array, small: Array, guess: Guess, hints: Tensor | None
) -> Array:
    """`photo` restored, given how it was restored at the working size.

    The blur is undone at the size that suits it, and the change is added to the full photo.
    """
    height, width = photo.shape[:2]
    room = 1 / max(guess.blur.length / _STREAK, guess.blur.softness / _SOFTNESS, 1e-3)
    factor = min(room, min(max(width, height), _LARGEST) / max(small.shape))
    if factor > 1.2:
        size = (round(small.shape[1] * factor), round(small.shape[0] * factor))
        larger = resized(photo, size)
        blur, trust = _remeasured(model, larger, guess.blur.scaled(factor), guess)
        if is_sharp(blur):
            return photo
        first = model.deblurrer.first_guess(larger, blur, trust)
        small = decoded(model, larger, Guess(blur, trust, first), hints)
    elif is_sharp(guess.blur):
        return photo
    change = small.astype(np.int16) - resized(photo, (small.shape[1], small.shape[0]))
    return np.clip(photo + resized(change, (width, height)), 0, 255).astype(np.uint8)


def _remeasured(model: PhotoModel, photo: Array, known: Blur, guess: Guess) -> tuple[Blur, float]:
    """The streak again, in the middle of a larger photo, where a short one shows better."""
    y, x = (max(side - 3 * WORKING_SIDE // 2, 0) // 2 for side in photo.shape[:2])
    blur, trust = model.gauge.measure(photo[y : len(photo) - y, x : photo.shape[1] - x])
    if is_sharp(guess.blur):  # the middle may be out of focus on purpose, so only a streak counts
        return (blur if trust > _SURE and not is_sharp(Blur(blur.x, blur.y)) else Blur()), trust
    gap = min(np.hypot(blur.x - sign * known.x, blur.y - sign * known.y) for sign in (1, -1))
    agrees = gap < 0.25 * known.length + 2 and trust > _SURE and not is_sharp(blur)
    return (blur, trust) if agrees else (known, guess.trust)
