"""PD-LTS as a `Model`, from the authors' checkpoint or from one trained here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.devices import torch_device
from planish.core.storage import Stored
from planish.geometry import neighbours
from planish.points.model.estimate import ESTIMATE
from planish.points.pdlts import network, patches


@dataclass
class PdltsModel:
    kind: ClassVar = "points.pdlts"
    name: ClassVar = "custom"
    # Each tile gets its own unit sphere, which brings its spacing near that of the training data.
    whole: ClassVar = 65_536
    tile: ClassVar = 10_000
    hops: ClassVar = 4
    at_once: ClassVar = 1
    moves_points: ClassVar = True
    finds_outliers: ClassVar = False

    weights: dict[str, Tensor]
    device: str = "cpu"

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor | Array], device: str) -> PdltsModel:
        """Fails unless the tensors make a network that runs."""
        device = torch_device(device).type
        weights = {name: torch.as_tensor(tensor).float() for name, tensor in tensors.items()}
        with torch.no_grad():
            outputs = network.run(weights, torch.eye(3)[None])
        if not outputs or not outputs[-1].isfinite().all():
            raise ValueError("the tensors are not those of PD-LTS")
        return cls(weights, device)

    @classmethod
    def from_checkpoint(cls, path: Path, device: str) -> PdltsModel:
        with path.open("rb") as file:  # given a name, PyTorch would go by its extension
            content = torch.load(file, map_location="cpu", weights_only=True)
        return cls.from_tensors(content.get("state_dict", content), device)

    def stored(self) -> Stored:
        tensors = {name: tensor.detach().cpu().numpy() for name, tensor in self.weights.items()}
        return Stored(self.kind, tensors, {})

    @property
    def checksum(self) -> str:
        return self.stored().checksum()

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        """The paper's network has no use for a `context`."""
        out = np.zeros(len(points), ESTIMATE)
        weights = {name: tensor.to(self.device) for name, tensor in self.weights.items()}
        out["move"] = move = patches.moves(weights, points, threads)
        out["normal"] = normals = neighbours.normals(points + move)
        across = np.square(np.einsum("ij,ij->i", move, normals))
        out["noise"] = np.sqrt(across[neighbours.nearest(points, 16)[0]].mean(1))
        return out
