"""The trained parts of the photo model, and its file."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from planish.core.errors import ModelError
from planish.core.storage import Stored
from planish.photos.networks.backbone import Backbone
from planish.photos.networks.decoder import Decoder
from planish.photos.networks.denoiser import Denoiser
from planish.photos.networks.descriptors import Matcher, Tracker
from planish.photos.networks.tensors import crc_of
from planish.photos.restore.deblurrer import Deblurrer
from planish.photos.restore.gauge import Gauge

SHIPPED = Path(__file__).parent / "weights" / "photos.safetensors"
_SHIPPED_BACKBONE = "95deb2bf"  # the checksum of DINOv2-small, which that file does not hold

# In the order of training: each part learns on what those before it give.
NETWORKS: dict[str, type[nn.Module]] = {
    "gauge": Gauge,
    "deblurrer": Deblurrer,
    "tracker": Tracker,
    "denoiser": Denoiser,
    "matcher": Matcher,
    "decoder": Decoder,
}
ON_TOKENS = ("denoiser", "matcher", "decoder")  # these belong to one backbone


@dataclass
class Part:
    network: Any
    sizes: dict[str, Any]  # the arguments that build it
    recipe: dict[str, Any]
    backbone: dict[str, str] | None  # its `identity`, for a part on tokens


@dataclass
class PhotoModel:
    """Some or all of the parts. Each is also an attribute: `model.gauge` is that network."""

    kind: ClassVar = "views"

    parts: dict[str, Part] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name not in NETWORKS:
            raise AttributeError(name)
        return self.parts[name].network if name in self.parts else None

    @classmethod
    def load(cls, path: str | os.PathLike[str] = SHIPPED) -> "PhotoModel":
        stored = Stored.load(Path(path))
        if stored.kind != cls.kind:
            raise ModelError(
                f"{path} holds a model of the kind '{stored.kind}', not one for photos"
            )
        try:
            parts = {n: _part(n, about, stored) for n, about in stored.details["parts"].items()}
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{path} is not a model that planish knows") from error
        for part in parts.values():
            if part.backbone and Path(path) == SHIPPED:
                part.backbone.setdefault("checksum", _SHIPPED_BACKBONE)
        return cls(parts)

    def stored(self, precision: torch.dtype = torch.float32) -> Stored:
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
        """Of all weights."""
        return crc_of(w for part in self.parts.values() for w in part.network.state_dict().values())

    def suited_to(self, backbone: Backbone) -> "PhotoModel":
        """Without the parts that were trained on another backbone."""
        return PhotoModel(
            {
                name: part
                for name, part in self.parts.items()
                if not part.backbone or backbone.matches(part.backbone)
            }
        )

    def to(self, device: torch.device) -> "PhotoModel":
        for part in self.parts.values():
            part.network.to(device)
        return self


def _part(name: str, about: dict[str, Any], stored: Stored) -> Part:
    with torch.random.fork_rng([]):
        network = NETWORKS[name](**about["sizes"])
    state = {k: torch.tensor(stored.tensors[f"{name}.{k}"]).float() for k in network.state_dict()}
    network.load_state_dict(state, assign=True)
    return Part(network.requires_grad_(False), **about)
