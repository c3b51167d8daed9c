"""Training planish's own network."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.devices import torch_device
from planish.core.errors import ModelError
from planish.core.storage import Stored
from planish.learning.run import rate_share
from planish.learning.soap import Soap
from planish.points.backends.tensors import TensorBackend
from planish.points.denoiser import GraphModel
from planish.points.loading import load_model
from planish.points.model.network import Architecture
from planish.points.training.backend import GradientBackend
from planish.points.training.crop import Crop
from planish.points.training.crops import Crops
from planish.points.training.loss import crop_loss
from planish.points.training.recipe import Recipe

_DECAY = 0.01
# Each crop has its own threshold for halting. Some have none, to show what halting would forgo.
_SPREAD, _UNHALTED = 1.25, 0.25

# A new network should barely move the points, and each layer should add little to the state.
_GAINS = {
    "update": 0.3,
    "gate": 0.3,
    "gather": 0.5,
    "shift": 0.3,
    "stretch": 0.1,
    "rotation": 0.02,
    "mix": 0.7,
    "key": 0.5,
    "query": 0.5,
    "scalars": 0.5,
    "vectors": 0.5,
    "query_bias": 0.0,
    "hidden_bias": 0.0,
    "0.scalars": 1.0,
    "0.vectors": 1.0,
}
# The weights through which a new layer or stage reaches the state or the points.
_OUTLETS = ("scalars", "vectors", "prior", "gather", "update", "gate", "stretch", "rotation")
_FAINT = 0.03


def random_weights(architecture: Architecture, rng: np.random.Generator) -> dict[str, Array]:
    weights = {}
    for name, shape in architecture.shapes().items():
        gain = _GAINS.get(name, _GAINS.get(name.rpartition(".")[2], 1.0))
        weights[name] = rng.normal(0, gain / np.sqrt(shape[0]), shape).astype(np.float32)
    return weights


def grown(model: GraphModel, sizes: Mapping[str, Any], rng: np.random.Generator) -> GraphModel:
    """`model` with more stages, layers or channels, which at first add next to nothing."""
    architecture = Architecture.of(asdict(model.architecture) | dict(sizes))
    weights = random_weights(architecture, rng)
    for name, old in model.weights.items():
        if name not in weights or np.greater(old.shape, weights[name].shape).any():
            raise ValueError("the model to start from can only grow")
    for name, weight in weights.items():
        if (known := model.weights.get(name)) is not None:
            weight[..., : known.shape[-1]] *= _FAINT
            weight[tuple(map(slice, known.shape))] = known
        elif name.endswith(_OUTLETS):
            weight *= _FAINT
    return GraphModel(architecture, weights)


def _teacher(name: str | None) -> GraphModel | None:
    if name is None:
        return None
    model = load_model(name)
    if not isinstance(model, GraphModel):
        raise ModelError(f"{name} cannot teach, since it is not a default network")
    return model.first_pass or model


class GraphLearner:
    shard = 3

    def __init__(
        self, recipe: Recipe, start: GraphModel | None, device: str, resumed: bool
    ) -> None:
        """A new run gives the network all its inputs. A resumed one keeps its architecture."""
        rng = np.random.default_rng(recipe.seed)
        sizes = {} if resumed else {"sensors": True, "checks": True} | recipe.sizes
        if start is None:
            architecture = Architecture.of(sizes)
            start = GraphModel(architecture, random_weights(architecture, rng))
        else:
            start = grown(start, sizes, rng)
        self.recipe, self.architecture = recipe, start.architecture
        self.device, self.teacher = torch_device(device).type, _teacher(recipe.teacher)
        self.weights = {n: torch.tensor(w, requires_grad=True) for n, w in start.weights.items()}
        self.parameters = list(self.weights.values())
        self.optimiser = Soap(self.parameters, _DECAY)
        self.optimiser_state = self.optimiser.state

    def draw(self, crops: Crops, rng: np.random.Generator) -> Crop:
        return crops.draw(rng, self.architecture.sensors)

    def loss(self, crops: Sequence[Crop], rng: np.random.Generator) -> Tensor:
        """The weights and their optimiser stay on the CPU, since they are small."""
        ops = GradientBackend() if self.device == "cpu" else TensorBackend(self.device)
        weights = {name: weight.to(self.device) for name, weight in self.weights.items()}
        priors = (
            np.array([crop.prior(rng) for crop in crops]) if self.architecture.informed else None
        )
        thresholds = None
        if (halting := self.architecture.halting) is not None:
            to_the_end = rng.random(len(crops)) < _UNHALTED
            thresholds = halting + rng.uniform(-_SPREAD, _SPREAD, len(crops))
            thresholds[to_the_end] = -np.inf
        return crop_loss(self.architecture, weights, crops, ops, priors, thresholds, self.teacher)

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        share = rate_share(step, self.recipe.steps)
        self.optimiser.step(gradients, self.recipe.rate * share, step)

    def stored(self) -> Stored:
        weights = {name: weight.detach().numpy() for name, weight in self.weights.items()}
        return GraphModel(self.architecture, weights).stored()
