"""Wiener deconvolution with a smoothness prior, of a photo whose surroundings are unknown.

With the optical transfer function H of a symmetric PSF, the filter is H / (H² + 100 λ |f|²), for a
frequency f in cycles per pixel and the regularisation λ. Images are [3, H, W], from 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

_BOUNDARY_ITERATIONS = 8  # of conjugate gradients
_BOUNDARY_REGULARISATION = 3e-3
_LEAST_STREAK, _LEAST_SOFTNESS = 3.5, 1.0  # pixels
_FFT_MULTIPLE = 32  # of the padded sides


@dataclass(frozen=True)
class Psf:
    """Linear motion blur, whose streak is the vector (x, y), and a Gaussian. In pixels."""

    x: float = 0
    y: float = 0
    softness: float = 0  # the Gaussian's standard deviation

    @property
    def length(self) -> float:
        return float(np.hypot(self.x, self.y))

    def scaled(self, factor: float) -> "Psf":
        return Psf(self.x * factor, self.y * factor, self.softness * factor)

    @property
    def is_sharp(self) -> bool:
        """Whether it is too small to be told from a soft lens or a smooth scene."""
        return self.length < _LEAST_STREAK and self.softness < _LEAST_SOFTNESS

    def otf(self, fx: Tensor, fy: Tensor) -> Tensor:
        """The optical transfer function, which is real, at frequencies in cycles per pixel."""
        return torch.sinc(fx * self.x + fy * self.y) * gaussian_otf(self.softness, fx**2 + fy**2)


def gaussian_otf(sigma: float, squared_frequency: Tensor) -> Tensor:
    """The Fourier transform of a Gaussian of `sigma` pixels, kept clear of denormal numbers."""
    return torch.exp(-(2 * (torch.pi * sigma) ** 2 * squared_frequency).clamp(max=20))


def frequencies(shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Cycles per pixel in x and y, on the grid of `rfft2`."""
    return torch.fft.rfftfreq(shape[-1]), torch.fft.fftfreq(shape[-2])[:, None]


def _wiener_terms(psf: Psf, shape: Sequence[int], regularisation: float) -> tuple[Tensor, Tensor]:
    """The filter's numerator H, and its denominator, on the grid of `rfft2`."""
    fx, fy = frequencies(shape)
    otf, squared = psf.otf(fx, fy), fx**2 + fy**2
    # A real path is not quite straight, and what the streak fails to explain acts as noise.
    return otf, otf**2 + regularisation * 100 * squared


def _extend_boundary(image: Tensor, psf: Psf) -> Tensor:
    """`image`, extended to the right and below with what most likely lay beyond the frame.

    The Fourier transform joins opposite edges, and a jump there would ring through the whole photo.
    The margin starts as a linear ramp between those edges. Preconditioned conjugate gradients then
    minimise xᵀ P x over it, at half size, where P is the inverse power spectrum of a blurred scene.
    """
    height, width = image.shape[1:]
    padded = image
    for axis, side in zip((1, 2), _padded_shape(image, psf), strict=True):
        ramp = torch.linspace(0, 1, side - padded.shape[axis]).view(-1, *[1] * (2 - axis))
        last, first = padded.narrow(axis, -1, 1), padded.narrow(axis, 0, 1)
        padded = torch.cat([padded, torch.lerp(last, first, ramp)], axis)

    small = functional.avg_pool2d(padded, 2)
    shape = small.shape[1:]
    fx, fy = frequencies(shape)
    _, denominator = _wiener_terms(psf.scaled(0.5), shape, _BOUNDARY_REGULARISATION)
    precision = (fx**2 + fy**2 + 1e-5) / denominator
    preconditioner = (precision + 1e-4) ** -0.5
    in_margin = torch.ones(shape)
    in_margin[: height // 2, : width // 2] = 0

    def filtered(x: Tensor, gain: Tensor) -> Tensor:
        return irfft2(rfft2(x) * gain, shape) * in_margin

    change, residual = torch.zeros_like(small), -filtered(small, precision)
    direction, last_rho = torch.zeros_like(small), 1.0
    for _ in range(_BOUNDARY_ITERATIONS):
        preconditioned = filtered(residual, preconditioner)
        rho = float(residual.ravel() @ preconditioned.ravel()) + 1e-20
        direction = preconditioned + rho / last_rho * direction
        product = filtered(direction, precision)
        step = rho / (float(direction.ravel() @ product.ravel()) + 1e-20)
        change, residual, last_rho = change + step * direction, residual - step * product, rho
    padded = padded + functional.interpolate(change[None], scale_factor=2, mode="bilinear")[0]
    padded[:, :height, :width] = image
    return padded


def wiener_deconvolve(image: Tensor, psf: Psf, regularisations: Sequence[float]) -> list[Tensor]:
    """One estimate of the sharp image for each λ. A smaller one is sharper and noisier."""
    padded = _extend_boundary(image, psf)
    spectrum, results = rfft2(padded), []
    for regularisation in regularisations:
        otf, denominator = _wiener_terms(psf, padded.shape, regularisation)
        sharp = irfft2(spectrum * (otf / denominator), padded.shape[1:])
        results.append(sharp[:, : image.shape[1], : image.shape[2]])
    return results


def deconvolved_residual(
    image: Tensor, estimate: Tensor, psf: Psf, regularisation: float
) -> Tensor:
    """The Wiener filter applied to `image` - PSF * `estimate`: what `estimate` still lacks."""
    height, width = image.shape[1:]
    shape = _padded_shape(image, psf)
    below, right = (shape[0] - height) // 2, (shape[1] - width) // 2
    margins = (right, shape[1] - width - right, below, shape[0] - height - below)
    otf, denominator = _wiener_terms(psf, shape, regularisation)
    frame = (slice(None), slice(below, below + height), slice(right, right + width))
    reblurred = irfft2(rfft2(functional.pad(estimate, margins, "replicate")) * otf, shape)
    residual = functional.pad(image - reblurred[frame], margins)
    return irfft2(rfft2(residual) * (otf / denominator), shape)[frame]


def _padded_shape(image: Tensor, psf: Psf) -> list[int]:
    """The height and width, with a margin that is wider than the PSF."""
    sides = zip(image.shape[1:], (psf.y, psf.x), strict=True)
    return [round_up(int(side + 1.5 * abs(streak) + 24), _FFT_MULTIPLE) for side, streak in sides]


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
