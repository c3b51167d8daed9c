"""What the training loop needs to know of a network."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from planish.learning.run import Trainee
from planish.points.training.crop import Crop
from planish.points.training.crops import Crops


class Learner(Trainee, Protocol):
    parameters: list[Tensor]
    shard: int  # crops whose gradient one thread computes

    def draw(self, crops: Crops, rng: np.random.Generator) -> Crop: ...

    def loss(self, crops: Sequence[Crop], rng: np.random.Generator) -> Tensor: ...
