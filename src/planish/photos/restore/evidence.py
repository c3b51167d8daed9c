"""What speaks for and against a blur, measured on the photo alone."""

import math
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur
from planish.photos.restore.deconvolution import (
    CAMERA_GAMMA,
    Deconvolver,
    from_light,
    power,
    to_light,
)
from planish.photos.restore.edges import Pyramid, gradients
from planish.photos.restore.motion_fit import MotionFit
from planish.photos.restore.psf import Psf
from planish.photos.restore.tiles import estimation_tiles

FEATURES = 28
# Places among them: the log of the mean error of the result when blurred again, over the photo's
# mean slope; and the gammas that the blur was estimated for and that the photo favours.
RESIDUAL, ASSUMED_GAMMA, FAVOURED_GAMMA = 6, -2, -1
_LARGEST_AREA = 640 * 540  # pixels, beyond which a photo's size tells nothing more
# Tone curves, each with the factor that evens out how much noise it brings up in the shadows.
_GAMMAS = {1.0: 1.0, 1.5: 1.0, CAMERA_GAMMA: 0.98}
_LONGEST_TESTED = 0.08  # of the longer side
_REGULARISATION = 2e-3
_FIT_SIDE, _FIT_REACH = 320, 16  # pixels, up to which the fit is tried again


def weigh(pyramid: Pyramid, blur: Blur, streak: Psf, confidence: float) -> tuple[Blur, Array]:
    """`blur` with its likeliest gamma, and [28] features for the judge.

    `streak` and `confidence` are the PSF estimator's. The right gamma leaves the sparsest
    gradients. Ringing makes that test favour linear pixels, so it does not overrule a camera's
    gamma in `blur`.
    """
    grey = torch.from_numpy(cv2.cvtColor(pyramid.photo, cv2.COLOR_RGB2GRAY))[None] / 255
    deconvolver = Deconvolver(blur)
    # Under a long blur the test fails, and to take linear pixels for a camera's does the more harm.
    is_long = blur.gamma == 1 and blur.equivalent().length > _LONGEST_TESTED * max(blur.size)
    gammas = [1.0] if is_long else list(_GAMMAS)
    lights = torch.cat([to_light(grey, gamma) for gamma in gammas])
    (lights,) = deconvolver.deconvolved(lights, [_REGULARISATION])
    trials = {
        gamma: from_light(light, gamma)
        for gamma, light in zip(gammas, lights[:, None], strict=True)
    }
    gamma = min(trials, key=lambda each: _GAMMAS[each] * float(_slopes(trials[each]).sqrt().mean()))
    restored = trials[gamma]
    reblurred = from_light(deconvolver.blurred(to_light(restored, gamma)), gamma)
    features = [
        *_of_restoration(grey, restored, reblurred),
        *_of_spectrum(grey, blur),
        *_of_fit(pyramid, blur),
        *_of_shape(blur, streak),
        confidence,
        blur.gamma,
        gamma,
    ]
    return replace(blur, gamma=CAMERA_GAMMA if max(gamma, blur.gamma) > 1 else 1), np.nan_to_num(
        np.array(features, np.float32)
    )


def _slopes(image: Tensor) -> Tensor:
    return torch.hypot(*gradients(image))


def _log(value: Tensor | float) -> float:
    return float(np.log(float(value) + 1e-5))


def _of_restoration(grey: Tensor, restored: Tensor, reblurred: Tensor) -> list[float]:
    """A right PSF gives sparse gradients, does not ring in flat parts, and explains the photo."""
    before, after = _slopes(grey), _slopes(restored)
    means = [_log((after**p).mean()) - _log((before**p).mean()) for p in (0.5, 1, 2)]
    coarse_before, coarse_after = (
        _slopes(torch.from_numpy(cv2.pyrDown(cv2.pyrDown(x[0].numpy())))[None])
        for x in (grey, restored)
    )
    flat = coarse_before <= coarse_before.median()
    return [
        *means,
        _log(coarse_after[flat].mean()) - _log(coarse_before[flat].mean()),
        _log(coarse_after.sqrt().mean()) - _log(coarse_before.sqrt().mean()),
        _log((restored - restored.clamp(0, 1)).abs().mean() + 1e-4),
        _log((reblurred - grey).abs().mean()) - _log(before.mean()),
        _log((restored - grey).square().mean()) - _log(before.square().mean()),
        _log(before.mean()) - _log(coarse_before.mean()),
        _log(before.square().mean()) - _log(coarse_before.square().mean()),
        _log(coarse_before.mean()),
        _log((grey > 0.97).float().mean() + 1e-3),
    ]


def _of_spectrum(grey: Tensor, blur: Blur) -> list[float]:
    """How the cepstra of the photo and the PSF agree in each tile. A right OTF's zeros show."""
    tiles = estimation_tiles(blur.size, blur.reach)
    y, x = (torch.fft.fftfreq(side, 1 / side) for side in tiles.shape)
    radius = torch.hypot(x, y[:, None])
    lags = ((radius > 2.5) & (radius < 2 * blur.reach.max() + 4)).ravel().nonzero()[:, 0]

    def cepstra(batches: Iterable[Tensor], floor: float) -> Tensor:
        logs = (power(spectra).add_(floor).log_() for spectra in batches)
        return torch.cat(
            [irfft2(each, tiles.shape).flatten(-2)[..., lags].ravel() for each in logs]
        )

    seen = cepstra(tiles.spectra(tiles.ramped(grey)), 1e-5 * math.prod(tiles.shape))
    expected = cepstra(tiles.otfs(blur), 1e-2)
    product, energy = float((seen * expected).sum()), float(expected.square().sum()) + 1e-4
    return [
        5 * product / energy,
        float(np.arcsinh(product / (energy**0.5 * float(seen.std()) + 1e-9) / 10)),
    ]


def _of_fit(pyramid: Pyramid, blur: Blur) -> list[float]:
    """How well the salient edges explain the photo, and how far one more fit would move the PSF."""
    scale = min(_FIT_SIDE / max(blur.size), _FIT_REACH / (blur.reach.max() + 1e-9), 1)
    level = pyramid.level(blur.gamma, scale)
    small = blur.resized(level.size)
    fit = MotionFit(level.edges(small), small)
    old, new = fit.start.blur(small), fit.solve().blur(small)
    before, after = (each.otfs(0.5 * small.corners, (64, 64)) for each in (old, new))
    change = (after - before).abs().square().sum() / before.abs().square().sum()
    return [
        fit.gain,
        _log(change + 1e-3),
        _log(new.equivalent().length + 1) - _log(old.equivalent().length + 1),
    ]


def _of_shape(blur: Blur, streak: Psf) -> list[float]:
    psf = blur.equivalent()
    return [
        _log(psf.length + 2),
        _log(psf.softness + 0.3),
        _log(blur.variation.max() + 0.5),
        _log(blur.weights.max() * len(blur.weights)),
        _log(min(math.prod(blur.size), _LARGEST_AREA)),
        _log(streak.length + 2),
        streak.softness,
        _log((psf.distance(streak) + 0.5) / (psf.length + 2)),
    ]
