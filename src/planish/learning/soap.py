"""SOAP: Adam in the eigenbasis of each matrix's gradient covariances (Vyas et al., 2024).

Matrices of one shape are stepped as a batch, since a small network has many small ones.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from planish.learning.adam import Adam

_ADAM = Adam(beta1=0.95, beta2=0.99, epsilon=1e-12)
_SHAMPOO_BETA = 0.99  # the decay of the covariances G Gᵀ (left) and Gᵀ G (right)
_LONGEST = 3  # learning rates: the most that one step changes a rotated entry
_REFRESH = 20  # steps between eigenbases


class Soap:
    """`decay` is decoupled weight decay, as in AdamW."""

    def __init__(self, weights: Sequence[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        groups = defaultdict(list)
        for index, weight in enumerate(weights):
            groups[torch.atleast_2d(weight).shape].append(index)
        self.groups = list(groups.values())
        self.state: dict[str, Tensor] = {}
        for group, ((rows, columns), members) in enumerate(groups.items()):
            for name in ("momentum", "variance"):
                self.state[f"{group}.{name}"] = torch.zeros(len(members), rows, columns)
            for side, size in (("left", rows), ("right", columns)):
                self.state[f"{group}.{side}"] = torch.zeros(len(members), size, size)
                self.state[f"{group}.{side}_basis"] = torch.eye(size).repeat(len(members), 1, 1)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float, step: int) -> None:
        """Take step number `step`, counted from 0."""
        correction = _ADAM.bias_correction(step)
        for group, members in enumerate(self.groups):
            names = ("momentum", "variance", "left", "right", "left_basis", "right_basis")
            momentum, variance, left, right, u, v = (self.state[f"{group}.{n}"] for n in names)
            gradient = torch.stack([gradients[i] for i in members]).view_as(momentum)
            _ADAM.update_momentum(momentum, gradient)
            left.lerp_(gradient @ gradient.mT, 1 - _SHAMPOO_BETA)
            right.lerp_(gradient.mT @ gradient, 1 - _SHAMPOO_BETA)
            if step % _REFRESH == 0 or step < _REFRESH:
                old_u, old_v = u.clone(), v.clone()
                for covariance, basis in ((left, u), (right, v)):
                    basis.copy_(torch.linalg.eigh(covariance.double())[1])
                # Carry the variances over to the new bases, as those of independent entries.
                variance.copy_((u.mT @ old_u).square() @ variance @ (old_v.mT @ v).square())
            rotated = _ADAM.direction(u.mT @ momentum @ v, variance, u.mT @ gradient @ v)
            # A young basis is fitted to the very gradients that it rotates, which leaves variances
            # of next to nothing, and rounding errors over those are huge.
            update = u @ rotated.clamp(-_LONGEST / correction, _LONGEST / correction) @ v.mT
            for index, change in zip(members, update, strict=True):
                weight = self.weights[index]
                weight.mul_(1 - rate * self.decay).sub_(
                    change.view_as(weight), alpha=rate * correction
                )
