"""A motion density function on a grid of whole-numbered poses."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur

_FAINT, _SPECKLE = 0.015, 0.03  # shares of the peak: of a value, and of its surroundings
_HIGHEST_PEAK = 0.06  # of the exposure. Beside a spot where the hand rested, all else looks faint
_STRAY = 0.1  # the share of the exposure below which a separate piece is dropped


@dataclass
class Density:
    values: Array  # [x, y, roll] shares of the exposure, times any gain
    first: Array  # [3] the pose of `values[0, 0, 0]`

    @classmethod
    def of(cls, blur: Blur, margins: Array) -> Density:
        """Spread trilinearly, on a grid with [3] `margins` around the poses."""
        poses = blur.poses - blur.origin
        first, last = np.floor(poses.min(0)) - margins, np.ceil(poses.max(0)) + margins
        values = np.zeros((last - first + 1).astype(int))
        cells, fractions = np.divmod(poses - first, 1)
        for corner in np.ndindex(2, 2, 2):
            shares = np.where(corner, fractions, 1 - fractions).prod(1) * blur.weights
            np.add.at(values, tuple((cells.astype(int) + corner).T), shares)
        return cls(values, first)

    def poses(self, where: Array) -> Array:
        """[n, 3] those of a mask on the grid."""
        return np.argwhere(where) + self.first

    def beyond(self, start: Density, share: float) -> Density:
        """Extrapolated by `share` of the way from `start`, on the same grid, with the same gain."""
        before = start.values * (self.values.sum() / start.values.sum())
        return Density((self.values + share * (self.values - before)).clip(0), self.first)

    def pruned(self) -> Density:
        """Without faint values, the speckle around the path, and small separate pieces.

        A path is connected, but a fast stretch of it may be lost, so gaps of one pose are bridged.
        """
        around = ndimage.gaussian_filter(np.sqrt(self.values), 1, mode="constant") ** 2
        peak = min(self.values.max(), _HIGHEST_PEAK * self.values.sum())
        around *= self.values.max() / (around.max() + 1e-20)
        strong = (self.values > _FAINT * peak) & (around > _SPECKLE * peak)
        pieces = ndimage.label(ndimage.maximum_filter(strong, 2), np.ones((3, 3, 3)))[0] * strong
        exposures = np.bincount(pieces.ravel(), (self.values * strong).ravel())
        kept = exposures[pieces] >= min(_STRAY * exposures.sum(), exposures.max())
        return Density(self.values * (kept & strong), self.first)

    def blur(self, like: Blur) -> Blur:
        """With the frame, the lens and the tone curve of another. No blur, if it is empty."""
        where = self.values > 0
        none = Blur(like.size, perspective=like.perspective, gamma=like.gamma)
        if not where.any():
            return none
        return replace(
            none, poses=self.poses(where), weights=self.values[where] / self.values.sum()
        )
