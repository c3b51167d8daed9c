"""SIFT, which holds under turns and zooms that the learned descriptors have not seen."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from planish.core.arrays import Array

_MOST = 1200
_RATIO = 0.8  # of the distances to the best and the second best


@dataclass
class Keypoints:
    pixels: Array  # [n, 2]
    sizes: Array  # [n] diameters
    descriptors: Array  # [n, 128] of unit length

    @classmethod
    def of(cls, image: Array) -> "Keypoints":
        sift = cv2.SIFT.create(_MOST, contrastThreshold=0.02, enable_precise_upscale=True)
        found, counts = sift.detectAndCompute(image, None)
        rows = np.array([(*point.pt, point.size, point.angle) for point in found]).reshape(-1, 4)
        order = np.lexsort(rows.T)  # OpenCV's threads decide its own
        counts = counts[order] if found else np.empty((0, 128), np.float32)
        return cls(
            rows[order, :2], rows[order, 2], np.sqrt(counts / (counts.sum(1, keepdims=True) + 1))
        )

    def matches(self, other: "Keypoints") -> tuple[Array, Array]:
        """The rows of both that are each other's clear best."""
        if min(len(self.pixels), len(other.pixels)) < 2:
            return np.empty(0, int), np.empty(0, int)
        # NumPy's product would leave threads of its own spinning beside planish's.
        alike = (torch.from_numpy(self.descriptors) @ torch.from_numpy(other.descriptors).T).numpy()
        rows, best = np.arange(len(self.pixels)), alike.argmax(1)
        first, mutual = alike[rows, best], alike[rows, best] == alike.max(0)[best]
        alike[rows, best] = -1
        clear = mutual & (1 - first < _RATIO**2 * (1 - alike.max(1)))
        return rows[clear], best[clear]
