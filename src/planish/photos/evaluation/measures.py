"""The measures of cameras, depth, clouds and images, as GARD's evaluation defines them.

Relative pose AUC; AbsRel and δ1 (Eigen et al., 2014); accuracy, completeness and F-score (Knapitsch
et al., "Tanks and Temples", 2017); PSNR, and SSIM (Wang et al., 2004).
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from planish.core.arrays import Array
from planish.geometry.neighbours import to_cloud
from planish.photos.sfm.graph import errors_to_consensus

F_THRESHOLD = 0.05  # metres
WRONG_CAMERA = 15  # degrees
_VOXEL = 0.02  # metres
_VOXEL_KEY = [1, 2**17, 2**34]  # makes one number of a voxel's three indices
_DELTA_1 = 1.25  # the ratio of depths


def pose_errors(
    estimated: Sequence[Array | None], true: Sequence[Array], paper: bool = False
) -> Array:
    """For each pair of world-to-camera matrices, the larger angular error, in degrees.

    That is of its relative rotation, or of its translation's direction. A pair's pose is E_j
    E_i^-1, and a pair with a missing camera is 180 degrees off. GARD takes E_i^-1 E_j, relative to
    the first view, and does not mind a reversed translation.
    """

    def relative(poses: Sequence[Array | None], i: int, j: int) -> Array:
        a, b, first = (np.asarray(poses[k]) for k in (i, j, origin))
        return (
            first @ np.linalg.inv(a) @ b @ np.linalg.inv(first) if paper else b @ np.linalg.inv(a)
        )

    origin, errors = next((k for k, pose in enumerate(estimated) if pose is not None), 0), []
    for i, j in combinations(range(len(true)), 2):
        if estimated[i] is None or estimated[j] is None:
            errors.append(180.0)
            continue
        a, b = relative(estimated, i, j), relative(true, i, j)
        rotation = np.arccos(np.clip((np.trace(a[:3, :3].T @ b[:3, :3]) - 1) / 2, -1, 1))
        norms = np.linalg.norm(a[:3, 3]) * np.linalg.norm(b[:3, 3]) + 1e-30
        cosine = np.clip(a[:3, 3] @ b[:3, 3] / norms, -1, 1)
        errors.append(np.degrees(max(rotation, np.arccos(abs(cosine) if paper else cosine))))
    return np.array(errors)


def auc(errors: Array, degrees: int) -> float:
    """The mean percentage of `errors` below 1, 2, ... `degrees`."""
    return float(100 * np.mean(errors[:, None] < np.arange(1, degrees + 1)))


def depth_scores(estimated: Array, true: Array) -> dict[str, float]:
    """Of [H, W] maps, after median scaling. `coverage` is the share of true pixels with a depth."""
    both = (true > 0) & (estimated > 0)
    coverage = {"coverage": 100 * int(both.sum()) / max(int(np.count_nonzero(true)), 1)}
    if not both.any():
        return coverage
    ratio = estimated[both] / true[both] * np.median(true[both]) / np.median(estimated[both])
    within = np.maximum(ratio, 1 / ratio) < _DELTA_1
    return {"absrel": np.abs(ratio - 1).mean(), "delta1": 100 * within.mean(), **coverage}


def camera_errors(estimated: Sequence[Array], true: Sequence[Array]) -> Array:
    """Each world-to-camera matrix's median `pose_errors` to the largest group that agrees."""
    errors = np.zeros((len(true), len(true)))
    errors[np.triu_indices(len(true), 1)] = pose_errors(estimated, true)
    errors += errors.T
    np.fill_diagonal(errors, np.nan)
    return errors_to_consensus(errors, WRONG_CAMERA)


def cloud_scores(estimated: Array, true: Array) -> dict[str, float]:
    """Of two [n, 3] clouds in metres, each thinned to one point in a voxel."""
    estimated, true = (
        cloud[np.unique(np.floor(cloud / _VOXEL) @ _VOXEL_KEY, return_index=True)[1]]
        for cloud in (estimated.astype(float), true.astype(float))
    )
    accuracy, completeness = to_cloud(estimated, true), to_cloud(true, estimated)
    precision, recall = (np.mean(distances < F_THRESHOLD) for distances in (accuracy, completeness))
    return {
        "accuracy": accuracy.mean(),
        "completeness": completeness.mean(),
        "fscore": float(200 * precision * recall / (precision + recall + 1e-30)),
    }


def psnr(a: Array, b: Array) -> float:
    """Of two byte images. Equal ones score 60, so that means stay finite."""
    return min(cv2.PSNR(a, b), 60.0)


def ssim(a: Array, b: Array) -> float:
    """Of two [H, W, 3] byte images, with a Gaussian window of sigma 1.5."""
    return float(
        structural_similarity(
            a, b, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
    )
