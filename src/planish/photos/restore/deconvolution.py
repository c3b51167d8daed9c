"""Wiener deconvolution with a smoothness prior, of light whose surroundings are unknown.

With the optical transfer function H, the filter is H* / (|H|² + 100 λ |f|²), for a frequency f in
cycles per pixel and the regularisation λ. Images are [channels, H, W].
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.photos.restore.blur import Blur, frequencies
from planish.photos.restore.tiles import Tiles

CAMERA_GAMMA = 2.2
LUMA = np.array([0.299, 0.587, 0.114], "f4")
_BOUNDARY_ITERATIONS = 8  # of conjugate gradients
_BOUNDARY_REGULARISATION = 3e-3
_TILE_VARIATION = 1.0  # pixels by which the shifts of neighbouring tiles differ, as an RMS
_MOST_TILES = 8  # along a side
_TOE = 0.055  # sRGB's offset, which keeps the slope of the tone curve finite at black


def to_light(values: Tensor, gamma: float) -> Tensor:
    """Pixel values from 0 to 1, as the light that adds up on the sensor."""
    return values if gamma == 1 else _raised((values.relu() + _TOE) / (1 + _TOE), gamma)


def from_light(light: Tensor, gamma: float) -> Tensor:
    """The inverse of `to_light`."""
    return light if gamma == 1 else _raised(light.clamp(min=1e-6), 1 / gamma) * (1 + _TOE) - _TOE


def _raised(values: Tensor, exponent: float) -> Tensor:
    """Four times as fast as `pow` on a CPU."""
    return values.log().mul_(exponent).exp_()


class Deconvolver:
    """Applies `blur` and its Wiener filters, on as many tiles as its variation needs."""

    def __init__(self, blur: Blur) -> None:
        counts = np.clip(np.ceil(blur.variation / _TILE_VARIATION), 1, _MOST_TILES).astype(int)
        self.blur, self.tiles = blur, Tiles(blur.size, counts.tolist(), blur.reach)
        self._otfs = list(self.tiles.otfs(blur))

    def deconvolved(self, light: Tensor, regularisations: Sequence[float]) -> list[Tensor]:
        """One estimate of the sharp light for each λ. A smaller one is sharper and noisier."""
        return list(self._wiener(self._extended(light), regularisations).split(len(light)))

    def blurred(self, light: Tensor) -> Tensor:
        """The scene beyond the frame is taken to repeat the frame's edge."""
        margins = np.subtract(self.tiles.canvas, light.shape[1:])
        (above, left), (below, right) = margins // 2, margins - margins // 2
        canvas = functional.pad(light, (left, right, above, below), "replicate")
        spectra = self.tiles.spectra(canvas.roll((-above, -left), (1, 2)))
        return self.tiles.blend(map(Tensor.mul_, spectra, self._otfs, strict=True))

    def correction(self, residual: Tensor, regularisation: float) -> Tensor:
        """The Wiener filter applied to a residual, which is zero beyond the frame."""
        return self._wiener(self.tiles.padded(residual), [regularisation])

    def _wiener(self, canvas: Tensor, regularisations: Sequence[float]) -> Tensor:
        """The channels for the first λ, then those for the next."""
        priors = np.multiply.outer(np.array(regularisations, "f4"), _roughness(self.tiles.shape))
        return self.tiles.blend(
            torch.from_numpy(_wiener(spectra.numpy(), otfs.numpy(), priors)).flatten(0, 1)
            for spectra, otfs in zip(self.tiles.spectra(canvas), self._otfs, strict=True)
        )

    def _extended(self, light: Tensor) -> Tensor:
        """`light` on the canvas, with what most likely lay beyond the frame.

        The Fourier transform joins opposite edges, and a jump there would ring through the whole
        photo. The margin starts as a linear ramp between those edges. Preconditioned conjugate
        gradients then minimise xᵀ P x over it, at half size, where P is the inverse power spectrum
        of a blurred scene.
        """
        height, width = light.shape[1:]
        padded = self.tiles.ramped(light)
        small = functional.avg_pool2d(padded, 2)
        shape, in_margin = small.shape[1:], torch.ones(small.shape[1:])
        in_margin[: height // 2, : width // 2] = 0
        otf = self.blur.resized((width // 2, height // 2)).otfs(np.zeros((1, 2)), shape)
        roughness = torch.from_numpy(_roughness(shape))
        precision = (roughness / 100 + 1e-5) / (power(otf) + _BOUNDARY_REGULARISATION * roughness)
        preconditioner = (precision + 1e-4) ** -0.5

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
        padded += functional.interpolate(change[None], scale_factor=2, mode="bilinear")[0]
        padded[:, :height, :width] = light
        return padded


def power(spectra: Tensor) -> Tensor:
    return (spectra * spectra.conj()).real.contiguous()


def _roughness(shape: Sequence[int]) -> Array:
    fx, fy = frequencies(shape)
    return (100 * (fx**2 + fy**2)).numpy()


@kernel
def _wiener(spectra: Array, otfs: Array, priors: Array) -> Array:
    """[priors, channels, tiles, h, w] the `spectra` times H* / (|H|² + prior)."""
    out = np.empty((len(priors), *spectra.shape), np.complex64)
    for each, channel, tile, y in np.ndindex(out.shape[:-1]):
        own, row = out[each, channel, tile, y], spectra[channel, tile, y]
        otf, prior = otfs[tile, y], priors[each, y]
        for x in range(len(own)):
            real, imaginary = otf[x].real, otf[x].imag
            gain = np.float32(1) / (real * real + imaginary * imaginary + prior[x])
            own[x] = row[x] * complex(gain * real, -gain * imaginary)
    return out
