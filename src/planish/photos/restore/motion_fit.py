"""Fitting a motion density function to a blurred image's gradients, given those of the sharp one.

Each tile has normal equations A k = b for its PSF k, where A is the autocorrelation of the sharp
gradients and b their correlation with the blurred ones. The PSFs are linear in the density, so all
tiles make one non-negative least-squares problem. It is solved by FISTA (Beck and Teboulle, 2009)
on the poses near those of the last estimate.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.photos.restore.blur import Blur, frequencies, sample, splat
from planish.photos.restore.density import Density
from planish.photos.restore.edges import Edges
from planish.photos.restore.tiles import estimation_counts, fft_size, places_of

_GROWTH = np.array([2, 2, 1])  # pixels by which the shifts and the roll may extend in one fit
_ITERATIONS, _POWER_ITERATIONS = 12, 3
# A coarse level has few equations, and its fit breaks up into speckle unless it is held back. On a
# fine one, the same penalty would wipe out a path's faint stretches. So these depend on the level.
_SIDES = (110, 200, 500)  # the geometric mean of width and height
_SPARSITIES = (0.035, 0.007, 0.002)  # the L1 penalty, as a share of the largest correlation
_WHITENINGS = (0.15, 0.35, 0.35)  # the power of the squared frequency that weights the equations
_LAGS = 3  # times the reach: the period of the correlations
_PERSPECTIVE_STEP, _MOST_PERSPECTIVE = 0.15, 1.5


class MotionFit:
    """The problem around the estimate `blur`."""

    def __init__(self, edges: Edges, blur: Blur) -> None:
        start = Density.of(blur, _GROWTH)
        self.start, self._near = start, _near(start.values)
        self._blur = replace(
            blur, poses=start.poses(self._near), weights=start.values[self._near], softness=0
        )
        reach = self._blur.reach + 1
        counts = estimation_counts(blur.size)
        self._places = places_of(blur.size, counts)
        self._shape = [fft_size(_LAGS * each) for each in reach[::-1]]
        self._jacobians = blur.jacobians(self._places)

        # With weights, the exact A is not symmetric. So a positive semidefinite one stands in for
        # it, and b is corrected so that the residual at `blur` is exact.
        root, cross, auto = _correlations(edges, counts, self._shape)
        self._power = root.real.relu()
        otfs = self._otfs(self._blur.weights)
        explained = otfs * auto
        self.gain = max(_dot(otfs, cross) / (_dot(otfs, explained) + 1e-20), 0)
        self._cross = cross + self.gain * (otfs * self._power - explained)

    def solve(self) -> Density:
        """Its sum is the gain from sharp to blurred gradients."""
        target = self._adjoint(self._cross)
        target -= _on_level(self._blur.size, _SPARSITIES) * target.max()

        def normal(weights: Array) -> Array:
            return self._adjoint(self._otfs(weights) * self._power)

        vector = np.random.default_rng(0).uniform(-1, 1.5, len(target))
        for _ in range(_POWER_ITERATIONS):
            vector = normal(vector / (np.linalg.norm(vector) + 1e-20))
        step = 1 / (1.3 * np.linalg.norm(vector) + 1e-20)  # below 1 / the largest eigenvalue
        ahead = weights = self.gain * self._blur.weights
        for iteration in range(_ITERATIONS):
            last, weights = weights, (ahead - step * (normal(ahead) - target)).clip(0)
            ahead = weights + iteration / (iteration + 3) * (weights - last)
        values = np.zeros_like(self.start.values)
        values[self._near] = weights
        return Density(values, self.start.first)

    def better_perspective(self, density: Density) -> float:
        """One Gauss-Newton step, with central differences."""
        weights = density.values[self._near]
        less, now, more = (self._otfs(weights, step * _PERSPECTIVE_STEP) for step in (-1, 0, 1))
        slope = (more - less) / 2
        steps = _dot(slope, self._cross - self._power * now) / (
            _dot(slope, self._power * slope) + 1e-20
        )
        changed = self._blur.perspective + np.clip(steps, -1, 1) * _PERSPECTIVE_STEP
        return float(np.clip(changed, 0, _MOST_PERSPECTIVE))

    def _otfs(self, weights: Array, more_perspective: float = 0) -> Tensor:
        jacobians = self._jacobians
        if more_perspective:
            changed = replace(self._blur, perspective=self._blur.perspective + more_perspective)
            jacobians = changed.jacobians(self._places)
        return rfft2(torch.from_numpy(splat(jacobians, self._blur.poses, weights, *self._shape)))

    def _adjoint(self, spectra: Tensor) -> Array:
        return sample(self._jacobians, self._blur.poses, irfft2(spectra, self._shape).numpy())


def _on_level(size: tuple[int, ...], values: tuple[float, ...]) -> float:
    return float(np.interp(np.prod(size) ** 0.5, _SIDES, values))


def _correlations(edges: Edges, counts: list[int], shape: list[int]) -> Tensor:
    """[3, tiles, ...] whitened spectra, from `shape` lags around zero.

    They are those of the sharp gradients under the root of the trust with themselves, and of the
    trusted ones with the blurred and with the sharp gradients.
    """
    root, (rows, columns) = edges.sharp * edges.trust.sqrt(), (side // 2 for side in shape)
    others = functional.pad(
        torch.stack([root, edges.blurred, edges.sharp]), (columns, columns, rows, rows)
    )
    sums = _correlated(edges.sharp.numpy(), edges.trust.numpy(), others.numpy(), *counts)
    fx, fy = frequencies(shape)
    spectra = rfft2(torch.from_numpy(sums).roll((rows, columns), (2, 3)))
    return spectra.mul_((fx**2 + fy**2 + 4e-4) ** _on_level(edges.trust.shape, _WHITENINGS))


@kernel
def _correlated(sharp: Array, trust: Array, others: Array, columns: int, rows: int) -> Array:
    """[3, tiles, lags, lags]. Few edges are trusted, so to sum over them beats the FFT."""
    height, width = trust.shape
    down, across = others.shape[2] - height, others.shape[3] - width
    sums = np.zeros((3, rows * columns, down, across), np.float32)
    ys, xs = np.nonzero(trust)
    for kind in range(3):
        for y, x in zip(ys, xs):  # noqa: B905 (Numba has no `strict`)
            weight = trust[y, x] if kind else np.sqrt(trust[y, x])
            gx, gy = weight * sharp[0, y, x], weight * sharp[1, y, x]
            own = sums[kind, y * rows // height * columns + x * columns // width]
            for v in range(down):
                total, first, second = (
                    own[v],
                    others[kind, 0, y + v, x:],
                    others[kind, 1, y + v, x:],
                )
                for u in range(across):
                    total[u] += gx * first[u] + gy * second[u]
    return sums


def _near(values: Array) -> Array:
    """The mask of the poses that a fit may use."""
    ball = (((np.indices(2 * _GROWTH + 1).T - _GROWTH) / (_GROWTH + 0.3)) ** 2).sum(-1).T <= 1
    return ndimage.binary_dilation(values > 0.05 * values.max(), ball) | (values > 0)


def _dot(first: Tensor, second: Tensor) -> float:
    """The inner product of two real arrays, up to a factor, from their `rfft2`."""
    products = (first.conj() * second).real
    return float(2 * products.sum() - products[..., 0].sum())
