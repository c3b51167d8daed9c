"""Training PD-LTS with the paper's recipe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from planish.core.devices import torch_device
from planish.core.storage import Stored
from planish.geometry import neighbours
from planish.points.pdlts import network
from planish.points.pdlts.flow import track_norms
from planish.points.pdlts.model import PdltsModel
from planish.points.pdlts.sizes import PUBLISHED, random_weights
from planish.points.training.crop import Crop
from planish.points.training.crops import Crops
from planish.points.training.recipe import Recipe
from planish.points.training.targets import assign

_STAGED = 5.3  # each of Heavy's modules but the last aims to divide the noise by this
_LEARNED = ("weight", "bias", "beta")


class PdltsLearner:
    def __init__(self, recipe: Recipe, start: PdltsModel | None, device: str) -> None:
        device = torch_device(device).type
        sizes = replace(PUBLISHED[recipe.network], **recipe.sizes)
        weights = start.weights if start else random_weights(sizes, recipe.seed)
        self.weights = {
            name: weight.to(device, copy=True).requires_grad_(name.endswith(_LEARNED))
            for name, weight in sorted(weights.items())
        }
        self.parameters = [weight for weight in self.weights.values() if weight.requires_grad]
        self.shard = recipe.batch  # BatchNorm needs the whole batch
        self.recipe, self.device = recipe, device
        self.optimiser_state = {
            f"{name}.{index}": torch.zeros_like(parameter)
            for name in ("momentum", "variance")
            for index, parameter in enumerate(self.parameters)
        }

    def draw(self, crops: Crops, rng: np.random.Generator) -> Crop:
        return crops.patch(rng)

    def loss(self, crops: Sequence[Crop], rng: np.random.Generator) -> Tensor:
        """The earth mover's distance of each module's output, in units of 1 % of the radius."""
        noisy = torch.tensor(np.stack([crop.noisy for crop in crops]), dtype=torch.float32)
        outputs = network.run(self.weights, noisy.to(self.device), training=True)
        errors = []
        for stage, output in enumerate(outputs, 1):
            left = _STAGED**-stage if stage < len(outputs) else 0
            for crop, points in zip(crops, output.view(noisy.shape), strict=True):
                target = crop.clean + rng.normal(0, left * crop.noise[:, None], crop.clean.shape)
                units = np.full(len(target), neighbours.spacing(crop.clean))
                rows = assign(points.detach().cpu().double().numpy(), target, units, strict=True)
                errors.append(points - torch.from_numpy(target[rows]).to(points))
        return 1e4 * torch.stack(errors).square().sum(2).mean()

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        state, count = list(self.optimiser_state.values()), len(self.parameters)
        adam(
            self.parameters,
            list(gradients),
            state[:count],
            state[count:],
            [],
            [torch.tensor(float(step)) for _ in range(count)],
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.recipe.rate * min(1, 4 * (1 - step / self.recipe.steps)),
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
        track_norms(self.weights, 2)

    def stored(self) -> Stored:
        return PdltsModel(self.weights).stored()
