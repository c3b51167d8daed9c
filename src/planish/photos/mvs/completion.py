"""The trained depth head and its file, and completing one view's depth with it."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import torch

from planish.core.arrays import Array
from planish.core.errors import ModelError
from planish.core.storage import Stored
from planish.photos.networks.depth_head import DepthHead, Evidence, Sizes

SHIPPED = Path(__file__).parents[1] / "weights" / "depth.safetensors"


@dataclass
class DepthModel:
    kind: ClassVar = "depth"

    head: DepthHead
    calibration: list[float] = field(default_factory=list)  # the weights of `confidence.py`
    recipe: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> DepthModel:
        stored = Stored.load(path)
        if stored.kind != cls.kind:
            raise ModelError(f"{path} holds a model of the kind '{stored.kind}', not a depth head")
        try:
            with torch.random.fork_rng([]):
                head = DepthHead(
                    stored.details["channels"], Sizes(**stored.details.get("sizes", {}))
                )
            head.load_state_dict({k: torch.tensor(stored.tensors[k]) for k in head.state_dict()})
            return cls(head, stored.details["calibration"], stored.details["recipe"])
        except (LookupError, TypeError, RuntimeError) as error:
            raise ModelError(f"{path} is not a model that planish knows") from error

    def stored(self, precision: torch.dtype = torch.float32) -> Stored:
        tensors = {
            key: own.to("cpu", precision).numpy() for key, own in self.head.state_dict().items()
        }
        details: dict[str, Any] = {"calibration": self.calibration, "recipe": self.recipe}
        details |= {"channels": self.head.channels, "sizes": self.head.sizes._asdict()}
        return Stored(self.kind, tensors, details)

    @torch.inference_mode()
    def complete(self, evidence: Evidence) -> tuple[Array, Array]:
        """[H, W] inverse depth, and the logit of the chance that it is right."""
        prediction = self.head(Evidence(*(tensor[None] for tensor in evidence)))
        return (-prediction.log_depth[0, 0]).exp().numpy(), prediction.logit[0, 0].numpy()


@cache
def shipped_model() -> DepthModel:
    return DepthModel.load(SHIPPED)
