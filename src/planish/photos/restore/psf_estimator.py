"""Blind estimation of a linear motion PSF, from the cepstrum and the gradients' autocorrelation.

Under a streak d, the derivative along d is the scene minus its copy shifted by d. That leaves a
negative peak at the lag d in the cepstrum (Cannon, "Blind Deconvolution of Spatially Invariant
Image Blurs with Phase", 1976) and in the autocorrelation. A U-Net over the lags tells that peak
from those that the scene itself makes.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2
from torch.nn import functional

from planish.core.arrays import Array
from planish.photos.networks.unet import UNet
from planish.photos.restore.blur import frequencies, gaussian_otf
from planish.photos.restore.deconvolution import LUMA
from planish.photos.restore.psf import Psf

MAX_LAG = 160  # the longest streak, in pixels
_CONTEXT_ROWS = 8  # of lags with y < 0, which repeat others and give the network context
_AUTOCORRELATION_SIGMAS = (1.5, 4.5)  # of the smoothing, in pixels
_CEPSTRUM_BANDS = ((0, 60), (1.2, 250), (3.5, 1000))  # the same, each with a gain
_CHANNELS = 1 + 2 * len(_AUTOCORRELATION_SIGMAS) + len(_CEPSTRUM_BANDS)
_MIDDLE = 960  # pixels on a side
_FFT_MULTIPLE = 64  # of the padded sides, and their least padding


class PsfEstimator(nn.Module):
    def __init__(self, widths: Sequence[int] = (16, 32, 48)) -> None:
        super().__init__()
        self.network = UNet(_CHANNELS, 2, widths, gain=0.3)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From `cepstral_features`: log-probabilities of lags with y >= 0, and the softness."""
        streak, softness = self.network(features[None])[0, :, _CONTEXT_ROWS:]
        logits, zero = 4 * streak, streak.shape[1] // 2
        around_zero_lag = softness[:2, zero - 2 : zero + 2]
        return logits - logits.logsumexp((0, 1)), 1 + around_zero_lag.mean()

    def estimate(self, image: Array) -> tuple[Psf, float]:
        """The PSF of [H, W, 3] bytes of about 640 pixels, and the probability of its streak."""
        log_probabilities, softness = self(cepstral_features(image))
        half = log_probabilities.exp().numpy()[:, 1:]  # now symmetric about x = 0
        half[0] += half[0, ::-1].copy()
        probabilities = np.vstack([half[:0:-1, ::-1], half])  # each streak twice, as d and -d
        y, x = np.mgrid[1 - MAX_LAG : MAX_LAG, 1 - MAX_LAG : MAX_LAG]
        mode = cv2.GaussianBlur(probabilities, (0, 0), 1.5).argmax()
        streak = np.array([x.flat[mode], y.flat[mode]], float)
        for _ in range(2):  # mean shift, in a window that grows with the streak
            near = np.hypot(x - streak[0], y - streak[1]) < 3 + 0.06 * np.hypot(*streak)
            streak = np.average([x[near], y[near]], 1, probabilities[near] + 1e-12)
        psf = Psf(float(streak[0]), float(streak[1]), max(float(softness), 0))
        return psf, min(float(probabilities[near].sum()), 1)


def middle(photo: Array) -> Array:
    """As much of a large photo as the estimator needs."""
    y, x = (max(side - _MIDDLE, 0) // 2 for side in photo.shape[:2])
    return photo[y : len(photo) - y, x : photo.shape[1] - x]


@lru_cache(4)
def lags(max_lag: int) -> tuple[Tensor, Tensor]:
    """The x of each column of `cepstral_features`, and the y of each row, in pixels."""
    return torch.arange(-max_lag, max_lag), torch.arange(-_CONTEXT_ROWS, max_lag)[:, None]


def _windowed_gradient(image: Array) -> Tensor:
    """[2, H - 1, W - 1] the luma's gradient, with even contrast and tapered to the borders."""
    grey = torch.from_numpy(image.astype(np.float32) @ LUMA)
    gx, gy = grey[:, 1:] - grey[:, :-1], grey[1:] - grey[:-1]
    gradient = torch.stack([gx[1:] + gx[:-1], gy[:, 1:] + gy[:, :-1]]) / 2
    # Normalising each of 4 x 4 regions keeps a few strong edges from deciding.
    energy = functional.adaptive_avg_pool2d(gradient.square().sum(0)[None, None], (4, 4))
    weight = (energy + 0.3 * energy.mean() + 0.1) ** -0.5
    weight = functional.interpolate(weight, gradient.shape[1:], mode="bilinear")[0, 0]
    rows, columns = (torch.linspace(0, torch.pi, n).sin().mul(4).tanh() for n in weight.shape)
    return gradient * (weight * rows[:, None] * columns)


def cepstral_features(image: Array, max_lag: int = MAX_LAG) -> Tensor:
    """[8, 8 + max_lag, 2 max_lag] features of each lag, from [H, W, 3] bytes.

    They are the lag's length; at two scales, the normalised autocorrelation of the derivative along
    the lag, and that derivative's share of the energy; and the cepstrum at three scales.
    """
    gradient = _windowed_gradient(image)
    shape = [
        max(side + _FFT_MULTIPLE + -side % _FFT_MULTIPLE, 2 * MAX_LAG)
        for side in gradient.shape[1:]
    ]
    sx, sy = rfft2(gradient, shape)
    xx, yy, xy = ((a * b.conj()).real for a, b in ((sx, sx), (sy, sy), (sx, sy)))  # power spectra
    fx, fy = frequencies(shape)
    squared_frequency = fx**2 + fy**2
    x, y = lags(max_lag)
    radius = torch.hypot(x.float(), y.float())
    ux, uy = x / radius.clamp(min=1), y / radius.clamp(min=1)

    def at_lags(spectrum: Tensor) -> Tensor:
        return irfft2(spectrum, shape)[y, x]

    def along_lag(rxx: Tensor, ryy: Tensor, rxy: Tensor) -> Tensor:
        return ux**2 * rxx + uy**2 * ryy + 2 * ux * uy * rxy

    channels = [torch.log1p(radius) / 2 - 1.5]
    for sigma in _AUTOCORRELATION_SIGMAS:
        band_pass = squared_frequency * gaussian_otf(sigma, squared_frequency)
        correlations = [at_lags(power * band_pass) for power in (xx, yy, xy)]
        at_zero = [correlation[_CONTEXT_ROWS, max_lag] for correlation in correlations]
        energy = at_zero[0] + at_zero[1]
        variance = along_lag(*at_zero) + 0.001 * energy + 1e-9
        autocorrelation = along_lag(*correlations) / variance
        channels += [
            torch.asinh(10 * autocorrelation),
            torch.log(2 * variance / (energy + 2e-9)) / 2,
        ]
    log_power = torch.log((xx + yy) / gradient[0].numel() + 1e-3)
    log_power -= log_power.mean()
    for sigma, gain in _CEPSTRUM_BANDS:
        cepstrum = at_lags(log_power * gaussian_otf(sigma, squared_frequency))
        channels.append(torch.asinh(gain * cepstrum) / 2)
    return torch.stack(channels)
