"""The chance that a pixel's depth is within 5 %: logistic regression on the head's own logit and
on the agreement of the finished depth maps.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import expit

from planish.core.arrays import Array
from planish.photos.mvs.warping import Consistency

MEASURED = 0.5  # the confidence from which depth goes into the cloud and the mesh
KEPT = 0.25  # and below which there is none: its median error is 13 % or more

_UNCONFIRMED = 0.9 * MEASURED  # the most for a point that no other view's depth supports
_MIN_SUPPORT = 0.02  # sources, weighted by their parallax


def confidence_terms(logit: Array, counts: Consistency, inverse_depth: Array) -> Array:
    """[H, W, 5] the regressors, from the head's `logit` at any size."""
    box = np.ones((3, 3), np.uint8)
    step = 1 - cv2.erode(inverse_depth, box) / cv2.dilate(inverse_depth, box)
    logit = cv2.resize(logit, inverse_depth.shape[::-1])
    agreement = np.log1p(counts.support), np.log1p(counts.contradicted)
    return np.dstack([np.ones_like(step), logit, *agreement, np.tanh(10 * step)])


def confidence(
    terms: Array, counts: Consistency, sky: Array, calibration: Sequence[float]
) -> Array:
    """[H, W] from 0 to 1, and 0 in the [H, W] mask `sky`."""
    chance = expit((terms * np.array(calibration, np.float32)).sum(2)) * ~sky
    return np.where(counts.support < _MIN_SUPPORT, np.minimum(chance, _UNCONFIRMED), chance)
