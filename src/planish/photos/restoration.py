"""Restored photos: at the working size, and from there in full."""

from dataclasses import dataclass, field, replace
from threading import Semaphore

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.photos.input.photo import Photo, resized
from planish.photos.model import PhotoModel
from planish.photos.networks.decoder import upsample_hints
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.pixels import MOST_PARALLEL
from planish.photos.predeblur import Estimate, Predeblurred, deblurred, grey_if, judged
from planish.photos.restore.blur import Blur
from planish.photos.restore.deblurrer import decoder_input
from planish.photos.restore.edges import Pyramid
from planish.photos.restore.hypotheses import fine_hypothesis
from planish.photos.restore.motion_estimator import refined
from planish.photos.restore.psf import Psf
from planish.photos.restore.psf_estimator import middle
from planish.photos.restore.sharpness import is_plainly_sharp

_MAX_SIDE = 2048  # the longer side at which blur is undone
_MAX_STREAK, _MAX_SOFTNESS = 40, 1.0  # pixels of blur beyond which a larger size shows nothing more
_MAX_REACH = 40  # the same for a path
_MIN_ENLARGEMENT = 1.2  # that is worth a second pass, unless it gives the photo's own size
_LARGE_PHOTOS = Semaphore(MOST_PARALLEL)
_CONFIDENT = 0.8
_BACKDROP = 128  # the grey that shows through a transparent photo


def over_backdrop(pixels: Array, opacity: Array | None) -> Array:
    """Colour that is hidden must not show, nor be smeared into what does."""
    if opacity is None:
        return pixels
    return np.where(opacity[..., None] > 0, pixels, _BACKDROP * (np.iinfo(pixels.dtype).max // 255))


@dataclass(eq=False)
class Restoration:
    """How one photo is restored. A call gives [H, W, 3] bytes in full, or 4 with the opacity."""

    model: PhotoModel
    photo: Photo
    estimate: Estimate  # at the working size
    hints: Tensor | None  # for the decoder
    preview: Array  # the result at the working size
    final: Estimate = field(init=False)  # at the size at which the blur is undone

    def __post_init__(self) -> None:
        self.final = at_best_size(self.model, self.photo, self.estimate)

    def __call__(self) -> Array:
        return restored(self.model, self.photo, self.final, self.hints, self.preview)

    @property
    def psf(self) -> Psf:
        """In the photo's own pixels."""
        return self.final.psf_in(self.photo.size)

    def working_pixels(self) -> Array:
        return over_backdrop(*self.photo.pixels(self.estimate.blur.size))

    def revise(self, estimate: Estimate) -> None:
        pixels = self.working_pixels()
        first = Predeblurred(estimate, as_image(deblurred(self.model, as_tensor(pixels), estimate)))
        self.estimate, self.preview = estimate, decode(self.model, pixels, first, self.hints)
        self.final = at_best_size(self.model, self.photo, estimate)


@torch.inference_mode()
def decode(model: PhotoModel, photo: Array, first: Predeblurred, hints: Tensor | None) -> Array:
    """[H, W, 3] bytes from GARD's RGB decoder. A photo that is left stays as it is."""
    return as_image(
        _decoded(model, as_tensor(photo), as_tensor(first.image), first.estimate, hints)
    )


def _decoded(
    model: PhotoModel, image: Tensor, first: Tensor, estimate: Estimate, hints: Tensor | None
) -> Tensor:
    """Without `hints`, the deblurrer's result stands. So it does if the blur is in doubt."""
    if hints is None or estimate.share < 1:
        return first
    inputs = decoder_input(image, first, estimate.blur)
    return grey_if(image, model.decoder(inputs[None], upsample_hints(hints, image.shape[1:]))[0])


@torch.inference_mode()
def at_best_size(model: PhotoModel, photo: Photo, first: Estimate) -> Estimate:
    """The estimate at the size that suits the blur, from the one at the working size."""
    psf, side = first.psf, max(first.blur.size)
    if not first.share and not first.is_sharp:
        return first
    needs = [psf.length / _MAX_STREAK, psf.softness / _MAX_SOFTNESS]
    needs = needs if first.is_streak else [first.blur.reach.max() / _MAX_REACH]
    wanted = min(side / max(*needs, 1e-3), _MAX_SIDE) if first.share else _MAX_SIDE
    if max(photo.size) < _MIN_ENLARGEMENT * max(wanted, side):
        size = photo.size
    elif wanted > _MIN_ENLARGEMENT * side:
        size = photo.fitted(round(wanted))
    else:
        return first
    if max(size) < _MIN_ENLARGEMENT * side:
        return replace(first, blur=first.blur.resized(size))
    with _LARGE_PHOTOS:
        return _again(model, over_backdrop(*photo.pixels(size)), first)


def _again(model: PhotoModel, larger: Array, first: Estimate) -> Estimate:
    if not first.share:  # a shake may be too small to show at the working size
        if not model.judge or is_plainly_sharp(larger):
            return first
        streak = model.psf_estimator.estimate(middle(larger))
        if not (hypothesis := fine_hypothesis(Pyramid(larger), streak)):
            return first
        fine = judged(hypothesis, model.judge.verdict(hypothesis.features))
        return fine if fine.share else first
    if first.is_streak:
        return _streak_again(model, larger, first)
    pyramid = Pyramid(larger)
    return replace(first, blur=refined(pyramid, first.blur).resized(pyramid.size))


def _streak_again(model: PhotoModel, larger: Array, first: Estimate) -> Estimate:
    """A short streak shows better in a larger photo. `first` stands if the two disagree."""
    height, width = larger.shape[:2]
    psf, confidence = model.psf_estimator.estimate(middle(larger))
    expected = first.psf_in((width, height))
    if (
        psf.distance(expected) > 0.25 * expected.length + 2
        or confidence < _CONFIDENT
        or psf.is_sharp
    ):
        psf, confidence = expected, first.confidence
    blur = replace(Blur.of_streak(psf, (width, height)), gamma=first.blur.gamma)
    return replace(first, blur=blur, confidence=confidence)


@torch.inference_mode()
def restored(
    model: PhotoModel,
    photo: Photo,
    estimate: Estimate,
    hints: Tensor | None = None,
    preview: Array | None = None,
    deep: bool = False,
) -> Array:
    """The photo in full: [H, W, 3] bytes, or 4 with the opacity. If `deep`, 16 bits are kept.

    The blur is undone at the estimate's size, and the change is enlarged and added to the photo.
    `preview` is the result at the working size, if that is at hand.
    """
    pixels, opacity = photo.pixels(deep=deep)
    pixels = over_backdrop(pixels, opacity)
    if estimate.share:
        small = as_tensor(resized(pixels, estimate.blur.size))
        if preview is not None and preview.shape[1::-1] == estimate.blur.size:
            sharp = as_tensor(preview)
        else:
            sharp = _decoded(model, small, deblurred(model, small, estimate), estimate, hints)
        white = np.iinfo(pixels.dtype).max
        change = resized(
            (white * (sharp - small)).permute(1, 2, 0).contiguous().numpy(), photo.size
        )
        change += pixels
        pixels = np.rint(change, out=change).clip(0, white, change).astype(pixels.dtype)
    return pixels if opacity is None else np.dstack([pixels, opacity])
