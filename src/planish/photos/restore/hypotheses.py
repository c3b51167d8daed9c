"""The blurs that may explain a photo, from the cheapest to find."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from math import ceil

import numpy as np

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur
from planish.photos.restore.deconvolution import CAMERA_GAMMA, from_light
from planish.photos.restore.edges import Pyramid, gradients
from planish.photos.restore.evidence import ASSUMED_GAMMA, FAVOURED_GAMMA, weigh
from planish.photos.restore.motion_estimator import has_run_away, is_still, refined, unblurred
from planish.photos.restore.psf import Psf
from planish.photos.restore.psf_estimator import PsfEstimator
from planish.photos.restore.sharpness import is_plainly_sharp

PATH_CONFIDENCE = 0.7  # what the deblurrer is told of a path, which has no probability of its own
_SECOND_START = 80  # the mean side of its first level
# The share of a photo's size at which a small shake is first sought. On coarser levels it does not
# show, and a repeated pattern passes for a large one.
_FINE_START = 0.25
_GUIDED = 0.52  # the share of a photo's size up to which a guide is used
# The longer side at which a shake that matters shows: a share of the photo's, and the least. The
# levels up to there take a fifth of the time.
_GLANCE, _LEAST_GLANCE = 0.37, 170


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
    """A straight streak, and then up to three paths, for [H, W, 3] bytes. None if they are sharp.

    A path is begun both for a camera's tone curve and for linear pixels. The alternation is
    chaotic, so the better kind is begun once more. The most promising one is finished first.
    """
    if is_plainly_sharp(photo) or (photo == photo[0, 0]).all():
        return
    pyramid, streak = Pyramid(photo), estimator.estimate(photo)
    if not streak[0].is_sharp:
        blur, features = weigh(pyramid, Blur.of_streak(streak[0], pyramid.size), *streak)
        yield Hypothesis(blur, streak[1], True, features)
    coarse = _glance(pyramid, unblurred(pyramid.size, CAMERA_GAMMA))
    if streak[0].is_sharp and is_still(coarse):
        return
    promise = cache(partial(_promise, pyramid))
    linear = _glance(pyramid, unblurred(pyramid.size, 1))
    better, worse = sorted([coarse, linear], key=promise, reverse=True)
    again = _glance(pyramid, unblurred(pyramid.size, better.gamma, _SECOND_START))
    for blur in filter(promise, [max(better, again, key=promise), worse]):
        if not is_still(blur := refined(pyramid, blur)):
            yield _of_path(pyramid, blur, streak)
    if hypothesis := fine_hypothesis(pyramid, streak):
        yield hypothesis


def fine_hypothesis(pyramid: Pyramid, streak: tuple[Psf, float]) -> Hypothesis | None:
    """A small shake, if there is one. `streak` is the PSF estimator's answer."""
    side = max(_FINE_START * np.prod(pyramid.size) ** 0.5, _SECOND_START)
    blur = _glance(pyramid, unblurred(pyramid.size, CAMERA_GAMMA, side))
    if is_still(blur) or has_run_away(blur):
        return None
    return _of_path(pyramid, refined(pyramid, blur), streak)


def guided_hypothesis(
    estimator: PsfEstimator, photo: Array, guide: Array, known: Array
) -> Hypothesis:
    """A path that starts from a sharp picture of the same view, which holds where `known` does."""
    pyramid = Pyramid(photo)
    start = unblurred(pyramid.size, CAMERA_GAMMA)
    blur = refined(pyramid, start, _GUIDED * max(pyramid.size), (Pyramid(guide), known))
    return _of_path(pyramid, refined(pyramid, blur), estimator.estimate(photo))


def _glance(pyramid: Pyramid, start: Blur) -> Blur:
    return refined(pyramid, start, max(_GLANCE * max(pyramid.size), _LEAST_GLANCE))


def _promise(pyramid: Pyramid, blur: Blur) -> float:
    """A right path is thin, and undoing it makes the edges steep. It is 0 if there is no hope."""
    if has_run_away(blur):
        return 0
    level = pyramid.level(blur.gamma, max(blur.size) / max(pyramid.size))
    weight = pyramid.level(1, max(blur.size) / max(pyramid.size)).weight
    rim = ceil(0.06 * max(level.size))
    before, after = (
        (gradients(from_light(light, blur.gamma)) * weight)[:, rim:-rim, rim:-rim].square().sum()
        for light in (level.light, level.deconvolved(blur))
    )
    return float(after / (before + 1e-9)) ** 2 / (blur.equivalent().softness + 0.3)


def _of_path(pyramid: Pyramid, blur: Blur, streak: tuple[Psf, float]) -> Hypothesis:
    blur, features = weigh(pyramid, blur.resized(pyramid.size), *streak)
    return Hypothesis(blur, PATH_CONFIDENCE, False, features)
