"""The point network's loss: earth mover's or point-to-source distance, point-to-plane, labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.arrays import Array
from planish.geometry import neighbours
from planish.geometry.kernels.matching import auction
from planish.geometry.kernels.order import distinct, spatial_order
from planish.points.backends.fused import KernelBackend
from planish.points.denoiser import GraphModel
from planish.points.model import network
from planish.points.model.graph import Scan
from planish.points.model.sensors import Sensor
from planish.points.training.crop import Crop

_APART = 1e5  # between the crops of a batch
# Weights beside that of the distance to the target.
_SURFACE, _NOISE, _OUTLIER, _VOLUME, _HALTING = 0.8, 0.03, 0.2, 0.12, 0.15
_EARLY = 0.1  # the weight of each stage but the last
_FIRST_EXIT = 0.3  # that of the first stage at which points may halt
_HARM = 2.0  # the further weight of the error beyond three quarters of the noise that was given
_NOISE_POWER = -0.3  # a crop's weight is its noise to this power, so that slight noise matters too
_TAUGHT = 0.7  # the share of the way from the truth to a teacher's point at which the gradient aims
# In the cost of halting:
_ALONG = (0.3, 0.01)  # the weight of a move along the surface: if points are evenly spaced, or not
_RELABELLED = 0.3  # that of a new label
_HEAVY_NOISE = 0.3  # in scale units. Beyond it, the weight grows with the square of the noise
_THOROUGH, _THOROUGH_GAIN = (Sensor.DEPTH_CAMERA, Sensor.MESH), 20  # whose clouds are small
_EVEN_ODDS = 0.15  # the cost whose label is a half
# The network's logit is steeper than the label's, so that few points have a share between 0 and 1.
# It is 0 well below even odds, where the label is nearly linear and rare large costs count in full.
_STEEPNESS, _LABEL_AT_ZERO = 2.5, -1.6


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


@dataclass
class _Trace:
    """What each stage did to each point: [stages, n, ...], and zero once the point has halted."""

    points: Array  # [stages + 1, n, 3]: before and after each stage
    scale: Array  # [n]: the unit of the steps
    steps: Tensor  # [stages, n, 3]: at a full share
    shares: Tensor
    leaving: Tensor
    outputs: Tensor  # [stages, n, OUTPUTS]

    @classmethod
    def of(cls, stages: Iterable[network.StageResult], start: Array) -> "_Trace":
        points, columns = [start], []
        for stage in stages:
            host, rows = stage.geometry.host, torch.from_numpy(stage.graph.rows).long()
            step = (_single(host(stage.graph.projections)) * stage.move.cpu()[:, None]).sum(2)
            outputs = stage.scalars[:, : network.OUTPUTS].cpu()
            values = step, _single(stage.share), _single(stage.leaving), outputs
            columns.append(
                [x.new_zeros(len(start), *x.shape[1:]).index_copy(0, rows, x) for x in values]
            )
            points.append(host(stage.geometry.points).copy())
        scale = host(stage.geometry.scale).astype(np.float64)
        return cls(np.stack(points), scale, *map(torch.stack, zip(*columns, strict=True)))

    @property
    def taken(self) -> Tensor:
        return self.steps * self.shares[..., None]

    def at_exit(self, values: Tensor) -> Tensor:
        """From [stages, n, channels] to [n, channels]."""
        return (values * self.leaving[..., None]).sum(0)


def crop_loss(
    architecture: network.Architecture,
    weights: network.Weights,
    crops: Sequence[Crop],
    ops: network.Backend,
    priors: Array | None = None,
    thresholds: Array | None = None,
    teacher: GraphModel | None = None,
) -> Tensor:
    """The error of every stage's points, and that of the noise level and labels at their exits.

    `priors` and the `thresholds` for halting have an entry for each crop. A `teacher` never halts.
    """
    batch = _Batch(crops)
    truth, halts = batch.truth, architecture.halting is not None
    scan = Scan(truth.noisy, truth.context, None if priors is None else priors[batch.which])
    threshold = None if thresholds is None else thresholds[batch.which]
    trace = _Trace.of(network.run(architecture, weights, scan, ops, threshold), truth.noisy)
    taught = None
    if teacher:
        stages = network.run(teacher.architecture, teacher.weights, scan, KernelBackend(), -np.inf)
        taught = list(stages)[-1].geometry.points
    loss, left = _position_loss(batch, trace, halts, taught)
    loss = loss + _label_loss(truth, trace.at_exit(trace.outputs), trace.scale)
    return loss + _halting_loss(batch, trace, left) if halts else loss


def _position_loss(
    batch: _Batch, trace: _Trace, halts: bool, taught: Array | None
) -> tuple[Tensor, Tensor]:
    """The RMS distance to a target point and to the surface, in units of the scale; and the share
    of each crop's noise that is left.

    Where the clean points are evenly spaced, targets are matched one to one, which rewards sliding
    into even spacing. Elsewhere a point's target is its own source, so scan lines stay in place.
    The gradient of an error reaches only the step that led to it.

    Distillation: the error of the points `taught` [n, 3] is mostly noise that no network can
    remove, so taking it out of the gradient as a control variate leaves far less variance.
    """
    clean, normals, points, scale = (
        batch.truth.clean,
        batch.truth.normals,
        trace.points,
        trace.scale,
    )
    on_surface, last = normals.any(1), points[-1]
    target, slides = clean.copy(), batch.even[batch.which] & on_surface
    if slides.any():
        target[slides] = clean[slides][assign(last[slides], clean[slides], 0.6 * scale[slides])]
    near = neighbours.closest(clean, last)
    steps = torch.cat([trace.taken[:-1], trace.at_exit(trace.taken)[None]])
    slopes = steps - steps.detach()

    def squared_error(truth: Array, part: Callable[[Tensor], Tensor]) -> Tensor:
        squared = part(_single((points[1:] - truth) / scale[:, None]) + slopes).square()
        if taught is not None:
            shared = part(_single(_TAUGHT * (taught - truth) / scale[:, None]))
            squared = squared - 2 * shared * part(slopes)
        return squared.sum(2)

    across = _single(normals[near])
    left = batch.rms(squared_error(clean[near], lambda x: (x * across).sum(-1, keepdim=True)))
    given = batch.rms(_single(np.einsum("ij,ij->i", points[0] - clean, normals) / scale).square())

    volume = batch.mean @ ~on_surface
    errors = batch.rms(squared_error(target, lambda x: x))
    errors = errors * _single(np.where(batch.even, 1, 0.5 + volume))
    errors = errors + _SURFACE * left + _HARM * (left - 0.75 * given - 0.01).relu()
    level = batch.mean @ (batch.truth.noise / scale) + 0.3 * volume + 0.03
    by_stage = torch.full((len(steps),), _EARLY)
    by_stage[network.FIRST_EXIT : network.FIRST_EXIT + halts], by_stage[-1] = _FIRST_EXIT, 1
    return by_stage @ errors @ _single(level**_NOISE_POWER / len(level)), left[-1] / given


def _halting_loss(batch: _Batch, trace: _Trace, left: Tensor) -> Tensor:
    """Cross-entropy against what halting would have cost each point that went on.

    A move m that is forgone raises the share of the noise s that is `left` [crops] by about
    m^2 / (2 s^2 left). The move counts mostly across the surface. To that comes the squared change
    in the probabilities of being an outlier or in a volume.
    """
    exits, later = slice(network.FIRST_EXIT, -1), slice(network.FIRST_EXIT + 1, None)
    with torch.no_grad():
        moves = (trace.taken.flip(0).cumsum(0).flip(0) - trace.taken + trace.steps)[later]
        normals = _single(batch.truth.normals)
        across = (moves * normals).sum(2).square()
        along = moves.square().sum(2) * normals.square().sum(1) - across
        along *= _single(np.where(batch.even[batch.which], *_ALONG))
        noise = batch.truth.noise / trace.scale + 0.008
        weight = np.maximum(noise / _HEAVY_NOISE, 1) ** 2
        weight[np.isin(batch.truth.context["sensor"], _THOROUGH)] *= _THOROUGH_GAIN
        cost = (across + along) * _single(weight / noise**2) / left.clamp(0.1, 1)[batch.which]
        now, final = (
            _logits(x).sigmoid() for x in (trace.outputs[exits], trace.at_exit(trace.outputs))
        )
        cost += _RELABELLED * (now - final).square().sum(2)
    logits = network.halting_logits(trace.outputs[exits]) / _STEEPNESS + _LABEL_AT_ZERO
    labels = cost / (cost + _EVEN_ODDS)
    wrong = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return _HALTING * (wrong * (trace.shares[later] > 0)).sum() / len(trace.scale)


def _logits(outputs: Tensor) -> Tensor:
    """[..., 2]: of being an outlier, and of lying in a volume."""
    return outputs[..., [network.OUTLIER_CHANNEL, network.VOLUME_CHANNEL]] - network.LOGIT_SHIFT


def _label_loss(truth: Crop, scalars: Tensor, scale: Array) -> Tensor:
    """Huber's loss on the log noise, and cross-entropy for being an outlier or in a volume."""
    level = _single(np.log(truth.noise / scale + network.NOISE_FLOOR) + network.NOISE_SHIFT)
    noise = functional.smooth_l1_loss(scalars[:, network.NOISE_CHANNEL], level, beta=0.3)
    labels = _single(np.column_stack([truth.outlier, truth.in_volume]))
    wrong = functional.binary_cross_entropy_with_logits(
        _logits(scalars), labels, reduction="none"
    ).mean(0)
    return _NOISE * noise + _OUTLIER * wrong[0] + _VOLUME * wrong[1]
