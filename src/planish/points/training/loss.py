"""The point network's loss: earth mover's or point-to-source distance, point-to-plane, labels."""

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
from planish.points.training.crop import Crop

_APART = 1e5  # between the crops of a batch
_SURFACE, _NOISE, _OUTLIER, _VOLUME = 0.8, 0.03, 0.2, 0.12  # weights beside the target's distance
_EARLY = 0.1  # the weight of each stage but the last
_HARM = 2.0  # the further weight of the error beyond three quarters of the noise that was given
_NOISE_POWER = -0.3  # a crop's weight is its noise to this power, so that slight noise matters too


def assign(points: Array, clean: Array, units: Array, strict: bool = False) -> Array:
    """The earth mover's match, by auction: a row of `clean` for each point, of spacing `units`."""
    candidates, most, step = (32, 64.0, 0.1) if strict else (12, 16.0, 0.32)
    return auction(
        points, clean, neighbours.nearest(clean, candidates, points)[0], units, most, step
    )


def _single(array: Array) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))


class _Batch:
    """Crops as one cloud in spatial order, too far from each other to be neighbours."""

    def __init__(self, crops: Sequence[Crop]) -> None:
        which = np.repeat(np.arange(len(crops)), [len(crop.noisy) for crop in crops])
        joined = Crop.join(crops)
        offset = which[:, None] * np.array([_APART, 0, 0])
        joined.noisy, joined.clean = joined.noisy + offset, joined.clean + offset
        rows = distinct(joined.noisy)[0]
        rows = rows[spatial_order(joined.noisy[rows])]
        self.truth, self.which = joined.take(rows), which[rows]
        self.even = np.array([crop.spacing is not None for crop in crops])
        members = self.which == np.arange(len(crops))[:, None]
        self.mean = members / members.sum(1, keepdims=True)  # [crops, n]: the mean of each crop

    def rms(self, squared: Tensor) -> Tensor:
        """From [..., n] to [..., crops], under a pseudo-Huber loss that is linear past 2."""
        return (8 * ((1 + squared / 4).sqrt() - 1) @ _single(self.mean.T) + 1e-5).sqrt()


def crop_loss(
    architecture: network.Architecture,
    weights: network.Weights,
    crops: Sequence[Crop],
    ops: network.Backend,
    priors: Array | None = None,
) -> Tensor:
    """The error of every stage's points, and that of the last stage's noise level and labels."""
    batch = _Batch(crops)
    truth, prior = batch.truth, None if priors is None else priors[batch.which]
    points, steps = [truth.noisy], []
    for stage in network.run(architecture, weights, truth.noisy, ops, prior, truth.context):
        assert stage.projections is not None
        steps.append((torch.from_numpy(stage.projections) * stage.move.cpu()[:, None]).sum(2))
        points.append(stage.points)
    scale = stage.graph.scale.astype(np.float64)
    position = _position_loss(batch, np.stack(points), torch.stack(steps), scale)
    return position + _label_loss(truth, stage.scalars.cpu(), scale)


def _position_loss(batch: _Batch, points: Array, steps: Tensor, scale: Array) -> Tensor:
    """The RMS distance to a target point and to the surface, in units of `scale` [n].

    `points` [stages + 1, n, 3] lie before and after the `steps` [stages, n, 3]. Where the clean
    points are evenly spaced, targets are matched one to one, which rewards sliding into even
    spacing. Elsewhere a point's target is its own source, so scan lines stay in place.
    """
    clean, normals, starts, last = batch.truth.clean, batch.truth.normals, points[:-1], points[-1]
    on_surface = normals.any(1)
    target, slides = clean.copy(), batch.even[batch.which] & on_surface
    if slides.any():
        target[slides] = clean[slides][assign(last[slides], clean[slides], 0.6 * scale[slides])]
    near = neighbours.closest(clean, last)
    to_target = _single((starts - target) / scale[:, None]) + steps
    to_nearest = _single((starts - clean[near]) / scale[:, None]) + steps
    left = batch.rms((to_nearest * _single(normals[near])).sum(2).square())
    given = batch.rms(_single(np.einsum("ij,ij->i", points[0] - clean, normals) / scale).square())

    volume = batch.mean @ ~on_surface
    errors = batch.rms(to_target.square().sum(2)) * _single(np.where(batch.even, 1, 0.5 + volume))
    errors = errors + _SURFACE * left + _HARM * (left - 0.75 * given - 0.01).relu()
    level = batch.mean @ (batch.truth.noise / scale) + 0.3 * volume + 0.03
    by_stage = torch.tensor([_EARLY] * (len(steps) - 1) + [1.0])
    return by_stage @ errors @ _single(level**_NOISE_POWER / len(level))


def _label_loss(truth: Crop, scalars: Tensor, scale: Array) -> Tensor:
    """Huber's loss on the log noise, and cross-entropy for being an outlier or in a volume."""
    level = _single(np.log(truth.noise / scale + network.NOISE_FLOOR) + network.NOISE_SHIFT)
    noise = functional.smooth_l1_loss(scalars[:, network.NOISE_CHANNEL], level, beta=0.3)
    logits = scalars[:, [network.OUTLIER_CHANNEL, network.VOLUME_CHANNEL]] - network.LOGIT_SHIFT
    labels = _single(np.column_stack([truth.outlier, truth.in_volume]))
    wrong = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none").mean(0)
    return _NOISE * noise + _OUTLIER * wrong[0] + _VOLUME * wrong[1]
