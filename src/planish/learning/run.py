"""A training run that can be interrupted. A step depends only on the state and its own number."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from planish.core.errors import InputError
from planish.core.storage import Stored

_SAVE_EVERY = 60  # seconds
_CLIP = 2  # times the running mean of the gradient's norm
_NORM_RATE = 0.05  # of that mean
_WARM_UP = 50  # steps
_COOL_DOWN = 0.7  # the last share of the run, in which the rate falls to zero


class Trainee(Protocol):
    optimiser_state: dict[str, Tensor]

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        """Take step number `step`, counted from 0."""

    def stored(self) -> Stored: ...


def check_resumable(
    path: Path, before: Mapping[str, Any], now: Mapping[str, Any], names: Iterable[str]
) -> None:
    """Refuse to resume the run at `path` if any of the settings `names` has changed."""
    if changed := [name for name in names if before.get(name) != now.get(name)]:
        raise InputError(
            f"{path} is from a run with other {', '.join(changed)}. "
            "Repeat its settings to resume, or delete it to start again."
        )


class Run:
    """The run that makes `output`. It may be resumed with another `length`, and no other change."""

    def __init__(self, output: Path, recipe: Mapping[str, Any], length: str) -> None:
        self.output, self.recipe = output, recipe
        self.checkpoint = output.with_name(output.name + ".checkpoint")
        self.resumed = Stored.load(self.checkpoint) if self.checkpoint.exists() else None
        before = self.resumed.details.get("recipe", {}) if self.resumed else recipe
        check_resumable(
            self.checkpoint, before, recipe, [name for name in recipe if name != length]
        )

    def descend(
        self,
        trainee: Trainee,
        gradients_at: Callable[[int], tuple[float, list[Tensor]]],
        steps: int,
        report: Callable[[int, float], None],
    ) -> None:
        """Train to the end. If the run is resumed, `trainee` has the checkpoint's weights."""
        state, saved = {"step": 0, "norm": 0.0}, -np.inf
        if self.resumed:
            state = self.resumed.details["state"]
            if state["step"] >= steps:
                raise InputError(
                    f"{self.checkpoint} has done {state['step']} steps, so the run cannot end "
                    f"after {steps}. Ask for a longer run, or delete it to start again."
                )
            for name, tensor in trainee.optimiser_state.items():
                tensor.copy_(torch.from_numpy(self.resumed.tensors[f"optimiser.{name}"]))
        for step in range(int(state["step"]), steps):
            if time.monotonic() > saved + _SAVE_EVERY:
                self._save(trainee, self.checkpoint, state={**state, "step": step})
                saved = time.monotonic()
            loss, gradients = gradients_at(step)
            norm = float(torch.stack(torch._foreach_norm(gradients)).norm())
            if 0 < norm < np.inf:
                mean_norm = state["norm"] or norm
                clipped = min(norm, _CLIP * mean_norm)
                state["norm"] = mean_norm + _NORM_RATE * (clipped - mean_norm)
                torch._foreach_mul_(gradients, clipped / norm)
                trainee.step(gradients, step)
            report(step + 1, loss)
        self._save(trainee, self.output)
        self.checkpoint.unlink(missing_ok=True)

    def _save(self, trainee: Trainee, path: Path, **details: Any) -> None:
        model = trainee.stored()
        optimiser = trainee.optimiser_state if details else {}
        tensors = {f"optimiser.{name}": t.cpu().numpy() for name, t in optimiser.items()}
        details |= {**model.details, "recipe": self.recipe}
        Stored(model.kind, {**model.tensors, **tensors}, details).save(path)


def rate_share(step: int, steps: int) -> float:
    """The share of the highest learning rate at `step`: a linear warm-up, a plateau, a linear
    decay.
    """
    return min((step + 1) / _WARM_UP, 1, (1 - step / steps) / _COOL_DOWN)
