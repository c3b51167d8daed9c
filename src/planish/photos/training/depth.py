"""Training the depth head, while worker processes render more scenes for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.files import writing
from planish.core.storage import Stored
from planish.learning.graphed import Graphed
from planish.learning.muon import Muon
from planish.learning.run import Run, rate_share
from planish.photos.mvs.completion import DepthModel
from planish.photos.networks.depth_head import TOLERANCE, DepthHead, Evidence, Prediction, Sizes
from planish.photos.training.data import TrainingData
from planish.photos.training.depth_augmentation import augmented
from planish.photos.training.depth_examples import Example, examples_in, scene_files

SIZES = Sizes(28, (32, 48, 64, 96), 3, (16, 32, 32), (128, 4))
_RATE = 2.5e-3
_MARGIN = 4  # patches that a crop leaves out, in each direction
_GROWTH = 0.8  # the share of the steps over which scenes are added


@dataclass(frozen=True)
class DepthRecipe:
    scenes: int
    steps: int
    batch: int
    seed: int = 0


def train_head(
    data: Sequence[Path],
    recipe: DepthRecipe,
    folder: Path,
    device: torch.device,
    processes: int,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> DepthModel:
    """Train, or resume with any batch. `folder` keeps the examples, checkpoint and head."""
    with writing(folder):
        folder.mkdir(exist_ok=True)
    about: dict[str, Any] = {"scenes": recipe.scenes, "steps": recipe.steps, "seed": recipe.seed}
    about |= {"data": TrainingData.of(data).names}
    output = folder / "head.safetensors"
    if output.exists() and (finished := DepthModel.load(output)).recipe == about:
        return finished
    run, gpus = Run(output, about, "steps"), [device] if device.type == "cuda" else []
    with (
        scene_files(data, recipe.seed, recipe.scenes, folder, processes) as files,
        torch.random.fork_rng(gpus),
    ):
        scenes = [examples_in(next(files), device)]
        torch.manual_seed(recipe.seed)
        fresh = DepthModel(DepthHead(len(Evidence(*scenes[0][0][:-1]).semantic), SIZES))
        learner = Learner(DepthModel.load(run.checkpoint) if run.resumed else fresh, recipe, device)

        def gradients_at(step: int) -> tuple[float, list[Tensor]]:
            while len(scenes) < recipe.scenes * min(step / (_GROWTH * recipe.steps), 1):
                scenes.append(examples_in(next(files), device))
            return learner.gradients(scenes, step)

        run.descend(learner, gradients_at, recipe.steps, report)
    return DepthModel.load(output)


class Learner:
    """Muon on a trapezoidal schedule."""

    def __init__(self, model: DepthModel, recipe: DepthRecipe, device: torch.device) -> None:
        self.model, self.recipe = model, recipe
        self.weights = list(model.head.to(device).parameters())
        self.optimiser = Muon(self.weights)
        self.optimiser_state = self.optimiser.state
        self._graphed = Graphed(self._loss_and_gradients)

    def gradients(self, scenes: Sequence[list[Example]], step: int) -> tuple[float, list[Tensor]]:
        """On crops of random views. Later scenes are likelier, since they came later."""
        rng = np.random.default_rng([self.recipe.seed, step])
        torch.manual_seed(int(rng.integers(2**63)))
        chosen = (scenes[int(len(scenes) * share**0.6)] for share in rng.random(self.recipe.batch))
        crops = (_cropped(views[rng.integers(len(views))], rng) for views in chosen)
        loss, *gradients = self._graphed(*map(torch.stack, zip(*crops, strict=True)))
        return loss.item(), gradients

    def _loss_and_gradients(self, *batch: Tensor) -> list[Tensor]:
        evidence, truth = augmented(Evidence(*batch[:-1]), batch[-1])
        loss = _loss(self.model.head(evidence), evidence, truth)
        return [loss.detach(), *(g.contiguous() for g in torch.autograd.grad(loss, self.weights))]

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        self.optimiser.step(gradients, _RATE * rate_share(step, self.recipe.steps), step)

    def stored(self) -> Stored:
        return self.model.stored()


def _cropped(example: Example, rng: np.random.Generator) -> Example:
    """To a random window of whole patches."""
    patches = Evidence(*example[:-1]).semantic.shape[1:]
    window = np.array([rng.integers(_MARGIN + 1, size=2), np.subtract(patches, _MARGIN)])
    crops = []
    for maps in example:
        (top, left), (height, width) = (maps.shape[1] // patches[0] * window).tolist()
        crops.append(maps[:, top : top + height, left : left + width])
    return crops


def _loss(prediction: Prediction, evidence: Evidence, truth: Tensor) -> Tensor:
    """The error of the depth, its slopes and its completions, and each chance's cross-entropy."""
    known, truth = truth.isfinite(), truth.nan_to_num()

    def error(log_depth: Tensor) -> Tensor:
        gap = (log_depth - truth).abs()
        return (known * (gap + 0.04 * (gap / 0.02).log1p())).mean()

    def cross_entropy(logits: Tensor, log_depths: Tensor, step: int = 1) -> Tensor:
        right = (known & ((log_depths - truth).abs() < TOLERANCE))[..., ::step, ::step]
        return functional.binary_cross_entropy_with_logits(logits, right.float())

    def slope_error(step: int, axis: int) -> Tensor:
        gaps, mask = (
            (prediction.log_depth - truth)[..., ::step, ::step],
            known[..., ::step, ::step],
        )
        return ((gaps * mask).diff(dim=axis).abs() * ~mask.diff(dim=axis)).mean()

    slopes = sum(slope_error(step, axis) for step in (2, 8) for axis in (2, 3))
    chances = cross_entropy(prediction.logit, prediction.log_depth.detach())
    chances += cross_entropy(prediction.trust, evidence.log_depths, 2)
    return (
        error(prediction.log_depth)
        + 0.6 * error(prediction.completions)
        + 0.25 * slopes
        + 0.12 * chances
    )
