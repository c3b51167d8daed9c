"""The invertible network of PD-LTS: monotone blocks and ActNorms, under the authors' names."""

from collections.abc import Callable, Mapping, Sequence
from math import sqrt

import torch
from torch import Tensor
from torch.nn import functional

from planish.points.model.network import within

Weights = Mapping[str, Tensor]

LIPSCHITZ = 0.98  # of each linear layer, which makes a block's inner network a contraction
_TOLERANCE = 1e-6
_MOST_ITERATIONS = 100


def _contraction(w: Weights) -> Callable[[Tensor], Tensor]:
    """An MLP on rows [n, c] with spectral normalisation and LipSwish, so that it is 1-Lipschitz."""
    steps: list[tuple[Tensor, Tensor | None]] = []
    for index in range(6):
        if (beta := w.get(f"{index}.beta")) is not None:
            steps.append((functional.softplus(beta), None))
        elif (matrix := w.get(f"{index}.weight")) is not None:
            norm = w[f"{index}.u"] @ matrix @ w[f"{index}.v"]
            steps.append((matrix / (norm / LIPSCHITZ).clamp(min=1), w[f"{index}.bias"]))

    def apply(x: Tensor) -> Tensor:
        for factor, bias in steps:
            if bias is None:
                x = x * torch.sigmoid(factor * x) / 1.1
            else:
                x = functional.linear(x, factor, bias)
        return x

    return apply


def _monotone(inner: Callable[[Tensor], Tensor], x: Tensor, sign: int) -> Tensor:
    """A monotone block (Ahn and others, 2022): the Cayley operator of the contraction `inner`.

    Fixed-point iteration solves w = sqrt(2) x - sign inner(w). The opposite sign is the inverse.
    """
    start = w = sqrt(2) * x
    for _ in range(_MOST_ITERATIONS):
        last, w = w, start - sign * inner(w)
        with torch.no_grad():
            if not (w - last).abs().max() > _TOLERANCE * (1 + w.abs().max()):
                break
    return sqrt(2) * w - x


class Flow:
    """Maps augmented points [n, c] to the latent space. `features[l]` is added before layer l."""

    def __init__(self, weights: Weights) -> None:
        self.layers: list[list[tuple[Callable[[Tensor], Tensor], Weights]]] = []
        while chain := within(weights, f"flow_assemblies.{len(self.layers)}.chain."):
            self.layers.append(
                [
                    (_contraction(within(chain, f"{at}.nnet.nnet.")), within(chain, f"{at + 1}."))
                    for at in (0, 2)
                ]
            )

    def forward(self, z: Tensor, features: Sequence[Tensor]) -> Tensor:
        for index, layer in enumerate(self.layers):
            z = z + features[index] if index < len(features) else z
            for inner, norm in layer:
                z = _monotone(inner, z, 1)
                if not norm.get("initialized", True):
                    _standardise(norm, z)
                z = (z + norm["bias"]) * norm["weight"].exp()
        return z

    def inverse(self, z: Tensor, features: Sequence[Tensor]) -> Tensor:
        for index, layer in reversed(list(enumerate(self.layers))):
            for inner, norm in reversed(layer):
                z = _monotone(inner, z * (-norm["weight"]).exp() - norm["bias"], -1)
            z = z - features[index] if index < len(features) else z
        return z


@torch.no_grad()
def _standardise(norm: Weights, z: Tensor) -> None:
    """Set an ActNorm so that its first batch has zero mean and unit variance."""
    norm["bias"].copy_(-z.mean(0))
    norm["weight"].copy_(-0.5 * z.var(0).clamp(min=0.2).log())
    norm["initialized"].fill_(1)


@torch.no_grad()
def track_norms(weights: Weights, iterations: int) -> None:
    """Power iteration: bring each layer's `u` and `v` to its top singular vectors."""
    for name, u in weights.items():
        if name.endswith(".u"):
            matrix, v = weights[name[:-1] + "weight"], weights[name[:-1] + "v"]
            for _ in range(iterations):
                v.copy_(functional.normalize(u @ matrix, dim=0))
                u.copy_(functional.normalize(matrix @ v, dim=0))
