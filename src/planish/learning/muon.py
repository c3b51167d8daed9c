"""Muon: momentum made orthogonal for each matrix (Jordan et al., 2024), and Adam for the rest.

It needs no eigenbases, so it suits networks whose matrices are too large for SOAP.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE = 0.9, 0.95
_QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it take singular values close to 1


class Muon:
    """With `orthogonal` off, this is plain Adam."""

    def __init__(self, weights: Sequence[Tensor], orthogonal: bool = True) -> None:
        self.weights, self.state = weights, {}
        for index, weight in enumerate(weights):
            self.state[f"{index}.momentum"] = torch.zeros_like(weight)
            if weight.ndim < 2 or not orthogonal:
                self.state[f"{index}.variance"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float, step: int) -> None:
        """Take step number `step`, counted from 0."""
        correction = (1 - _VARIANCE ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        for index, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            momentum = self.state[f"{index}.momentum"].lerp_(gradient, 1 - _MOMENTUM)
            if (variance := self.state.get(f"{index}.variance")) is not None:
                variance.lerp_(gradient.square(), 1 - _VARIANCE)
                weight.addcdiv_(momentum, variance.sqrt() + 1e-10, value=-rate * correction)
            else:
                ahead = gradient.lerp(momentum, _MOMENTUM).flatten(1)
                size = 0.2 * max(ahead.shape) ** 0.5  # that of Adam's steps
                weight.sub_(_orthogonal(ahead).reshape(weight.shape), alpha=rate * size)


def _orthogonal(x: Tensor) -> Tensor:
    if x.shape[0] > x.shape[1]:
        return _orthogonal(x.T).T
    x = x / (x.norm() + 1e-20)
    a, b, c = _QUINTIC
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
