"""The settings of a training run. They decide its result, and are stored with it."""

from dataclasses import dataclass, field
from typing import Any

from planish.core.errors import InputError

NETWORKS = ("default", "pdlts-light", "pdlts-heavy")

# crop, batch, rate
_USUAL = {
    "default": (768, 6, 4e-3),
    "pdlts-light": (1024, 16, 2e-3),
    "pdlts-heavy": (1024, 8, 5e-4),
}


@dataclass
class Recipe:
    network: str = "default"
    points: int = 20_000_000  # to train on, in all
    seed: int = 0
    crop: int = 0  # points in an example; here and below, 0 is the network's usual value
    batch: int = 0  # examples in a step
    rate: float = 0
    sizes: dict[str, Any] = field(default_factory=dict)  # changes to the architecture
    teacher: str | None = None  # the name or path of a model to distil

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise InputError(f"the network must be one of {', '.join(NETWORKS)}")
        if self.teacher and self.network != "default":
            raise InputError("only the default network learns from a teacher")
        crop, batch, rate = _USUAL[self.network]
        self.crop, self.batch, self.rate = self.crop or crop, self.batch or batch, self.rate or rate
        if not (self.points > 0 and self.batch > 0 and self.rate > 0 and self.seed >= 0):
            raise InputError("points, batch and rate must be positive, and the seed not negative")
        if self.crop < 128:
            raise InputError("a crop needs at least 128 points")

    @property
    def steps(self) -> int:
        return -(-self.points // (self.crop * self.batch))
