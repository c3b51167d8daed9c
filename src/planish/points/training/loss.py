"""What training minimises."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.arrays import Array
from planish.geometry import neighbours
from planish.geometry.kernels.matching import auction
from planish.geometry.kernels.order import distinct, spatial_order
from planish.points.model import network
from planish.points.training.crop import COLUMNS, Crop

_APART = 1e5  # crops share one cloud, too far from each other to be neighbours
_EARLY = 0.1  # the weight of each stage but the last
_HARM = 2.0  # the further weight of the error beyond three quarters of the noise that was given
_NOISE_POWER = -0.3  # a crop's weight is its noise to this power, so that slight noise matters too


def assign(points: Array, clean: Array, units: Array, strict: bool = False) -> Array:
    """The earth mover's match: a row of `clean` for each point. `units` is their spacing."""
    width, most, step = (32, 64.0, 0.1) if strict else (12, 16.0, 0.32)
    return auction(points, clean, neighbours.nearest(clean, width, points)[0], units, most, step)


def _single(array: Array) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))


def crop_loss(
    architecture: network.Architecture,
    weights: network.Weights,
    crops: Sequence[Crop],
    ops: network.Backend,
    priors: Array | None = None,
) -> Tensor:
    """Distance to a target point and to the surface, and the errors in noise level and kind.

    Where the clean points are evenly spaced, targets are matched one to one, which rewards sliding
    into even spacing. Elsewhere a point's target is its own source, so scan lines stay in place.
    """
    which = np.repeat(np.arange(len(crops)), [len(crop.noisy) for crop in crops])
    offset = which[:, None] * np.array([_APART, 0, 0])
    noisy = np.concatenate([crop.noisy for crop in crops]) + offset
    rows = distinct(noisy)[0]
    rows = rows[spatial_order(noisy[rows])]
    noisy, which = noisy[rows], which[rows]
    _, clean, normals, noise, stray, in_volume, context = (
        np.concatenate([getattr(crop, name) for crop in crops])[rows] for name in COLUMNS
    )
    clean += offset[rows]

    stages, points = [], noisy
    prior = None if priors is None else priors[which]
    for stage in network.run(architecture, weights, noisy, ops, prior, context):
        assert stage.projections is not None
        step = (torch.from_numpy(stage.projections) * stage.move.cpu()[:, None]).sum(2)
        stages.append((points, step))
        points = stage.points
    scale, scalars = stage.graph.scale.astype(np.float64), stage.scalars.cpu()
    starts, moves = np.stack([s for s, _ in stages]), torch.stack([m for _, m in stages])

    even, on_surface = np.array([crop.spacing is not None for crop in crops]), normals.any(1)
    target, slides = clean.copy(), even[which] & on_surface
    if slides.any():
        target[slides] = clean[slides][assign(points[slides], clean[slides], 0.6 * scale[slides])]
    near = neighbours.closest(clean, points)
    to_target = _single((starts - target) / scale[:, None]) + moves
    to_nearest = _single((starts - clean[near]) / scale[:, None]) + moves
    height = (to_nearest * _single(normals[near])).sum(2)

    mean = (which == np.arange(len(crops))[:, None]).astype(float)  # over each crop's points
    mean /= mean.sum(1, keepdims=True)

    def rms(squared: Tensor) -> Tensor:
        """Of each stage and crop. Errors past two units of scale count linearly."""
        return (8 * ((1 + squared / 4).sqrt() - 1) @ _single(mean.T) + 1e-5).sqrt()

    volume = mean @ ~on_surface
    errors = rms(to_target.square().sum(2)) * _single(np.where(even, 1, 0.5 + volume))
    left = rms(height.square())
    given = rms(_single(np.einsum("ij,ij->i", noisy - clean, normals) / scale).square())
    errors = errors + 0.8 * left + _HARM * (left - 0.75 * given - 0.01).relu()
    by_crop = _single((mean @ (noise / scale) + 0.3 * volume + 0.03) ** _NOISE_POWER / len(crops))
    by_stage = torch.tensor([_EARLY] * (len(stages) - 1) + [1.0])

    level = _single(np.log(noise / scale + network.NOISE_FLOOR) + network.NOISE_SHIFT)
    logits = scalars[:, [network.STRAY_CHANNEL, network.VOLUME_CHANNEL]] - network.LOGIT_SHIFT
    kinds = _single(np.column_stack([stray, in_volume]))
    wrong = functional.binary_cross_entropy_with_logits(logits, kinds, reduction="none").mean(0)
    return (
        by_stage @ errors @ by_crop
        + 0.03 * functional.smooth_l1_loss(scalars[:, network.NOISE_CHANNEL], level, beta=0.3)
        + wrong @ torch.tensor([0.2, 0.12])
    )
