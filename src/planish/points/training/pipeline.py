"""The point network's gradients on a GPU.

The weights and their optimiser stay on the CPU, since they are small. The device works on the next
gradient while the optimiser takes the last, so each is one step old.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from planish.geometry.kernels.order import distinct
from planish.learning.graphed import Graphed
from planish.points.backends.devices import backend_for
from planish.points.backends.tensors import TensorBackend
from planish.points.model import network
from planish.points.training import targets
from planish.points.training.batch import Batch
from planish.points.training.crops import Crops
from planish.points.training.graph import GraphLearner, batch_for
from planish.points.training.replay import MOST_CROPS, PACK, Replay


def _pack(
    architecture: network.Architecture, crops: Crops, size: int, seed: int, number: int
) -> Batch:
    rng, drawn, points = np.random.default_rng([seed, number]), [], 0
    while points < size:
        crop = crops.draw(rng, architecture.sensors)
        drawn.append(crop := crop.take(distinct(crop.noisy)[0]))
        points += len(crop.noisy)
    return batch_for(architecture, drawn, rng, size)


class Pipeline:
    def __init__(self, learner: GraphLearner, crops: Crops, processes: int, device: str) -> None:
        recipe, self._learner, self._ops = learner.recipe, learner, backend_for(device)
        self._packs = -(-recipe.batch * recipe.crop // PACK)
        draw = partial(_pack, learner.architecture, crops, PACK, recipe.seed)
        self.replay = Replay(draw, self._packs, processes, device)
        size = sum(parameter.numel() for parameter in learner.parameters)
        self._weights = torch.zeros(size, device=device)
        self._sent, self._received = (
            torch.zeros(n, pin_memory=device == "cuda") for n in (size, size + 1)
        )
        self._pending = torch.empty(0)  # the weights at which the device is working
        plain = type(self._ops) is TensorBackend  # which waits for the device, as no graph may
        self._targets = targets.by_kernels if plain else targets.by_triton
        self._launch = self._loss_and_gradient if plain else Graphed(self._loss_and_gradient)

    def gradients_at(self, step: int) -> tuple[float, list[Tensor]]:
        if not len(self._pending):
            self._start(step)
        if self._weights.is_cuda:
            torch.cuda.synchronize()
        weights, result = self._pending, self._received.clone()
        self._start(step + 1)
        gradients = torch.autograd.grad(weights, self._learner.parameters, result[1:])
        return float(result[0]), list(gradients)

    def _start(self, step: int) -> None:
        self.replay.choose(np.random.default_rng([self._learner.recipe.seed, step]))
        weights = network.with_rotations(self._learner.weights, torch)
        self._pending = torch.cat([weight.flatten() for weight in weights.values()])
        self._weights.copy_(self._sent.copy_(self._pending.detach()), non_blocking=True)
        self._received.copy_(self._launch(self._weights)[0], non_blocking=True)

    def _loss_and_gradient(self, flat: Tensor) -> list[Tensor]:
        flat, crops = flat.detach().requires_grad_(), self._packs * MOST_CROPS
        weights, batch = self._ops.unpacked(flat, self._learner.weights), self.replay.batch()
        loss = self._learner.loss_on(self._ops, self._targets, weights, batch, crops, skip=False)
        return [torch.cat([loss.detach()[None], *torch.autograd.grad(loss, flat)])]
