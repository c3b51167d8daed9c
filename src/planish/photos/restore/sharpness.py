"""Telling a sharp photo in milliseconds, from how its power spectrum falls off.

A sharp scene's gradients have about as much power at fine scales as at coarse ones. A shake takes
the fine scales away in at least one direction, over nearly all of the frame. A repeated pattern or
a reflection does not, though it passes for a shake when a PSF is fitted.
"""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft2

from planish.core.arrays import Array

_TILE, _STRIDE = 64, 40  # pixels
_MOST_TILES = 24  # along the longer side
_COARSE, _FINE = (0.05, 0.09), (0.22, 0.36)  # cycles per pixel
_DIRECTIONS, _SELECTIVITY = 12, 40  # and the power of the cosine that makes a sector
_FLAT, _SHARPEST = 0.2, 0.85  # quantiles of the tiles: those that show noise, and sharpness
_FAINT = 20  # the power in bytes² below which a tile says little
_MOST_NOISE = 40  # in bytes². Beyond that, even the flattest tiles show texture
_PLAINLY_SHARP = 0.08  # above each of 588 blurred photos, and below 4 in 5 sharp ones


def sharpness(photo: Array) -> float:
    """Fine power over coarse power, in the worst direction, for [H, W, 3] bytes.

    It is the geometric mean of that in the whole frame and that in its sharpest parts.
    """
    if min(photo.shape[:2]) < _TILE:
        return 0
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    stride = max(max(grey.shape) // _MOST_TILES, _STRIDE)
    tiles = sliding_window_view(grey, (_TILE, _TILE))[::stride, ::stride].astype(np.float32)
    window, sectors = _filters()
    power = np.abs(rfft2((tiles - tiles.mean((2, 3), keepdims=True)) * window)) ** 2
    coarse, fine = power.reshape(-1, sectors.shape[1]) @ sectors  # [tiles, directions]
    noise = min(np.quantile(fine, _FLAT, axis=0).min(), _MOST_NOISE)
    fine = (fine - 2 * noise).clip(0)
    overall = fine.mean(0).min() / (coarse.mean() + 1)
    at_best = np.quantile(fine / (coarse + _FAINT), _SHARPEST, axis=0).min()
    return float(np.sqrt(overall * at_best))


def is_plainly_sharp(photo: Array) -> bool:
    """Whether no blur need be sought. A soft lens or a smooth scene fails the test too."""
    return sharpness(photo) > _PLAINLY_SHARP


@cache
def _filters() -> tuple[Array, Array]:
    """A tile's window, and [2, frequencies, directions] that give the gradients' mean power."""
    hann = np.hanning(_TILE + 2)[1:-1]
    fx, fy = np.meshgrid(np.fft.rfftfreq(_TILE), np.fft.fftfreq(_TILE))
    frequency = (fx + 1j * fy).reshape(-1, 1)
    turns = np.angle(frequency) - np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    wedges, radius = np.round(np.cos(turns) ** _SELECTIVITY, 4), np.abs(frequency)
    sectors = np.stack([wedges * (low <= radius) * (radius < top) for low, top in (_COARSE, _FINE)])
    laplacian = 4 * (np.sin(np.pi * frequency.real) ** 2 + np.sin(np.pi * frequency.imag) ** 2)
    sectors *= laplacian / sectors.sum(1, keepdims=True)
    return (np.outer(hann, hann) / (hann @ hann)).astype("f4"), sectors.astype("f4")
