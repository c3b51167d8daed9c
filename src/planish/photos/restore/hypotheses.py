"""The blurs that may explain a photo, from the cheapest to find."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur, Psf
from planish.photos.restore.deconvolution import CAMERA_GAMMA
from planish.photos.restore.evidence import ASSUMED_GAMMA, FAVOURED_GAMMA, weigh
from planish.photos.restore.motion_estimator import COARSEST_SIDE, is_still, refined, unblurred
from planish.photos.restore.psf_estimator import PsfEstimator
from planish.photos.restore.sharpness import is_plainly_sharp

PATH_CONFIDENCE = 0.7  # what the deblurrer is told of a path, which has no probability of its own
# The gammas and the coarsest sides to start from. The alternation is chaotic, so a second start
# often succeeds where the first did not.
_STARTS = [(gamma, side) for side in (COARSEST_SIDE, 80) for gamma in (CAMERA_GAMMA, 1.0)]
_SMALL = 0.015  # the share of the longer side that a small shake reaches
_FINE_START = 0.25  # the share of a photo's size at which a small shake is first sought
_GUIDED = 0.52  # the share of a photo's size up to which a guide is used
_GLANCE = 0.37  # the share of a photo's size at which a shake that matters shows


@dataclass
class Hypothesis:
    blur: Blur
    confidence: float
    is_streak: bool
    features: Array  # for the judge

    @property
    def doubts_its_gamma(self) -> bool:
        """Whether it assumed a camera's tone curve, and the photo looks linear."""
        return bool(self.features[ASSUMED_GAMMA] > self.features[FAVOURED_GAMMA] == 1)


def hypotheses(estimator: PsfEstimator, photo: Array) -> Iterator[Hypothesis]:
    """A straight streak, and then paths from several starts, for [H, W, 3] bytes. None if sharp."""
    if is_plainly_sharp(photo) or (photo == photo[0, 0]).all():
        return
    size, streak = _size(photo), estimator.estimate(photo)
    if not streak[0].is_sharp:
        blur, features = weigh(photo, Blur.of_streak(streak[0], size), *streak)
        yield Hypothesis(blur, streak[1], True, features)
    for number, (gamma, start) in enumerate(_STARTS):
        coarse = refined(photo, unblurred(size, gamma, start), _GLANCE * max(size))
        if streak[0].is_sharp and is_still(coarse):
            return
        if not is_still(blur := refined(photo, coarse)):
            yield _of_path(photo, blur, streak)
        is_small = coarse.reach.max() < _SMALL * max(coarse.size)
        # On the coarsest levels a small shake does not show, and a repeated pattern passes for one.
        is_finer = _FINE_START * np.prod(size) ** 0.5 > 1.5 * start
        if is_finer and not (number or is_small) and (hypothesis := fine_hypothesis(photo, streak)):
            yield hypothesis


def fine_hypothesis(photo: Array, streak: tuple[Psf, float]) -> Hypothesis | None:
    """A small shake, if there is one. `streak` is the PSF estimator's answer."""
    start = unblurred(_size(photo), CAMERA_GAMMA, _FINE_START * np.prod(_size(photo)) ** 0.5)
    blur = refined(photo, start, _GLANCE * max(_size(photo)))
    return None if is_still(blur) else _of_path(photo, refined(photo, blur), streak)


def guided_hypothesis(
    estimator: PsfEstimator, photo: Array, guide: Array, known: Array
) -> Hypothesis:
    """A path that starts from a sharp picture of the same view, which holds where `known` does."""
    size = _size(photo)
    blur = refined(photo, unblurred(size, CAMERA_GAMMA), _GUIDED * max(size), (guide, known))
    return _of_path(photo, refined(photo, blur), estimator.estimate(photo))


def _of_path(photo: Array, blur: Blur, streak: tuple[Psf, float]) -> Hypothesis:
    blur, features = weigh(photo, blur.resized(_size(photo)), *streak)
    return Hypothesis(blur, PATH_CONFIDENCE, False, features)


def _size(photo: Array) -> tuple[int, int]:
    return photo.shape[1], photo.shape[0]
