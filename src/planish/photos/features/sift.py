"""SIFT (Lowe, 2004) with RootSIFT descriptors (Arandjelović and Zisserman, 2012).

It holds under rotations and changes of scale that the learned descriptors have not seen. On
simulated tilts of the photo, as in ASIFT (Morel and Yu, 2009), it holds across wide baselines too.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.core.simd import LANES, keep, largest, load, maximum, peek, splat, store
from planish.photos.features.view_features import PlainView
from planish.photos.pixels import rescale_pixels

_MAX_KEYPOINTS, _CONTRAST = 1200, 0.02
_TILT, _DIRECTIONS = 2, 6  # a tilt shrinks the photo by that factor, in one of those directions
_TILTED_KEYPOINTS, _TILTED_CONTRAST = 600, 0.01  # for each tilt
_MARGIN = 3  # pixels from the frame's edge, beyond which a tilted image shows its padding
_LOWE_RATIO = 0.8  # of the distances to the nearest and the second nearest descriptor
_SAME_PLACE = 8  # pixels, within which another descriptor is no rival
_SIGMA = 0.4  # of a keypoint's diameter
_CHANNELS, _ROWS = 128, 4  # of a descriptor, and how many are matched at a time


@dataclass
class SiftFeatures:
    pixels: Array  # [n, 2]
    frames: Array  # [n, 2, 2] from a keypoint's own axes, in diameters, to pixels
    descriptors: Array  # [n, 128] of unit length

    @classmethod
    def of(cls, view: PlainView) -> SiftFeatures:
        """Detect and describe the keypoints outside the view's mask."""
        found: SiftFeatures = view.sift or cls._in(view.grey, _MAX_KEYPOINTS, _CONTRAST)
        view.sift = found
        return found._only(view.is_usable(found.pixels))

    @classmethod
    def of_tilts(cls, view: PlainView) -> SiftFeatures:
        """The same for the view itself and for its tilts."""
        parts = [cls._in(view.grey, _MAX_KEYPOINTS, _TILTED_CONTRAST)]
        parts += [cls._in_tilt(view.grey, np.pi * k / _DIRECTIONS) for k in range(_DIRECTIONS)]
        columns = zip(*((own.pixels, own.frames, own.descriptors) for own in parts), strict=True)
        found = cls(*map(np.concatenate, columns))
        return found._only(view.is_usable(found.pixels) & view.holds(found.pixels, _MARGIN))

    @classmethod
    def _in(cls, grey: Array, count: int, contrast: float) -> SiftFeatures:
        sift = cv2.SIFT.create(count, contrastThreshold=contrast, enable_precise_upscale=True)
        keypoints, histograms = sift.detectAndCompute(grey, None)
        table = np.array([(*k.pt, k.size, k.angle) for k in keypoints]).reshape(-1, 4)
        order = np.lexsort(table.T)  # OpenCV's order depends on its threads
        table = table[order]
        histograms = histograms[order] if keypoints else np.empty((0, _CHANNELS), np.float32)
        root_sift = np.sqrt(histograms / (histograms.sum(1, keepdims=True) + 1))
        frames = table[:, 2, None, None] * _rotations(np.radians(table[:, 3]))
        return cls(table[:, :2], frames, root_sift)

    @classmethod
    def _in_tilt(cls, grey: Array, angle: float) -> SiftFeatures:
        """In the image turned by `angle` radians and then narrowed, but in its own pixels."""
        turn = _rotations(np.array(angle))
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * grey.shape[::-1] @ turn.T
        origin, (width, height) = corners.min(0), np.ptp(corners, axis=0).astype(int)
        width += -width % _TILT
        turned = cv2.warpAffine(
            grey, np.c_[turn, -origin], (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        tilted = cv2.resize(turned, (width // _TILT, height), interpolation=cv2.INTER_AREA)
        found, stretch = cls._in(tilted, _TILTED_KEYPOINTS, _TILTED_CONTRAST), np.array([_TILT, 1])
        pixels = (rescale_pixels(found.pixels, stretch) + origin) @ turn
        return cls(pixels, turn.T * stretch @ found.frames, found.descriptors)

    def _only(self, rows: Array) -> SiftFeatures:
        return SiftFeatures(self.pixels[rows], self.frames[rows], self.descriptors[rows])

    @cached_property
    def covariances(self) -> Array:
        """[n, 2, 2] of the keypoints' places, in square pixels."""
        return _SIGMA**2 * self.frames @ self.frames.transpose(0, 2, 1)

    def match(self, other: SiftFeatures, ratio: float = _LOWE_RATIO) -> tuple[Array, Array]:
        """The rows here and in `other` of mutual nearest neighbours that pass the ratio test.

        The second nearest is the first that lies elsewhere (Mishkin, Matas and Perdoch, 2015).
        """
        count = len(self.pixels)
        if min(count, len(other.pixels)) < 2:
            return np.empty(0, int), np.empty(0, int)
        queries = np.pad(self.descriptors, ((0, -count % _ROWS), (0, 0)))
        nearest, best, rival, best_of_other = _nearest_two(queries, *other._panels())
        # Between unit vectors, the squared distance is 2 (1 - cosine).
        kept = (best == best_of_other[nearest]) & (1 - best < ratio**2 * (1 - rival)) & (best > 0)
        return np.flatnonzero(kept), nearest[kept]

    def _panels(self) -> tuple[Array, Array]:
        """[n / 16, 128, 16] descriptors and [2, n] pixels, padded to whole SIMD vectors."""
        padding = ((0, -len(self.pixels) % LANES), (0, 0))
        panels = np.pad(self.descriptors, padding).reshape(-1, LANES, _CHANNELS).transpose(0, 2, 1)
        return panels.copy(), np.pad(self.pixels, padding).T.astype(np.float32, "C")


def _rotations(angles: Array) -> Array:
    """[..., 2, 2] from radians."""
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.stack([cosine, -sine, sine, cosine], -1).reshape(*angles.shape, 2, 2)


@kernel
def _nearest_two(queries: Array, panels: Array, places: Array) -> tuple[Array, Array, Array, Array]:
    """For each query the nearest candidate, its cosine, and the best cosine at another place.

    Last comes each candidate's best cosine. NumPy's product would hold all of them at once, and
    leave threads of its own spinning beside planish's.
    """
    count, size = len(queries), places.shape[1]
    nearest, best = np.zeros(count, np.int64), np.zeros(count, np.float32)
    rival, best_of_candidate = np.zeros(count, np.float32), np.zeros(size, np.float32)
    cosines = np.empty(_ROWS * size, np.float32)
    for first in range(0, count, _ROWS):
        for at in range(0, size, LANES):
            a = b = c = d = splat(0)
            for channel in range(_CHANNELS):
                lanes = load(panels, at * _CHANNELS + channel * LANES)
                own = first * _CHANNELS + channel
                a += lanes * peek(queries, own)
                b += lanes * peek(queries, own + _CHANNELS)
                c += lanes * peek(queries, own + 2 * _CHANNELS)
                d += lanes * peek(queries, own + 3 * _CHANNELS)
            for row, values in enumerate((a, b, c, d)):
                store(cosines, row * size + at, values)
            highest = maximum(maximum(a, b), maximum(c, d))
            store(best_of_candidate, at, maximum(load(best_of_candidate, at), highest))
        for row in range(_ROWS):
            own_cosines, highest, elsewhere = cosines[row * size :], splat(0), splat(0)
            for at in range(0, size, LANES):
                highest = maximum(highest, load(own_cosines, at))
            top, winner = largest(highest), 0
            while peek(own_cosines, winner) < top:
                winner += 1
            for at in range(0, size, LANES):
                dx = load(places, at) - places[0, winner]
                dy = load(places, size + at) - places[1, winner]
                is_elsewhere = splat(_SAME_PLACE**2) < dx * dx + dy * dy
                elsewhere = maximum(elsewhere, keep(is_elsewhere, load(own_cosines, at)))
            nearest[first + row], best[first + row] = winner, top
            rival[first + row] = largest(elsewhere)
    return nearest, best, rival, best_of_candidate
