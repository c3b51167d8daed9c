"""What happens to a photo before the encoder, in training and in inference alike."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.photos.model import PhotoModel
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.restore.blur import Blur
from planish.photos.restore.deblurrer import deblurrer_input, is_plain_streak, restored_texture
from planish.photos.restore.hypotheses import Hypothesis, hypotheses
from planish.photos.restore.judge import Verdict
from planish.photos.restore.psf import NO_BLUR, Psf

_WELL_RESTORED = 2.5  # decibels of expected gain, from which a path needs no second try
_GOOD_ENOUGH = 0.12  # the shortfall, as a share of the gain, below which a streak ends the search
_LEAST_GAIN, _RISK_PRICE = 0.5, 3  # decibels that must be expected: always, and times the risk
_PLAIN_BONUS = 0.7  # decibels by which a plain streak is preferred to a path that adds less
_DOUBTED_GAMMA = 0.8  # the share of its gain that counts if the photo contradicts its tone curve
# The more gain is expected, the truer the path, and the more of the lost texture is given back.
# Under a camera's tone curve it is always the least, since compression noise would ring.
_TEXTURE_GAINS, _TEXTURE_SHARES = (2, 4.5), (0.25, 1)
_RISKS = (0.2, 0.6)  # between these, the result fades back into the photo
_LEAST_PATH = 1.7  # pixels of spread. A path that is fitted to a soft lens has up to 1.4


@dataclass(frozen=True)
class Estimate:
    """A photo's blur, and what to do about it."""

    blur: Blur
    confidence: float = 1
    is_streak: bool = True
    share: float = 0  # of the change that is made, from 0 to 1
    gain: float = 0  # the PSNR in decibels that the judge expects

    @property
    def psf(self) -> Psf:
        """The equivalent streak and Gaussian."""
        return self.blur.equivalent()

    def psf_in(self, size: tuple[int, int]) -> Psf:
        """The same in the photo at that size, and none if the estimate is not trusted."""
        trusted = self.share or self.is_sharp
        return self.psf.scaled(max(size) / max(self.blur.size)) if trusted else Psf()

    @property
    def is_sharp(self) -> bool:
        return self.psf.is_sharp if self.is_streak else self.psf.spread < _LEAST_PATH

    @property
    def outcome(self) -> str:
        if not self.share:
            return NO_BLUR if self.is_sharp else "left: no safe estimate"
        kind = "soft focus" if Psf(self.psf.x, self.psf.y).is_sharp else "streak"
        return f"{kind if self.is_streak else 'shake'} {'undone' if self.share == 1 else 'reduced'}"


@dataclass
class Predeblurred:
    estimate: Estimate
    image: Array  # [H, W, 3] bytes: the deblurrer's, or the photo itself if that is left


@torch.inference_mode()
def estimate_blur(model: PhotoModel, photo: Array) -> Estimate:
    """The best hypothesis for [H, W, 3] bytes. Without a judge, it is a straight streak."""
    size = photo.shape[1], photo.shape[0]
    if not model.judge:
        psf, confidence = model.psf_estimator.estimate(photo)
        return Estimate(Blur.of_streak(psf, size), confidence, share=float(not psf.is_sharp))
    estimates = []
    for hypothesis in hypotheses(model.psf_estimator, photo):
        verdict = model.judge.verdict(hypothesis.features)
        estimates.append(judged(hypothesis, verdict))
        best = best_of(estimates)
        if hypothesis.is_streak:
            is_last = verdict.shortfall < _GOOD_ENOUGH * best.gain
        elif sum(not each.is_streak for each in estimates) == 1:
            is_last = estimates[-1].gain > _WELL_RESTORED and not hypothesis.doubts_its_gamma
        else:
            is_last = True
        if best.share == 1 and is_last:
            break
    return best_of(estimates) if estimates else Estimate(Blur(size))


def judged(hypothesis: Hypothesis, verdict: Verdict) -> Estimate:
    is_plain = is_plain_streak(hypothesis.blur, hypothesis.is_streak)
    if is_plain and verdict.gain > _LEAST_GAIN and verdict.shortfall < _PLAIN_BONUS:
        verdict = replace(verdict, gain=verdict.gain + _PLAIN_BONUS)
    gain = verdict.gain * (_DOUBTED_GAMMA if hypothesis.doubts_its_gamma else 1)
    estimate = Estimate(hypothesis.blur, hypothesis.confidence, hypothesis.is_streak, gain=gain)
    # A streak is wrong if a path would give twice as much, and a path if its fit has run away.
    is_wrong = verdict.shortfall > verdict.gain if hypothesis.is_streak else verdict.is_wild
    is_worthless = verdict.gain < max(_LEAST_GAIN, _RISK_PRICE * verdict.risk)
    if is_wrong or is_worthless or estimate.is_sharp:
        return estimate
    return replace(estimate, share=float(np.interp(verdict.risk, _RISKS, (1, 0))))


def best_of(estimates: list[Estimate]) -> Estimate:
    return max(estimates, key=lambda estimate: (estimate.share * estimate.gain, estimate.gain))


@torch.inference_mode()
def deblurred(model: PhotoModel, image: Tensor, estimate: Estimate) -> Tensor:
    """[3, H, W] from the same, at the size of the estimate's blur."""
    inputs = deblurrer_input(image, estimate.blur, estimate.confidence)
    result = model.deblurrer(inputs[None], is_plain_streak(estimate.blur, estimate.is_streak))[0]
    if not estimate.is_streak:  # a straight streak is too rough a model to hold the result to
        gain = estimate.gain if estimate.blur.gamma == 1 else 0
        share = float(np.interp(gain, _TEXTURE_GAINS, _TEXTURE_SHARES))
        result = result + share * restored_texture(image, result, estimate.blur)
    return image.lerp(grey_if(image, result), estimate.share)


def grey_if(image: Tensor, result: Tensor) -> Tensor:
    """`result`, without the tint that a network gives it if `image` is grey."""
    return result.mean(0).expand_as(result) if (image == image[0]).all() else result


def predeblur(model: PhotoModel, photo: Array) -> Predeblurred:
    """Estimate the blur of [H, W, 3] bytes, and undo it unless they are better left."""
    estimate = estimate_blur(model, photo)
    image = as_image(deblurred(model, as_tensor(photo), estimate)) if estimate.share else photo
    return Predeblurred(estimate, image)
