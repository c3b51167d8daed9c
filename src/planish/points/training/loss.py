"""The point network's loss: earth mover's or point-to-source distance, point-to-plane, labels.

It stays on the batch's device, and no size in it depends on the data.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from planish.points.kernels import outputs
from planish.points.model import network
from planish.points.training.batch import Batch
from planish.points.training.targets import Targets

# Weights beside that of the distance to the target.
_SURFACE, _NOISE, _OUTLIER, _VOLUME, _HALTING = 0.8, 0.03, 0.2, 0.12, 0.1
_EARLY = 0.1  # the weight of each stage but the last
_FIRST_EXIT = 0.3  # that of the first stage at which points may halt
_HARM = 2.0  # the further weight of the error beyond three quarters of the noise that was given
_NOISE_POWER = -0.3  # a crop's weight is its noise to this power, so that slight noise matters too
_TAUGHT = 0.7  # the share of the way from the truth to a teacher's point at which the gradient aims
_SPACING = 0.6  # of evenly spaced points, in scale units
# In the cost of halting:
_ALONG = (0.3, 0.01)  # the weight of a move along the surface: if points are evenly spaced, or not
_RELABELLED = 0.1  # that of a new label
_EVEN_ODDS = 0.015  # the cost whose logit is 0


class _Means:
    """Over each of up to that many `crops`."""

    def __init__(self, which: Tensor, crops: int) -> None:
        members = (which[:, None] == torch.arange(crops, device=which.device)).float()
        self._members, self._counts = members, members.sum(0).clamp(min=1)
        present = members.amax(0)
        self.shares = present / present.sum()  # [crops]: for the mean over those that exist

    def __call__(self, values: Tensor) -> Tensor:
        """From [..., n] to [..., crops]."""
        return values.float() @ self._members / self._counts

    def rms(self, squared: Tensor) -> Tensor:
        """Under a pseudo-Huber loss that is linear past 2."""
        return (self(8 * ((1 + squared / 4).sqrt() - 1)) + 1e-5).sqrt()


@dataclass
class _Trace:
    """What each stage did to each point: [stages, n, ...], and zero once the point has halted."""

    points: Tensor  # [stages, n, 3]: after each stage
    scale: Tensor  # [n]: the unit of the steps
    steps: Tensor  # [stages, n, 3]: at a full share
    shares: Tensor
    leaving: Tensor
    outputs: Tensor  # [stages, n, OUTPUTS]

    @classmethod
    def of(cls, stages: Iterable[network.StageResult], count: int) -> _Trace:
        points, columns, tensor = [], [], torch.as_tensor
        for stage in stages:
            step = (tensor(stage.graph.projections) * stage.move[:, None]).sum(2)
            found = stage.scalars[:, : outputs.OUTPUTS]
            values = [step, tensor(stage.share), tensor(stage.leaving), found]
            if len(step) < count:
                rows = tensor(stage.graph.rows).long()
                values = [x.new_zeros(count, *x.shape[1:]).index_copy(0, rows, x) for x in values]
            columns.append(values)
            points.append(tensor(stage.geometry.points).clone())
        stacked = map(torch.stack, zip(*columns, strict=True))
        return cls(torch.stack(points), tensor(stage.geometry.scale), *stacked)

    @property
    def taken(self) -> Tensor:
        return self.steps * self.shares[..., None]

    def at_exit(self, values: Tensor) -> Tensor:
        """From [stages, n, channels] to [n, channels]."""
        return (values * self.leaving[..., None]).sum(0)

    def in_scale(self, offsets: Tensor) -> Tensor:
        return offsets.float() / self.scale[:, None]


def batch_loss(
    stages: Iterable[network.StageResult],
    batch: Batch,
    crops: int,
    targets: Targets,
    halts: bool,
    taught: Tensor | None = None,
) -> Tensor:
    """The error of every stage's points, and that of the noise level and labels at their exits.

    The batch has up to that many `crops`. `taught` [n, 3] is where a teacher took its points.
    """
    trace, mean = _Trace.of(stages, len(batch.noisy)), _Means(batch.which, crops)
    loss = _position_loss(batch, trace, mean, targets, halts, taught)
    loss = loss + _label_loss(batch, trace.at_exit(trace.outputs), trace.scale)
    return loss + _halting_loss(batch, trace) if halts else loss


def _position_loss(
    batch: Batch, trace: _Trace, mean: _Means, targets: Targets, halts: bool, taught: Tensor | None
) -> Tensor:
    """The RMS distance to a target point and to the surface, in units of the scale. An error's
    gradient reaches only the step that led to it.

    Distillation: a teacher's error is mostly noise that no network can remove, so taking it out of
    the gradient as a control variate leaves far less variance.
    """
    clean, normals, on_surface = batch.clean, batch.normals, batch.normals.any(1)
    target, near = targets(trace.points[-1], clean, batch.even & on_surface, _SPACING * trace.scale)
    steps = torch.cat([trace.taken[:-1], trace.at_exit(trace.taken)[None]])
    slopes = steps - steps.detach()

    def squared_error(truth: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
        squared = part(trace.in_scale(trace.points - truth) + slopes).square()
        if taught is not None:
            squared = squared - 2 * _TAUGHT * part(trace.in_scale(taught - truth)) * part(slopes)
        return squared.sum(2)

    across = normals[near]
    left = mean.rms(squared_error(clean[near], lambda x: (x * across).sum(-1, keepdim=True)))
    given = mean.rms((trace.in_scale(batch.noisy - clean) * normals).sum(1).square())

    volume = mean(~on_surface)
    errors = mean.rms(squared_error(clean[target], lambda x: x))
    errors = errors * torch.where(mean(batch.even) > 0.5, 1, 0.5 + volume)
    errors = errors + _SURFACE * left + _HARM * (left - 0.75 * given - 0.01).relu()
    level = mean(batch.noise / trace.scale) + 0.3 * volume + 0.03
    *early, last = (errors * level**_NOISE_POWER * mean.shares).sum(1)
    for stage, error in enumerate(early):
        last = last + error * (_FIRST_EXIT if halts and stage == network.FIRST_EXIT else _EARLY)
    return last


def _halting_loss(batch: Batch, trace: _Trace) -> Tensor:
    """Cross-entropy against what halting would have cost each point that went on.

    That is the squared move over the noise, mostly across the surface, plus the squared change in
    the probabilities of being an outlier or in a volume.
    """
    exits, later = slice(network.FIRST_EXIT, -1), slice(network.FIRST_EXIT + 1, None)
    with torch.no_grad():
        moves = (trace.taken.flip(0).cumsum(0).flip(0) - trace.taken + trace.steps)[later]
        across = (moves * batch.normals).sum(2).square()
        along = moves.square().sum(2) * batch.normals.square().sum(1) - across
        along *= _ALONG[1] + (_ALONG[0] - _ALONG[1]) * batch.even
        cost = (across + along) / (batch.noise / trace.scale + 0.008).square()
        now, final = (
            _logits(x).sigmoid() for x in (trace.outputs[exits], trace.at_exit(trace.outputs))
        )
        cost += _RELABELLED * (now - final).square().sum(2)
    logits = trace.outputs[exits, :, outputs.HALTING_CHANNEL] - outputs.HALTING_SHIFT
    labels = cost / (cost + _EVEN_ODDS)
    wrong = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return _HALTING * (wrong * (trace.shares[later] > 0)).sum() / len(trace.scale)


def _logits(found: Tensor) -> Tensor:
    """[..., 2]: of being an outlier, and of lying in a volume."""
    return found[..., outputs.OUTLIER_CHANNEL : outputs.VOLUME_CHANNEL + 1] - outputs.LOGIT_SHIFT


def _label_loss(batch: Batch, found: Tensor, scale: Tensor) -> Tensor:
    """Huber's loss on the log noise, and cross-entropy for being an outlier or in a volume."""
    level = (batch.noise / scale + outputs.NOISE_FLOOR).log() + outputs.NOISE_SHIFT
    noise = functional.smooth_l1_loss(found[:, outputs.NOISE_CHANNEL], level, beta=0.3)
    wrong = functional.binary_cross_entropy_with_logits(
        _logits(found), batch.labels, reduction="none"
    ).mean(0)
    return _NOISE * noise + _OUTLIER * wrong[0] + _VOLUME * wrong[1]
