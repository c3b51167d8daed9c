"""Affine Lucas-Kanade alignment of small patches, whatever their gain and bias.

See Baker and Matthews, "Lucas-Kanade 20 Years On" (2004), for the forward additive algorithm.
"""

from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, peek, splat, store, total
from planish.photos.bilinear import LAST_CELL_MARGIN, bilinear
from planish.photos.pixels import pixel_grid

_RADIUS = 7  # pixels from a patch's centre to its edge
_MAX_ITERATIONS = 8
_CONVERGED_STEP, _MAX_LAST_STEP = 0.03, 0.2  # pixels
# A place's covariance is the floor, in square pixels, plus the gain times the fit's.
_VARIANCE_FLOOR, _COVARIANCE_GAIN = 0.02, 25.0
_NOISE_FLOOR = 0.5  # square grey levels
_RIDGE = 1e-3  # on the Hessian's diagonal

# The warp takes the offset (u, v) to (x + xu u + xv v, y + yu u + yv v).
_X, _Y, _XU, _XV, _YU, _YV = range(6)
_WARP = 6
# The rows of a stack of patches: a steepest-descent image for each of those six, and then these.
_WARPED, _TEMPLATE, _STACK = 6, 7, 8
_U, _V, _WEIGHT = range(3)  # the rows of `_WINDOW`
_SAMPLES = (2 * _RADIUS + 1) ** 2


def _gaussian_window() -> Array:
    """[3, samples] each sample's offset and weight, padded with zeros to whole SIMD vectors."""
    offsets = pixel_grid(2 * _RADIUS + 1, 2 * _RADIUS + 1).reshape(-1, 2).T - _RADIUS
    weights = np.exp(-(offsets**2).sum(0) / (0.8 * _RADIUS**2))
    padding = -_SAMPLES % LANES
    return np.pad(np.vstack([offsets, weights / weights.sum()]), ((0, 0), (0, padding))).copy("C")


_WINDOW = _gaussian_window()


class Aligned(NamedTuple):
    """Where n patches of one image lie in another."""

    pixels: Array  # [n, 2]
    warps: Array  # [n, 2, 2] d(pixel there) / d(pixel in the template)
    covariances: Array  # [n, 2, 2] of `pixels`
    ncc: Array  # [n] the normalised cross-correlation, and -1 where the alignment failed


def align_patches(
    grey_a: Array, grey_b: Array, in_a: Array, in_b: Array, warps: Array, max_shift: float
) -> Aligned:
    """Align patches of `grey_b` to the templates at the [n, 2] pixels `in_a`.

    The images are contiguous [H, W] bytes. A patch starts from its pixel `in_b` and its [2, 2]
    warp, and fails if it moves by `max_shift` pixels.
    """
    templates, pixels, warps = (np.array(own, float, order="C") for own in (in_a, in_b, warps))
    covariances, ncc = np.empty_like(warps), np.empty(len(pixels))
    _lucas_kanade(_WINDOW, grey_a, grey_b, templates, pixels, warps, covariances, ncc)
    ncc[~((lengths(pixels - in_b) < max_shift) & np.isfinite(covariances).all((1, 2)))] = -1
    return Aligned(pixels, warps, _VARIANCE_FLOOR * np.eye(2) + _COVARIANCE_GAIN * covariances, ncc)


@inline
def _warp_patch(
    grey: Array, window: Array, warp: Array, work: Array, stack: Array, row: int
) -> None:
    """Sample `grey` under `warp` into that row of `stack`, and fill its steepest-descent images.

    `work` is [6, samples]: each sample's four neighbours, and its fractions s and t. Only the
    middle loop gathers pixels, so that the others become vector instructions.
    """
    (height, width), count = grey.shape, window.shape[1]
    left, top = np.floor(warp[_X]), np.floor(warp[_Y])  # float32 is fine from there
    x0, y0 = np.float32(warp[_X] - left), np.float32(warp[_Y] - top)
    xu, xv = np.float32(warp[_XU]), np.float32(warp[_XV])
    yu, yv = np.float32(warp[_YU]), np.float32(warp[_YV])
    x_low, x_high = np.float32(-left), np.float32(width - LAST_CELL_MARGIN - left)
    y_low, y_high = np.float32(-top), np.float32(height - LAST_CELL_MARGIN - top)
    for k in range(count):
        x = min(max(x0 + xu * window[_U, k] + xv * window[_V, k], x_low), x_high)
        y = min(max(y0 + yu * window[_U, k] + yv * window[_V, k], y_low), y_high)
        work[0, k], work[1, k] = np.floor(x), np.floor(y)  # until the neighbours replace them
        work[4, k], work[5, k] = x - np.floor(x), y - np.floor(y)
    origin, last = int(top) * width + int(left), grey.size - width - 2
    for k in range(count):
        at = min(max(origin + int(work[1, k]) * width + int(work[0, k]), 0), last)
        work[0, k], work[1, k] = peek(grey, at), peek(grey, at + 1)
        work[2, k], work[3, k] = peek(grey, at + width), peek(grey, at + width + 1)
    for k in range(0, count, LANES):
        a, b = load(work, k), load(work, count + k)
        c, d = load(work, 2 * count + k), load(work, 3 * count + k)
        s, t = load(work, 4 * count + k), load(work, 5 * count + k)
        store(stack, row * count + k, bilinear(a, b, c, d, s, t))
        dx, dy = b - a + t * (d - c - b + a), (c + s * (d - c)) - (a + s * (b - a))
        u, v = load(window, _U * count + k), load(window, _V * count + k)
        for parameter, derivative in enumerate((dx, dy, dx * u, dx * v, dy * u, dy * v)):
            store(stack, parameter * count + k, derivative)


@kernel
def _lucas_kanade(
    window: Array,
    grey_a: Array,
    grey_b: Array,
    in_a: Array,
    in_b: Array,
    warps: Array,
    covariances: Array,
    correlations: Array,
) -> None:
    """Gauss-Newton, which updates `in_b` and `warps`, and fills the last two arrays."""
    stack = np.empty((_STACK, window.shape[1]), np.float32)
    work = np.empty((6, window.shape[1]), np.float32)
    warp, step, weights = np.empty(_WARP), np.empty(_WARP), window[_WEIGHT]
    moments = np.empty((_STACK, _STACK))  # its upper left block is the Hessian
    for n in range(len(in_a)):
        warp[_X], warp[_Y] = in_a[n, 0], in_a[n, 1]
        warp[_XU], warp[_XV], warp[_YU], warp[_YV] = 1, 0, 0, 1
        _warp_patch(grey_a, window, warp, work, stack, _TEMPLATE)
        warp[_X], warp[_Y] = in_b[n, 0], in_b[n, 1]
        warp[_XU], warp[_XV] = warps[n, 0, 0], warps[n, 0, 1]
        warp[_YU], warp[_YV] = warps[n, 1, 0], warps[n, 1, 1]
        for _ in range(_MAX_ITERATIONS):
            _warp_patch(grey_b, window, warp, work, stack, _WARPED)
            _weighted_covariance(stack, weights, moments)
            variance, template_variance = moments[_WARPED, _WARPED], moments[_TEMPLATE, _TEMPLATE]
            gain = np.sqrt((variance + 1e-6) / (template_variance + 1e-6))
            ncc = moments[_WARPED, _TEMPLATE] / np.sqrt(variance * template_variance + 1e-6)
            noise = 2 * (1 - ncc) * variance + _NOISE_FLOOR  # the residual's variance
            xx, xy, yy = moments[_X, _X] + _RIDGE, moments[_X, _Y], moments[_Y, _Y] + _RIDGE
            for i in range(_WARP):
                step[i] = gain * moments[i, _TEMPLATE] - moments[i, _WARPED]
                moments[i, i] += _RIDGE + (2 * noise if i >= _XU else 0)  # damps the affine part
            _gauss_jordan(moments, step)
            for i in range(_WARP):
                warp[i] += step[i]
            if step[_X] ** 2 + step[_Y] ** 2 < _CONVERGED_STEP**2:
                break
        converged = step[_X] ** 2 + step[_Y] ** 2 < _MAX_LAST_STEP**2
        correlations[n] = ncc if converged else -1
        in_b[n, 0], in_b[n, 1] = warp[_X], warp[_Y]
        warps[n, 0, 0], warps[n, 0, 1] = warp[_XU], warp[_XV]
        warps[n, 1, 0], warps[n, 1, 1] = warp[_YU], warp[_YV]
        # The noise of the mean, times the inverse of the translation's Hessian.
        scale = noise / _SAMPLES / (xx * yy - xy * xy)
        covariances[n, 0, 0], covariances[n, 1, 1] = scale * yy, scale * xx
        covariances[n, 0, 1] = covariances[n, 1, 0] = -scale * xy


@inline
def _weighted_covariance(stack: Array, weights: Array, out: Array) -> None:
    """Centre the rows of [8, samples] `stack`, and put their covariance in [8, 8] `out`."""
    count = len(weights)
    for i in range(_STACK):
        summed = splat(0)
        for k in range(0, count, LANES):
            summed += load(weights, k) * load(stack, i * count + k)
        mean = total(summed)
        for k in range(i * count, (i + 1) * count, LANES):
            store(stack, k, load(stack, k) - mean)
        for j in range(i + 1):
            summed = splat(0)
            for k in range(0, count, LANES):
                summed += load(weights, k) * load(stack, i * count + k) * load(stack, j * count + k)
            out[i, j] = out[j, i] = total(summed)


@inline
def _gauss_jordan(matrix: Array, vector: Array) -> None:
    """Solve in place, for a positive definite upper left block. Numba's own solver needs SciPy."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            if j != i:
                factor = matrix[j, i] / matrix[i, i]
                vector[j] -= factor * vector[i]
                for k in range(i, len(vector)):
                    matrix[j, k] -= factor * matrix[i, k]
    for i in range(len(vector)):
        vector[i] /= matrix[i, i]
