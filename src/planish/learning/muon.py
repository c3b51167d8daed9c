"""Muon: momentum made orthogonal for each matrix (Jordan et al., 2024), and Adam for the rest.

It needs no eigenbases, so it suits networks whose matrices are too large for SOAP.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from planish.learning.adam import Adam
from planish.learning.graphed import Graphed

_ADAM = Adam(beta1=0.9, beta2=0.95, epsilon=1e-10)
_QUINTIC = (3.4445, -4.775, 2.0315)  # the odd polynomial that takes singular values close to 1
_ITERATIONS = 5
_ADAM_RMS = 0.2  # the usual size of an entry of Adam's step, which Muon's is scaled to


class Muon:
    """With `orthogonal` off, this is plain Adam."""

    def __init__(self, weights: Sequence[Tensor], orthogonal: bool = True) -> None:
        self.weights, self.state = weights, {}
        for index, weight in enumerate(weights):
            self.state[f"{index}.momentum"] = torch.zeros_like(weight)
            if weight.ndim < 2 or not orthogonal:
                self.state[f"{index}.variance"] = torch.zeros_like(weight)
        self._graphed_directions = Graphed(self._directions)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float, step: int) -> None:
        """Take step number `step`, counted from 0."""
        rates = [
            -rate * (_ADAM.bias_correction(step) if f"{index}.variance" in self.state else 1)
            for index in range(len(self.weights))
        ]
        moves = torch._foreach_mul(list(self._graphed_directions(*gradients)), rates)
        torch._foreach_add_(list(self.weights), moves)

    def _directions(self, *gradients: Tensor) -> list[Tensor]:
        directions = []
        for index, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            momentum = self.state[f"{index}.momentum"]
            _ADAM.update_momentum(momentum, gradient)
            if (variance := self.state.get(f"{index}.variance")) is not None:
                directions.append(_ADAM.direction(momentum, variance, gradient))
            else:
                nesterov = gradient.lerp(momentum, _ADAM.beta1).flatten(1)
                orthogonal = _newton_schulz(nesterov).to(weight.dtype).reshape(weight.shape)
                directions.append(_ADAM_RMS * max(nesterov.shape) ** 0.5 * orthogonal)
        return directions


def _newton_schulz(x: Tensor) -> Tensor:
    """Roughly U Vᵀ, for the matrix x = U S Vᵀ."""
    if x.shape[0] > x.shape[1]:
        return _newton_schulz(x.T).T
    x = x / (x.norm() + 1e-20)
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
