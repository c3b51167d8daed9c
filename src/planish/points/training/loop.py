"""Training a point denoiser."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from planish.core.devices import torch_device
from planish.core.errors import InputError, ModelError
from planish.core.threads import one_torch_thread, thread_count
from planish.learning.run import Run
from planish.points.denoiser import GraphModel
from planish.points.loading import ModelLike, load_model
from planish.points.model.estimate import Model
from planish.points.pdlts.model import PdltsModel
from planish.points.training.crops import Crops
from planish.points.training.graph import GraphLearner
from planish.points.training.learner import Learner
from planish.points.training.pdlts import PdltsLearner
from planish.points.training.pipeline import Pipeline
from planish.points.training.recipe import Recipe
from planish.points.training.shapes import Shape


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
    run = Run(output, {**asdict(recipe), "shapes": [shape.name for shape in shapes]}, "points")
    device, start = torch_device(device).type, run.checkpoint if run.resumed else start
    model = None if start is None else load_model(start)
    learner = _learner(recipe, model, device, run.resumed is not None)
    crops, shards = Crops(shapes, recipe.crop), range(0, recipe.batch, learner.shard)

    def on_threads(step: int) -> tuple[float, list[Tensor]]:
        results = list(pool.map(partial(_shard, learner, crops, recipe, step), shards))
        gradients = results[0][1]
        for _, more in results[1:]:
            torch._foreach_add_(gradients, more)
        return sum(loss for loss, _ in results), gradients

    with ExitStack() as stack:
        gradients_at, cores = on_threads, thread_count(threads)
        pool = stack.enter_context(ThreadPoolExecutor(cores))
        if isinstance(learner, GraphLearner):
            stack.enter_context(one_torch_thread())
            if device == "cuda":
                pipeline = Pipeline(learner, crops, max(cores - 1, 1), device)
                stack.callback(pipeline.replay.shutdown, cancel_futures=True)
                gradients_at = pipeline.gradients_at
        run.descend(learner, gradients_at, recipe.steps, report)


def _learner(recipe: Recipe, start: Model | None, device: str, resumed: bool) -> Learner:
    try:
        if recipe.network == "default" and isinstance(start, GraphModel | None):
            return GraphLearner(recipe, start, device, resumed)
        if recipe.network != "default" and isinstance(start, PdltsModel | None):
            return PdltsLearner(recipe, start, device)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"these sizes do not suit the {recipe.network} network: {error}"
        ) from error
    raise ModelError(f"the model to start from is not a {recipe.network} network")


def _shard(
    learner: Learner, crops: Crops, recipe: Recipe, step: int, first: int
) -> tuple[float, list[Tensor]]:
    rng = np.random.default_rng([recipe.seed, step, first])
    count = min(learner.shard, recipe.batch - first)
    loss = (
        learner.loss([learner.draw(crops, rng) for _ in range(count)], rng) * count / recipe.batch
    )
    # A stage has no gradient if all points halt before it.
    return loss.item(), list(torch.autograd.grad(loss, learner.parameters, materialize_grads=True))
