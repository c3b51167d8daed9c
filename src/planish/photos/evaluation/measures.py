"""The measures of cameras, depth, clouds and images."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.geometry.neighbours import to_cloud
from planish.photos.camera import best_turn

F_THRESHOLD = 0.05  # metres
_VOXEL = 0.02


def pose_errors(found: Sequence[Array | None], true: Sequence[Array], paper: bool = False) -> Array:
    """For each pair of world-to-camera matrices, the larger of its two errors, in degrees.

    A pair's pose is E_j E_i^-1, and a pair with a missing camera is 180 degrees off. GARD takes
    E_i^-1 E_j, relative to the first view, and does not mind a reversed translation.
    """

    def relative(poses: Sequence[Array | None], i: int, j: int) -> Array:
        a, b, first = (np.asarray(poses[k]) for k in (i, j, origin))
        return (
            first @ np.linalg.inv(a) @ b @ np.linalg.inv(first) if paper else b @ np.linalg.inv(a)
        )

    origin, errors = next((k for k, pose in enumerate(found) if pose is not None), 0), []
    for i, j in combinations(range(len(true)), 2):
        if found[i] is None or found[j] is None:
            errors.append(180.0)
            continue
        a, b = relative(found, i, j), relative(true, i, j)
        turn = np.arccos(np.clip((np.trace(a[:3, :3].T @ b[:3, :3]) - 1) / 2, -1, 1))
        lengths = np.linalg.norm(a[:3, 3]) * np.linalg.norm(b[:3, 3]) + 1e-30
        cosine = np.clip(a[:3, 3] @ b[:3, 3] / lengths, -1, 1)
        errors.append(np.degrees(max(turn, np.arccos(abs(cosine) if paper else cosine))))
    return np.array(errors)


def auc(errors: Array, degrees: int) -> float:
    return float(100 * np.mean(errors[:, None] < np.arange(1, degrees + 1)))


def depth_scores(found: Array, true: Array) -> dict[str, float]:
    """After scaling by the medians. `coverage` is the share of true pixels that have a depth."""
    both = (true > 0) & (found > 0)
    coverage = {"coverage": 100 * both.sum() / max(np.count_nonzero(true), 1)}
    if not both.any():
        return coverage
    ratio = found[both] / true[both] * np.median(true[both]) / np.median(found[both])
    within = np.maximum(ratio, 1 / ratio) < 1.25
    return {"absrel": np.abs(ratio - 1).mean(), "delta1": 100 * within.mean(), **coverage}


def alignment(found: Array, true: Array) -> tuple[float, Array]:
    """The scale and rotation that take [n, 3] points `found` closest to `true` (Umeyama)."""
    a, b = found - found.mean(0), true - true.mean(0)
    turn = best_turn(a, b)
    return float((a @ turn.T * b).sum() / (a**2).sum()), turn


def cloud_scores(found: Array, true: Array) -> dict[str, float]:
    """Of two clouds in metres, each thinned to one point in a voxel."""
    found, true = (
        cloud[np.unique(np.floor(cloud / _VOXEL) @ [1, 2**17, 2**34], return_index=True)[1]]
        for cloud in (found.astype(float), true.astype(float))
    )
    accuracy, completeness = to_cloud(found, true), to_cloud(true, found)
    precision, recall = (np.mean(gaps < F_THRESHOLD) for gaps in (accuracy, completeness))
    return {
        "accuracy": accuracy.mean(),
        "completeness": completeness.mean(),
        "fscore": float(200 * precision * recall / (precision + recall + 1e-30)),
    }


def psnr(a: Array, b: Array) -> float:
    """Of two byte images. Equal ones score 60, so that means stay finite."""
    return min(cv2.PSNR(a, b), 60.0)


def ssim(a: Array, b: Array) -> float:
    """Wang et al.'s, with a Gaussian window of sigma 1.5, averaged over the channels."""

    def mean(x: Array) -> Array:
        return cv2.GaussianBlur(x, (11, 11), 1.5)[5:-5, 5:-5]

    a, b = a / 255, b / 255
    ma, mb = mean(a), mean(b)
    spread, joint = mean(a * a + b * b) - ma**2 - mb**2, mean(a * b) - ma * mb
    light = (2 * ma * mb + 0.01**2) / (ma**2 + mb**2 + 0.01**2)
    return float(np.mean(light * (2 * joint + 0.03**2) / (spread + 0.03**2)))
