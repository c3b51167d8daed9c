"""What the training loop needs to know of a network."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from planish.points.training.crops import Crop, Crops
from planish.storage import Stored


class Learner(Protocol):
    parameters: list[Tensor]
    optimiser_state: dict[str, Tensor]
    shard: int  # crops whose gradient one thread computes

    def draw(self, crops: Crops, rng: np.random.Generator) -> Crop: ...

    def loss(self, crops: Sequence[Crop], rng: np.random.Generator) -> Tensor: ...

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        """Take step number `step`, counted from 0."""

    def stored(self) -> Stored: ...
