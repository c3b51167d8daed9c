"""Estimating a photo's blur from the echo that it leaves.

A streak subtracts a shifted copy of the scene from the photo's gradient. That shows as a dip in
the autocorrelation and the cepstrum, at the lag from one end of the streak to the other. A small
network tells that dip from those that the scene itself makes.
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
from planish.photos.restore.deconvolution import Blur, frequencies

REACH = 160  # the longest streak, in pixels
_ABOVE = 8  # rows of lags with y < 0, which repeat others and give the network context
_CHANNELS = 8


class Gauge(nn.Module):
    def __init__(self, widths: Sequence[int] = (16, 32, 48)) -> None:
        super().__init__()
        self.network = UNet(_CHANNELS, 2, widths, gain=0.3)

    def forward(self, echoes: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities of the streaks in `lags` with y >= 0, and the softness."""
        out = self.network(echoes[None])[0, :, _ABOVE:]
        reach = out.shape[2] // 2
        logits = 4 * out[0]
        return logits - logits.logsumexp((0, 1)), 1 + out[1, :2, reach - 2 : reach + 2].mean()

    def measure(self, image: Array) -> tuple[Blur, float]:
        """The blur of a photo of about 640 pixels, and the probability that its streak is right."""
        logs, softness = self(echoes(image))
        half = logs.exp().numpy()[:, 1:]
        half[0] += half[0, ::-1].copy()
        odds = np.vstack([half[:0:-1, ::-1], half])  # each streak twice, as d and -d
        y, x = np.mgrid[1 - REACH : REACH, 1 - REACH : REACH]
        peak = cv2.GaussianBlur(odds, (0, 0), 1.5).argmax()
        streak = np.array([x.flat[peak], y.flat[peak]], float)
        for _ in range(2):
            near = np.hypot(x - streak[0], y - streak[1]) < 3 + 0.06 * np.hypot(*streak)
            streak = np.average([x[near], y[near]], 1, odds[near] + 1e-12)
        blur = Blur(float(streak[0]), float(streak[1]), max(float(softness), 0))
        return blur, min(float(odds[near].sum()), 1)


@lru_cache(4)
def lags(reach: int) -> tuple[Tensor, Tensor]:
    """x and y of the cells of `echoes`."""
    return torch.arange(-reach, reach), torch.arange(-_ABOVE, reach)[:, None]


def echoes(image: Array, reach: int = REACH) -> Tensor:
    """[8, 8 + reach, 2 reach] evidence for each streak, from [H, W, 3] bytes."""
    grey = torch.from_numpy(image.astype(np.float32) @ np.array([0.299, 0.587, 0.114], "f4"))
    gx, gy = grey[:, 1:] - grey[:, :-1], grey[1:] - grey[:-1]
    gradient = torch.stack([gx[1:] + gx[:-1], gy[:, 1:] + gy[:, :-1]]) / 2
    # Even out the contrast, so that a few strong edges do not decide, and fade the borders.
    energy = functional.adaptive_avg_pool2d(gradient.square().sum(0)[None, None], (4, 4))
    weight = (energy + 0.3 * energy.mean() + 0.1) ** -0.5
    weight = functional.interpolate(weight, gradient.shape[1:], mode="bilinear")[0, 0]
    rows, columns = (torch.linspace(0, torch.pi, n).sin().mul(4).tanh() for n in weight.shape)
    shape = [-(-(side + 64) // 64) * 64 for side in weight.shape]
    shape = [max(side, 2 * REACH) for side in shape]
    sx, sy = rfft2(gradient * (weight * rows[:, None] * columns), shape)
    xx, yy, xy = ((a * b.conj()).real for a, b in ((sx, sx), (sy, sy), (sx, sy)))
    fx, fy = frequencies(shape)
    squared = fx**2 + fy**2
    x, y = lags(reach)
    radius = torch.hypot(x.float(), y.float())
    ux, uy = x / radius.clamp(min=1), y / radius.clamp(min=1)

    def at_lags(spectrum: Tensor) -> Tensor:
        return irfft2(spectrum, shape)[y, x]

    def band(sigma: float) -> Tensor:
        return torch.exp(-(2 * (torch.pi * sigma) ** 2 * squared).clamp(max=20))

    channels = [torch.log1p(radius) / 2 - 1.5]
    for sigma in (1.5, 4.5):
        whitening = squared * band(sigma)
        a, b, c = (at_lags(power * whitening) for power in (xx, yy, xy))
        a0, b0, c0 = (values[_ABOVE, reach] for values in (a, b, c))
        along = ux**2 * a0 + uy**2 * b0 + 2 * ux * uy * c0 + 0.001 * (a0 + b0) + 1e-9
        echo = (ux**2 * a + uy**2 * b + 2 * ux * uy * c) / along
        channels += [torch.asinh(10 * echo), torch.log(2 * along / (a0 + b0 + 2e-9)) / 2]
    level = torch.log((xx + yy) / weight.numel() + 1e-3)
    level -= level.mean()
    for sigma, gain in ((0, 60), (1.2, 250), (3.5, 1000)):
        channels.append(torch.asinh(gain * at_lags(level * band(sigma))) / 2)
    return torch.stack(channels)
