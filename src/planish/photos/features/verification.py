"""Geometric verification of an image pair, and the odds that it shows the same things twice.

The learned descriptors also match things that only look alike, such as the two sides of an object,
and a hundred such matches can fit one fundamental matrix. SIFT seldom errs that way. So its matches
weigh more in the odds, and they get a verification of their own where the others outvote them.
"""

from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.photos.features.ransac import poselib, ransac_options
from planish.photos.pixels import WORKING_SIDE

BIN = 16  # pixels. Matches in one bin are right or wrong together, so they count once
_MAX_ERROR, _MIN_BINS, _MIN_INLIER_RATIO = 3.0, 20, 0.35  # for all matches; the error in pixels
_MAX_SIFT_ERROR, _MIN_SIFT_BINS = 1.5, 12  # for SIFT's alone
# Logistic regressions for a true pair, fitted on validation scenes. The weights are those of a
# constant, the log of the inliers' bins, and the log of 4 plus the number of SIFT's inliers.
_WEIGHTS, _SIFT_WEIGHTS = np.array([-10.8, 2.08, 1.81]), np.array([-6.85, 1.27, 1.96])
_BEYOND_DOUBT = 5  # the log odds from which SIFT's matches need no verification of their own
_SAME_GEOMETRY = 0.8  # the share of SIFT's inliers that are also those of all matches


class Verified(NamedTuple):
    inliers: Array  # [n]
    confidence: float  # the log odds that the pair is true


def verify_pair(pixels_a: Array, pixels_b: Array, is_sift: Array) -> Verified | None:
    """From [n, 2] matches, in which each of SIFT's is listed twice. None if too few fit."""

    def estimate(rows: Array, max_error: float, min_bins: int, weights: Array) -> Verified | None:
        if len(rows) < min_bins:
            return None
        matrix = fundamental_matrix(pixels_a[rows], pixels_b[rows], max_error)
        errors = epipolar_errors(matrix, pixels_a, pixels_b)
        inliers = (errors < max_error) & (is_sift | ~is_sift[rows].all())
        bins = min(occupied_bins(pixels_a[inliers]), occupied_bins(pixels_b[inliers]))
        if bins < min_bins or inliers[rows].mean() < _MIN_INLIER_RATIO:
            return None
        sift_inliers = (is_sift & (errors < _MAX_SIFT_ERROR)).sum() / 2
        return Verified(inliers, float(weights @ (1, np.log(bins), np.log(4 + sift_inliers))))

    every = np.arange(len(is_sift))
    joint = None if is_sift.all() else estimate(every, _MAX_ERROR, _MIN_BINS, _WEIGHTS)
    if joint and joint.confidence > _BEYOND_DOUBT:
        return joint
    once = np.flatnonzero(is_sift)[: (is_sift.sum() + 1) // 2]
    alone = estimate(once, _MAX_SIFT_ERROR, _MIN_SIFT_BINS, _SIFT_WEIGHTS)
    if not alone or (joint and joint.confidence > alone.confidence):
        return joint
    if joint and joint.inliers[alone.inliers].mean() > _SAME_GEOMETRY:
        return Verified(joint.inliers, alone.confidence)
    return alone


def fundamental_matrix(pixels_a: Array, pixels_b: Array, max_error: float) -> Array:
    """[3, 3] by RANSAC, from [n, 2] matches."""
    options = ransac_options(max_epipolar_error=max_error)
    return np.asarray(poselib().estimate_fundamental(pixels_a, pixels_b, options)[0])


def epipolar_errors(matrix: Array, pixels_a: Array, pixels_b: Array) -> Array:
    """[n] in pixels, of [n, 2] matches under a fundamental matrix."""
    return sampson_errors(matrix, *(np.c_[own, np.ones(len(own))] for own in (pixels_a, pixels_b)))


def sampson_errors(matrix: Array, a: Array, b: Array) -> Array:
    """[n] first-order distances of [n, 3] homogeneous matches from the constraint bᵀ M a = 0."""
    in_b, in_a = a @ matrix.T, b @ matrix
    gradient = np.sqrt((in_b[:, :2] ** 2).sum(1) + (in_a[:, :2] ** 2).sum(1))
    return np.abs((b * in_b).sum(1)) / (gradient + 1e-30)


def occupied_bins(pixels: Array) -> int:
    """How many squares of 16 pixels hold one of the [n, 2] `pixels`."""
    column, row = (pixels // BIN).T
    return len(np.unique(row * WORKING_SIDE + column))
