"""Wiener deconvolution of a photo whose surroundings are unknown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

_FILL_STEPS = 8  # of conjugate gradients
_FILL_DAMPING = 3e-3


@dataclass(frozen=True)
class Blur:
    """A straight streak and a round Gaussian, in pixels."""

    x: float = 0
    y: float = 0
    softness: float = 0  # the Gaussian's standard deviation

    @property
    def length(self) -> float:
        return float(np.hypot(self.x, self.y))

    def scaled(self, factor: float) -> "Blur":
        return Blur(self.x * factor, self.y * factor, self.softness * factor)

    def response(self, fx: Tensor, fy: Tensor) -> Tensor:
        spread = 2 * (torch.pi * self.softness) ** 2 * (fx**2 + fy**2)
        return torch.sinc(fx * self.x + fy * self.y) * torch.exp(-spread.clamp(max=20))


def frequencies(shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Cycles per pixel in x and y, on the grid of `rfft2`."""
    return torch.fft.rfftfreq(shape[-1]), torch.fft.fftfreq(shape[-2])[:, None]


def _power(blur: Blur, shape: Sequence[int], damping: float) -> tuple[Tensor, Tensor]:
    """The blur's response, and the blurred photo's expected power over the sharp one's."""
    fx, fy = frequencies(shape)
    response, squared = blur.response(fx, fy), fx**2 + fy**2
    # A real path is not quite straight, and what the streak fails to explain acts as noise.
    return response, response**2 + damping * 100 * squared


def surround(image: Tensor, blur: Blur) -> Tensor:
    """[3, H, W], extended to the right and below with what most likely lay beyond the frame.

    The Fourier transform joins opposite edges, and a jump there would ring through the whole
    photo. The margin is solved for, at half size, so that the whole looks like a blurred scene.
    """
    height, width = image.shape[1:]
    whole = image
    for axis, side in zip((1, 2), _with_margin(image, blur), strict=True):
        ramp = torch.linspace(0, 1, side - whole.shape[axis]).view(-1, *[1] * (2 - axis))
        last, first = whole.narrow(axis, -1, 1), whole.narrow(axis, 0, 1)
        whole = torch.cat([whole, torch.lerp(last, first, ramp)], axis)

    small = functional.avg_pool2d(whole, 2)
    shape = small.shape[1:]
    fx, fy = frequencies(shape)
    cost = (fx**2 + fy**2 + 1e-5) / _power(blur.scaled(0.5), shape, _FILL_DAMPING)[1]
    ease = (cost + 1e-4) ** -0.5
    free = torch.ones(shape)
    free[: height // 2, : width // 2] = 0

    def filtered(x: Tensor, gain: Tensor) -> Tensor:
        return irfft2(rfft2(x) * gain, shape) * free

    change, residual = torch.zeros_like(small), -filtered(small, cost)
    direction, before = torch.zeros_like(small), 1.0
    for _ in range(_FILL_STEPS):
        eased = filtered(residual, ease)
        now = float(residual.ravel() @ eased.ravel()) + 1e-20
        direction = eased + now / before * direction
        pushed = filtered(direction, cost)
        step = now / (float(direction.ravel() @ pushed.ravel()) + 1e-20)
        change, residual, before = change + step * direction, residual - step * pushed, now
    whole = whole + functional.interpolate(change[None], scale_factor=2, mode="bilinear")[0]
    whole[:, :height, :width] = image
    return whole


def deconvolved(image: Tensor, blur: Blur, dampings: Sequence[float]) -> list[Tensor]:
    """[3, H, W] without `blur`, once for each damping. Less damping is sharper and noisier."""
    whole = surround(image, blur)
    spectrum, results = rfft2(whole), []
    for damping in dampings:
        response, power = _power(blur, whole.shape, damping)
        sharp = irfft2(spectrum * (response / power), whole.shape[1:])
        results.append(sharp[:, : image.shape[1], : image.shape[2]])
    return results


def unexplained(image: Tensor, guess: Tensor, blur: Blur, damping: float) -> Tensor:
    """What must be added to `guess` so that, under `blur`, it gives `image`."""
    height, width = image.shape[1:]
    shape = _with_margin(image, blur)
    below, right = (shape[0] - height) // 2, (shape[1] - width) // 2
    margins = (right, shape[1] - width - right, below, shape[0] - height - below)
    response, power = _power(blur, shape, damping)
    frame = (slice(None), slice(below, below + height), slice(right, right + width))
    expected = irfft2(rfft2(functional.pad(guess, margins, "replicate")) * response, shape)
    missing = functional.pad(image - expected[frame], margins)
    return irfft2(rfft2(missing) * (response / power), shape)[frame]


def _with_margin(image: Tensor, blur: Blur) -> list[int]:
    sides = zip(image.shape[1:], (blur.y, blur.x), strict=True)
    return [-(-int(side + 1.5 * abs(streak) + 24) // 32) * 32 for side, streak in sides]
