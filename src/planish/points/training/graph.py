"""Training planish's own network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from planish.core.errors import ModelError
from planish.core.storage import Stored
from planish.learning.run import rate_share
from planish.learning.soap import Soap
from planish.points.backends.tensors import TensorBackend
from planish.points.denoiser import GraphModel
from planish.points.loading import load_model
from planish.points.model import network
from planish.points.model.prior import PRIOR
from planish.points.training.backend import GradientBackend
from planish.points.training.batch import Batch
from planish.points.training.crop import Crop
from planish.points.training.crops import Crops
from planish.points.training.loss import batch_loss
from planish.points.training.recipe import Recipe
from planish.points.training.sizes import random_weights, resized
from planish.points.training.targets import Targets, by_kernels

_DECAY = 0.01
# Each crop has its own threshold for halting. Some have none, to show what halting would forgo.
_SPREAD, _UNHALTED = 2.0, 0.25


def _teacher(name: str, device: str) -> tuple[network.Architecture, network.Weights]:
    model = load_model(name)
    if not isinstance(model, GraphModel):
        raise ModelError(f"{name} cannot teach, since it is not a default network")
    model = model.first_pass or model
    weights = network.with_rotations(model.weights)
    on_device = {name: torch.tensor(weight, device=device) for name, weight in weights.items()}
    return replace(model.architecture, halting=None), on_device


def batch_for(
    architecture: network.Architecture,
    crops: Sequence[Crop],
    rng: np.random.Generator,
    size: int | None = None,
) -> Batch:
    """With a random prior and threshold for each crop."""
    priors = [crop.prior(rng) if architecture.informed else np.zeros((), PRIOR) for crop in crops]
    thresholds = (architecture.halting or 0) + rng.uniform(-_SPREAD, _SPREAD, len(crops))
    thresholds[rng.random(len(crops)) < _UNHALTED] = -np.inf
    return Batch.of(crops, np.array(priors), thresholds, size)


class GraphLearner:
    shard = 3

    def __init__(
        self, recipe: Recipe, start: GraphModel | None, device: str, resumed: bool
    ) -> None:
        """A new run gives the network all its inputs. A resumed one keeps its architecture."""
        rng = np.random.default_rng(recipe.seed)
        sizes = {} if resumed else {"sensors": True, "checks": True} | recipe.sizes
        if start is None:
            architecture = network.Architecture.of(sizes)
            start = GraphModel(architecture, random_weights(architecture, rng))
        else:
            start = resized(start, sizes, rng)
        self.recipe, self.architecture = recipe, start.architecture
        self.teacher = _teacher(recipe.teacher, device) if recipe.teacher else None
        self.rate_share = partial(rate_share, steps=recipe.steps)
        self.weights = {n: torch.tensor(w, requires_grad=True) for n, w in start.weights.items()}
        self.parameters = list(self.weights.values())
        self.optimiser = Soap(self.parameters, _DECAY)
        self.optimiser_state = self.optimiser.state

    def draw(self, crops: Crops, rng: np.random.Generator) -> Crop:
        return crops.draw(rng, self.architecture.sensors)

    def loss(self, crops: Sequence[Crop], rng: np.random.Generator) -> Tensor:
        weights = network.with_rotations(self.weights, torch)
        batch = batch_for(self.architecture, crops, rng)
        return self.loss_on(GradientBackend(), by_kernels, weights, batch, len(crops), skip=True)

    def loss_on(
        self,
        ops: TensorBackend,
        targets: Targets,
        weights: network.Weights,
        batch: Batch,
        crops: int,
        skip: bool,
    ) -> Tensor:
        """The teacher never halts, and its weights must be on the device of `ops`."""
        taught, halts = None, self.architecture.halting is not None
        if self.teacher:
            *_, last = network.run(*self.teacher, batch.scan(False), ops, skip=False)
            taught = torch.as_tensor(last.geometry.points)
        scan, thresholds = batch.scan(self.architecture.informed), ops.array(batch.thresholds)
        stages = network.run(
            self.architecture, weights, scan, ops, thresholds if halts else None, skip
        )
        return batch_loss(stages, batch, crops, targets, halts, taught)

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        self.optimiser.step(gradients, self.recipe.rate * self.rate_share(step), step)

    def stored(self) -> Stored:
        weights = {name: weight.detach().numpy() for name, weight in self.weights.items()}
        return GraphModel(self.architecture, weights).stored()
