"""The salient edges of the sharp image: deconvolution under an L0 prior on the gradients.

See Xu, Zheng and Jia, "Unnatural L0 Sparse Representation for Natural Image Deblurring" (2013). The
edges come out as steps, sharper than the scene's own, which leads a fit away from "no blur".
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.photos.restore.blur import Blur, frequencies
from planish.photos.restore.deconvolution import power, to_light
from planish.photos.restore.tiles import estimation_tiles

_CONTRAST_CELLS = 24  # along each side
_CONTRAST = 0.2  # the standard deviation that each part is brought to
_CONTRAST_FLOOR = 0.5  # the share of the mean variance that is added to each part's
_THRESHOLDS = 0.25 / 3.5 ** np.arange(6)  # on the squared gradient, in the steps of the splitting
# What an edge costs against a pixel's squared error, at a level of that side, and how that falls
# with the area of a larger one.
_SPARSITY, _SPARSITY_SIDE, _SPARSITY_POWER = 3.5e-3, 165, -0.41
_EDGE_LENGTH = 14  # sides of the image: the length of all edges that are trusted
_MOST_TRUSTED, _LEAST_KEPT = 0.12, 0.15  # shares of the pixels


@dataclass
class Edges:
    """What a blur is fitted to. The gradients are [2, H, W], at even contrast."""

    sharp: Tensor
    blurred: Tensor
    trust: Tensor  # [H, W] the weight of each sharp gradient's equations


class Pyramid:
    """The luminance of [H, W, 3] bytes, in light. Levels are kept, for all starts to share."""

    def __init__(self, photo: Array) -> None:
        self.photo, self.size = photo, (photo.shape[1], photo.shape[0])
        self._lights: dict[float, Array] = {}
        self._levels: dict[tuple[float, tuple[int, int]], Level] = {}

    def level(self, gamma: float, scale: float) -> Level:
        if gamma not in self._lights:
            light = cv2.LUT(self.photo, to_light(torch.arange(256) / 255, gamma).numpy())
            self._lights[gamma] = cv2.cvtColor(light, cv2.COLOR_RGB2GRAY)
        size = max(round(scale * self.size[0]), 1), max(round(scale * self.size[1]), 1)
        if (gamma, size) not in self._levels:
            light = cv2.resize(self._lights[gamma], size, None, 0, 0, cv2.INTER_AREA)
            self._levels[gamma, size] = Level(light)
        return self._levels[gamma, size]


class Level:
    """A level of the pyramid, from its [H, W] light."""

    def __init__(self, light: Array) -> None:
        self.size = light.shape[1], light.shape[0]
        self.light, self.weight = torch.from_numpy(light)[None], _even_contrast(light)
        self.gradients, self._costs = gradients(self.light) * self.weight, self.weight[None] ** -2

    def edges(self, blur: Blur) -> Edges:
        sharp = gradients(self.deconvolved(blur)) * self.weight
        strength = sharp.square().sum(0)
        share = min(_EDGE_LENGTH / strength.numel() ** 0.5, _MOST_TRUSTED)
        shares = 1 - max(2 * share, _LEAST_KEPT), 1 - share
        kept, trusted = np.quantile(strength[::2, ::2].numpy(), shares).tolist()
        trust = (strength > trusted) * (strength + 1e-12).rsqrt() * self._coherence(blur) ** 2
        return Edges(sharp * (strength > kept), self.gradients, inside(trust, blur))

    def edges_of(self, guide: Level, known: Array, blur: Blur) -> Edges:
        """Those of another picture of the scene, which holds where the mask `known` does."""
        sharp = gradients(guide.light) * self.weight
        strength = sharp.square().sum(0)
        share = cv2.resize(known.astype(np.float32), self.size, None, 0, 0, cv2.INTER_AREA)
        trust = (
            torch.from_numpy(cv2.erode(share, np.ones((3, 3))) > 0.9)
            * (strength > strength.mean() / 2)
            * (strength + strength.mean()).rsqrt()
        )
        return Edges(sharp, self.gradients, inside(trust, blur))

    def deconvolved(self, blur: Blur) -> Tensor:
        """By half-quadratic splitting, in each tile."""
        tiles = estimation_tiles(self.size, blur.reach)
        fx, fy = frequencies(tiles.shape)
        laplacian = 4 * (torch.sin(torch.pi * fx) ** 2 + torch.sin(torch.pi * fy) ** 2)
        sparsity = _SPARSITY * max(self.light.numel() / _SPARSITY_SIDE**2, 1) ** _SPARSITY_POWER

        def solved(latent: Tensor, costs: Tensor, otfs: Tensor) -> Tensor:
            data, gains = rfft2(latent).mul_(otfs.conj()).numpy(), power(otfs).numpy()
            for step, threshold in enumerate(_THRESHOLDS, 1):
                divergence = _thresholded_divergence(latent[0].numpy(), costs[0].numpy(), threshold)
                spectra = rfft2(torch.from_numpy(divergence))[None]
                _solve(spectra[0].numpy(), data[0], gains, laplacian.numpy(), sparsity / threshold)
                if step < len(_THRESHOLDS):
                    latent = irfft2(spectra, tiles.shape)
            return spectra

        light, costs = tiles.ramped(self.light), tiles.padded(self._costs)
        return tiles.blend(
            map(solved, tiles.tapered(light), tiles.cut(costs), tiles.otfs(blur), strict=True)
        )

    def _coherence(self, blur: Blur) -> Tensor:
        """[H, W] near 1 at a lone step, and near 0 at a line that is thinner than the blur.

        Such lines mislead the fit (Xu and Jia, "Two-Phase Kernel Estimation", 2010).
        """
        window = (2 * int(blur.reach.max() / 2) + 3,) * 2
        x, y = self.gradients.numpy()
        # Not `cv2.magnitude`, whose last bits depend on where its arrays lie in memory.
        summed = np.sqrt(cv2.blur(x, window) ** 2 + cv2.blur(y, window) ** 2)
        return torch.from_numpy(summed / (cv2.blur(np.sqrt(x**2 + y**2), window) + 1e-5))


def inside(trust: Tensor, blur: Blur) -> Tensor:
    """[H, W] `trust`, set to zero where light smears across the frame's edge."""
    x, y = np.ceil(0.7 * blur.reach + 1).astype(int)
    trust[:y] = trust[-y:] = trust[:, :x] = trust[:, -x:] = 0
    return trust


@kernel
def _thresholded_divergence(tiles: Array, costs: Array, threshold: float) -> Array:
    """∇ᵀ g for periodic [tiles, h, w], where g is ∇ if |∇|² > threshold * cost, and else 0."""
    count, height, width = tiles.shape
    out = np.empty_like(tiles)
    gx, gy, above = np.zeros((3, width + 1), np.float32)
    least = np.float32(threshold)
    for tile in range(count):
        for y in range(-1, height):
            row, below, cost = tiles[tile, y], tiles[tile, (y + 1) % height], costs[tile, y]
            for x in range(width - 1):
                dx, dy = row[x + 1] - row[x], below[x] - row[x]
                kept = np.float32(dx * dx + dy * dy > least * cost[x])
                above[x] = gy[x]
                gx[x + 1], gy[x] = kept * dx, kept * dy
            own = out[tile, y]
            for x in range(width):
                own[x] = gx[x] - gx[x + 1] + above[x] - gy[x]
    return out


@kernel
def _solve(spectra: Array, data: Array, gains: Array, laplacian: Array, beta: float) -> None:
    """Turn the divergence's [tiles, h, w] `spectra` into those of the latent image."""
    weight = np.float32(beta)
    for tile, y in np.ndindex(spectra.shape[:2]):
        own, given = spectra[tile, y].view(np.float32), data[tile, y].view(np.float32)
        gain, prior = gains[tile, y], laplacian[y]
        for x in range(len(prior)):
            share = np.float32(1) / (gain[x] + weight * prior[x])
            own[2 * x] = (given[2 * x] + weight * own[2 * x]) * share
            own[2 * x + 1] = (given[2 * x + 1] + weight * own[2 * x + 1]) * share


def gradients(image: Tensor) -> Tensor:
    """[2, H, W] forward differences in x and y of [1, H, W]. The last row and column are zero."""
    inner = image[:, :-1, :-1]
    differences = torch.cat([image[:, :-1, 1:] - inner, image[:, 1:, :-1] - inner])
    return functional.pad(differences, (0, 1, 0, 1))


def _even_contrast(light: Array) -> Tensor:
    """[H, W] a smooth weight that keeps a few bright parts from deciding."""
    mean, square = (
        cv2.GaussianBlur(
            cv2.resize(x, (_CONTRAST_CELLS,) * 2, None, 0, 0, cv2.INTER_AREA), (0, 0), 1
        )
        for x in (light, light**2)
    )
    variance = cv2.GaussianBlur((square - mean**2).clip(0), (0, 0), 1.5)
    variance = (variance + _CONTRAST_FLOOR * variance.mean()) / (1 + _CONTRAST_FLOOR)
    return torch.from_numpy(cv2.resize(_CONTRAST / np.sqrt(variance + 1e-8), light.shape[::-1]))
