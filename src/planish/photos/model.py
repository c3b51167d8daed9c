"""The trained parts of the photo model, and its file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch

from planish.core.errors import ModelError
from planish.core.files import as_path
from planish.core.storage import Stored
from planish.photos.networks.backbone import Backbone
from planish.photos.networks.tensors import crc_of
from planish.photos.parts import PARTS

SHIPPED = Path(__file__).parent / "weights" / "photos.safetensors"
_SHIPPED_BACKBONE = "95deb2bf"  # the checksum of DINOv2-small, which that file does not hold

_NAME_OF_ROLE = {spec.role: name for name, spec in PARTS.items()}


@dataclass
class TrainedPart:
    network: Any
    sizes: dict[str, Any]  # the arguments that build it
    recipe: dict[str, Any]
    backbone: dict[str, str] | None  # its `identity`, for a part on tokens


@dataclass
class PhotoModel:
    """Some or all of the parts, by name. An attribute for each role gives its network, or None."""

    kind: ClassVar = "views"

    parts: dict[str, TrainedPart] = field(default_factory=dict)

    def __getattr__(self, role: str) -> Any:
        if role not in _NAME_OF_ROLE:
            raise AttributeError(role)
        part = self.parts.get(_NAME_OF_ROLE[role])
        return part.network if part else None

    @classmethod
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> PhotoModel:
        stored = Stored.load(Path(path))
        if stored.kind != cls.kind:
            raise ModelError(
                f"{path} holds a model of the kind '{stored.kind}', not one for photos"
            )
        try:
            parts = {
                n: _load_part(n, about, stored) for n, about in stored.details["parts"].items()
            }
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{path} is not a model that planish knows") from error
        for part in parts.values():
            if part.backbone and Path(path) == SHIPPED:
                part.backbone.setdefault("checksum", _SHIPPED_BACKBONE)
        return cls(parts)

    @classmethod
    def named(cls, path: str | os.PathLike[str] | None) -> PhotoModel:
        """The model that a caller names, or the shipped one."""
        return cls.load() if path is None else cls.load(as_path(path, "model"))

    def require(self, roles: Iterable[str], name: object) -> None:
        for role in roles:
            if getattr(self, role) is None:
                raise ModelError(f"{name} has no {_NAME_OF_ROLE[role]}")

    def stored(self, precision: torch.dtype = torch.float32) -> Stored:
        """As the file holds it: tensors named PART.KEY, and each part's sizes and recipe."""
        tensors = {
            f"{name}.{key}": tensor.to("cpu", precision).contiguous().numpy()
            for name, part in self.parts.items()
            for key, tensor in part.network.state_dict().items()
        }
        about = {
            name: {"sizes": part.sizes, "recipe": part.recipe, "backbone": part.backbone}
            for name, part in self.parts.items()
        }
        return Stored(self.kind, tensors, {"parts": about})

    def checksum(self) -> str:
        """The CRC-32 of all weights."""
        return crc_of(w for part in self.parts.values() for w in part.network.state_dict().values())

    def suited_to(self, backbone: Backbone) -> PhotoModel:
        """Without the parts that were trained on another backbone."""
        return PhotoModel(
            {
                name: part
                for name, part in self.parts.items()
                if not part.backbone or backbone.matches(part.backbone)
            }
        )

    def to(self, device: torch.device) -> PhotoModel:
        for part in self.parts.values():
            part.network.to(device)
        return self


def _load_part(name: str, about: dict[str, Any], stored: Stored) -> TrainedPart:
    with torch.random.fork_rng([]):
        network = PARTS[name].network_class()(**about["sizes"])
    state = {k: torch.tensor(stored.tensors[f"{name}.{k}"]).float() for k in network.state_dict()}
    network.load_state_dict(state, assign=True)
    return TrainedPart(network.requires_grad_(False), **about)
