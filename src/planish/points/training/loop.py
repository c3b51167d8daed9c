"""The training loop. A step depends only on the state, the seed and the step's number."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from planish.errors import InputError, ModelError
from planish.points.estimate import Model
from planish.points.model import GraphModel
from planish.points.models import ModelLike, load_model
from planish.points.pdlts.model import PdltsModel
from planish.points.training.crops import Crops
from planish.points.training.graph import GraphLearner
from planish.points.training.learner import Learner
from planish.points.training.pdlts import PdltsLearner
from planish.points.training.recipe import Recipe
from planish.points.training.shapes import Shape
from planish.storage import Stored
from planish.threads import one_torch_thread, thread_count

_SAVE_EVERY = 60  # seconds
_CLIP = 2  # times the usual norm of a gradient


def checkpoint_of(output: Path) -> Path:
    return output.with_name(output.name + ".checkpoint")


def train(
    shapes: Sequence[Shape],
    output: Path,
    recipe: Recipe,
    *,
    start: ModelLike = None,
    device: str = "cpu",
    threads: int | None = None,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Train from scratch or from `start`, or go on from the checkpoint beside `output`."""
    checkpoint = checkpoint_of(output)
    run = {**asdict(recipe), "shapes": [shape.name for shape in shapes]}
    resumed = Stored.load(checkpoint) if checkpoint.exists() else None
    if resumed:
        _check_same(resumed.details.get("recipe", {}), run, checkpoint)
        start = checkpoint
    learner = _learner(recipe, None if start is None else load_model(start), device)
    state = {"step": 0, "norm": 0.0}
    if resumed:
        state = resumed.details["state"]
        for name, tensor in learner.optimiser_state.items():
            tensor.copy_(torch.from_numpy(resumed.tensors[f"optimiser.{name}"]))

    def save(path: Path, **details: Any) -> None:
        model = learner.stored()
        optimiser = learner.optimiser_state if details else {}
        tensors = {f"optimiser.{name}": t.cpu().numpy() for name, t in optimiser.items()}
        details |= {**model.details, "recipe": run}
        Stored(model.kind, {**model.tensors, **tensors}, details).save(path)

    crops, saved = Crops(shapes, recipe.crop), -np.inf
    shards = range(0, recipe.batch, learner.shard)
    serial = one_torch_thread() if isinstance(learner, GraphLearner) else nullcontext()
    with serial, ThreadPoolExecutor(thread_count(threads)) as pool:
        for step in range(int(state["step"]), recipe.steps):
            if time.monotonic() > saved + _SAVE_EVERY:
                save(checkpoint, state={**state, "step": step})
                saved = time.monotonic()
            results = list(pool.map(partial(_shard, learner, crops, recipe, step), shards))
            gradients = results[0][1]
            for _, more in results[1:]:
                torch._foreach_add_(gradients, more)
            norm = float(torch.stack(torch._foreach_norm(gradients)).norm())
            if 0 < norm < np.inf:
                usual = state["norm"] or norm
                clipped = min(norm, _CLIP * usual)
                state["norm"] = usual + 0.05 * (clipped - usual)
                torch._foreach_mul_(gradients, clipped / norm)
                learner.step(gradients, step)
            report(step + 1, sum(loss for loss, _ in results))
    save(output)
    checkpoint.unlink(missing_ok=True)


def _learner(recipe: Recipe, start: Model | None, device: str) -> Learner:
    try:
        if recipe.network == "default" and isinstance(start, GraphModel | None):
            return GraphLearner(recipe, start)
        if recipe.network != "default" and isinstance(start, PdltsModel | None):
            return PdltsLearner(recipe, start, device)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"these sizes do not suit the {recipe.network} network: {error}"
        ) from error
    raise ModelError(f"the model to start from is not a {recipe.network} network")


def _check_same(before: dict[str, Any], now: dict[str, Any], checkpoint: Path) -> None:
    """A run may be resumed with another length, and with no other change."""
    changed = [name for name in now if name != "points" and before.get(name) != now[name]]
    if changed:
        raise InputError(
            f"{checkpoint} is from a run with other {', '.join(changed)}. "
            "Repeat its settings to resume, or delete it to start again."
        )


def _shard(
    learner: Learner, crops: Crops, recipe: Recipe, step: int, first: int
) -> tuple[float, list[Tensor]]:
    rng = np.random.default_rng([recipe.seed, step, first])
    count = min(learner.shard, recipe.batch - first)
    loss = (
        learner.loss([learner.draw(crops, rng) for _ in range(count)], rng) * count / recipe.batch
    )
    return loss.item(), list(torch.autograd.grad(loss, learner.parameters))
