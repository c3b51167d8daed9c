"""The sizes of PD-LTS Light and Heavy, and new weights of those sizes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from planish.points.pdlts.flow import track_norms

_STAGE_END = 96  # a graph layer of this width ends a stage
_SECOND_STAGE = (24, 24, 24, _STAGE_END)


@dataclass(frozen=True)
class PdltsSizes:
    modules: int = 1
    augmented: int = 48  # half of them are set to zero
    invertible_layers: int = 12
    graph_stages: int = 2
    first_stage: int = 8  # graph layers

    def __post_init__(self) -> None:
        sizes = (self.modules, self.augmented - 1, self.invertible_layers, self.first_stage)
        if min(sizes) < 1 or self.graph_stages not in (0, 1, 2):
            raise ValueError("sizes must be positive, and graph_stages 0, 1 or 2")

    @property
    def graph_widths(self) -> tuple[int, ...]:
        stages = [(32,) * (self.first_stage - 1) + (_STAGE_END,), _SECOND_STAGE]
        return sum(stages[: self.graph_stages], ())[: self.invertible_layers]


PUBLISHED = {
    "pdlts-light": PdltsSizes(),
    "pdlts-heavy": PdltsSizes(modules=3, augmented=32, invertible_layers=10, first_stage=6),
}


class _Builder:
    def __init__(self, seed: int) -> None:
        self.weights: dict[str, Tensor] = {}
        self.generator = torch.Generator().manual_seed(seed)

    def _uniform(self, bound: float, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-bound, bound, generator=self.generator)

    def linear(self, name: str, inputs: int, outputs: int) -> None:
        self.weights[f"{name}.weight"] = self._uniform(inputs**-0.5, outputs, inputs)
        self.weights[f"{name}.bias"] = self._uniform(inputs**-0.5, outputs)

    def unit(self, name: str, inputs: int, outputs: int, gain: float = 1) -> None:
        """A linear layer and its BatchNorm."""
        self.linear(f"{name}.0", inputs, outputs)
        for part, value in {"weight": gain, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            self.weights[f"{name}.1.{part}"] = torch.full((outputs,), float(value))

    def block(self, chain: str, at: int, width: int) -> None:
        """A monotone block and its ActNorm. The second of a layer starts with an activation."""
        inner, lead = f"{chain}.{at}.nnet.nnet", at // 2
        for index in range(1 - lead, 5 + lead, 2):
            self.weights[f"{inner}.{index}.beta"] = torch.tensor([0.5])
        for index, (inputs, outputs) in enumerate([(width, 64), (64, 64), (64, width)]):
            name = f"{inner}.{2 * index + lead}"
            self.linear(name, inputs, outputs)
            self.weights[f"{name}.u"] = self._uniform(1, outputs)
            self.weights[f"{name}.v"] = self._uniform(1, inputs)
        for part in ("weight", "bias"):
            self.weights[f"{name}.{part}"] *= 1e-3  # so that the block starts as the identity
            self.weights[f"{chain}.{at + 1}.{part}"] = torch.zeros(width)
        self.weights[f"{chain}.{at + 1}.initialized"] = torch.zeros(())

    def module(self, prefix: str, sizes: PdltsSizes) -> None:
        """The dimension augmentation, the graph layers with their adapters, and the flow."""
        width, h = 3 + sizes.augmented, 16
        augmentation = [(6, 32), (32, 32), (3, 32), (32, 32), (32, sizes.augmented)]
        for index, widths in enumerate(augmentation, 1):
            self.linear(f"{prefix}noise_params.linear{index}", *widths)
        if sizes.graph_stages:
            self.unit(f"{prefix}PreConv.conv", 6, h)
        for index, new in enumerate(sizes.graph_widths):
            hidden = max(new, 64)
            self.unit(f"{prefix}feat_Conv.{index}.convs.0", 2 * h, hidden)
            self.unit(f"{prefix}feat_Conv.{index}.convs.1", hidden, new)
            h = new if new == _STAGE_END else h + new
            self.unit(f"{prefix}AdaptConv.{index}.convs.0", h, 64)
            # Moves are a hundredth of the unit sphere, so the features start small.
            self.unit(f"{prefix}AdaptConv.{index}.convs.1", 64, width, gain=0.3)
        for index in range(sizes.invertible_layers):
            for at in (0, 2):
                self.block(f"{prefix}flow_assemblies.{index}.chain", at, width)


def random_weights(sizes: PdltsSizes, seed: int) -> dict[str, Tensor]:
    """Under the names of the authors' checkpoints."""
    builder = _Builder(seed)
    for index in range(sizes.modules):
        builder.module(f"modules.{index}." if sizes.modules > 1 else "", sizes)
    track_norms(builder.weights, 50)
    return builder.weights
