"""Training the depth head on what stereo makes of rendered scenes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.arrays import Array
from planish.core.files import writing
from planish.core.storage import Stored
from planish.learning.muon import Muon
from planish.learning.run import Run, rate_share
from planish.photos.inference import Inference
from planish.photos.mvs.completion import DepthModel
from planish.photos.mvs.measurement import measure
from planish.photos.networks.depth_head import (
    CUES,
    TOLERANCE,
    DepthHead,
    Evidence,
    Prediction,
    Sizes,
)
from planish.photos.training.data import TrainingData
from planish.photos.training.depth_scenes import posed_scene, rendered_views

VIEW_SIZE = (448, 336)
SIZES = Sizes(28, (32, 48, 64, 96), 3, (16, 32, 32), (128, 4))
_BATCH, _RATE = 4, 3e-3
_MARGIN = 4  # patches that a crop leaves out, in each direction
_WITHOUT_FEATURES, _FEATURE_DROPOUT = 0.1, 0.25  # the shares of views, and of channels
_MISMATCHED = 0.3  # the share of views that get `_with_mismatches`, and its cues there
_MISMATCH_CUES = {"cost": 0.5, "farther": 0.05, "nearer": 0.05, "sweep quality": -0.7}
_MISMATCH_CUES |= {"support": -1, "sweep support": -1}


@dataclass(frozen=True)
class DepthRecipe:
    scenes: int
    steps: int
    seed: int = 0


def train_head(
    data: TrainingData,
    inference: Inference,
    recipe: DepthRecipe,
    folder: Path,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> DepthModel:
    """Train, or resume. `folder` keeps the examples, the checkpoint and the finished head."""
    with writing(folder):
        folder.mkdir(exist_ok=True)
    about, output = {**asdict(recipe), "data": data.names}, folder / "head.safetensors"
    if output.exists() and (finished := DepthModel.load(output)).recipe == about:
        return finished
    run = Run(output, about, "steps")
    examples = [
        example
        for scene in range(recipe.scenes)
        for example in _examples(data, inference, [recipe.seed, scene], folder)
    ]
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        fresh = DepthModel(DepthHead(len(examples[0][0].semantic), SIZES))
    learner = _Learner(DepthModel.load(run.checkpoint) if run.resumed else fresh, recipe.steps)

    def gradients_at(step: int) -> tuple[float, list[Tensor]]:
        rng = np.random.default_rng([recipe.seed, step])
        chosen = (examples[int(i)] for i in rng.integers(len(examples), size=_BATCH))
        drawn = [_augmented(evidence, truth, rng) for evidence, truth in chosen]
        *fields, truth = map(torch.stack, zip(*((*e, t) for e, t in drawn), strict=True))
        evidence = Evidence(*fields)
        loss = _loss(learner.model.head(evidence), evidence, truth)
        return loss.item(), [g.contiguous() for g in torch.autograd.grad(loss, learner.weights)]

    run.descend(learner, gradients_at, recipe.steps, report)
    return DepthModel.load(output)


def _examples(
    data: TrainingData, inference: Inference, seeds: list[int], folder: Path
) -> list[tuple[Evidence, Tensor]]:
    """One scene's views, in float16, each with its [1, H, W] true log depth. The sky's is NaN."""
    path, names = folder / "scene-{}-{}.safetensors".format(*seeds), (*Evidence._fields, "truth")
    if not path.exists():
        draw = partial(rendered_views, data.generator)
        scene = posed_scene(draw, inference, np.random.default_rng(seeds))
        measurement, views = measure(scene.views, scene.cameras, scene.sparse, 1), []
        for view, level in measurement.pyramid.levels.items():
            depth = cv2.resize(
                scene.truths[view], level.camera.size, None, 0, 0, cv2.INTER_NEAREST_EXACT
            )
            truth = torch.from_numpy(np.log(np.where(depth > 0, depth, np.nan)))[None]
            views.append((*measurement.evidence(view), truth))
        stacks = (torch.stack(own).half().numpy() for own in zip(*views, strict=True))
        tensors = dict(zip(names, stacks, strict=True))
        cameras = [level.camera for level in measurement.pyramid.levels.values()]
        tensors["K"] = np.array([camera.K for camera in cameras])
        tensors["pose"] = np.array([camera.world_to_camera for camera in cameras])
        Stored("examples", tensors, {}).save(path)
    tensors = Stored.load(path).tensors
    rows = zip(*(torch.from_numpy(tensors[name]) for name in names), strict=True)
    return [(Evidence(*row[:-1]), row[-1]) for row in rows]


def _augmented(
    evidence: Evidence, truth: Tensor, rng: np.random.Generator
) -> tuple[Evidence, Tensor]:
    """Cropped, mirrored, recoloured, with fewer features, and under a plane-preserving map."""

    def drawn(values: Array) -> Tensor:
        return torch.from_numpy(values).float()[:, None, None]

    def cropped(maps: Tensor) -> Tensor:
        (top, left), (height, width) = maps.shape[1] // patches[0] * window
        return maps[:, top : top + height, left : left + width].flip(mirror).float()

    mirror, patches = [-1] if rng.random() < 0.5 else [], evidence.semantic.shape[1:]
    window = np.array([rng.integers(_MARGIN + 1, size=2), np.subtract(patches, _MARGIN)])
    image, depths, cues, semantic, truth = map(cropped, (*evidence, truth))
    image = image[rng.permutation(3)] ** float(np.exp(rng.normal(0, 0.25)))
    image = (image * drawn(np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3)))).clamp(max=1)
    kept = rng.random(len(semantic)) > _FEATURE_DROPOUT
    semantic = semantic * drawn(kept * (rng.random() > _WITHOUT_FEATURES))

    y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in truth.shape[1:]), indexing="ij")
    offset, along_x, along_y = rng.uniform(-0.2, 0.2, 3)
    farthest = torch.cat([depths, truth]).nan_to_num(-np.inf).max().exp()
    plane = (offset + along_x * x + along_y * y) / farthest
    depths, truth = (-((-own).exp() + plane).log() for own in (depths, truth))
    evidence = Evidence(image, depths, cues, semantic)
    return _with_mismatches(evidence, rng) if rng.random() < _MISMATCHED else evidence, truth


def _with_mismatches(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """With blobs of unsupported, grossly wrong depth, as wide baselines leave in real photos."""
    height, width = evidence.image.shape[1:]

    def noise(cells: int | np.integer) -> Tensor:
        coarse = rng.standard_normal((cells, cells), np.float32)
        return torch.from_numpy(cv2.resize(coarse, (width, height), None, 0, 0, cv2.INTER_CUBIC))

    blobs = noise(rng.integers(3, 8)) + 0.2 * noise(25) > rng.uniform(0.3, 1.2)
    jumps = [rng.uniform(0.2, 0.7) * (noise(6) + 0.3 * noise(20)).round() for _ in range(2)]
    wrong = evidence.log_depths + torch.stack(jumps) + 0.2 * noise(4)
    cues = evidence.cues.clone()
    for name, value in _MISMATCH_CUES.items():
        cues[CUES.index(name)] = value + 0.1 * (value > -1) * noise(30)
    return evidence._replace(
        log_depths=torch.where(blobs, wrong, evidence.log_depths),
        cues=torch.where(blobs, cues, evidence.cues),
    )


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


class _Learner:
    """Muon on a trapezoidal schedule."""

    def __init__(self, model: DepthModel, steps: int) -> None:
        self.model, self.steps, self.weights = model, steps, list(model.head.parameters())
        self.optimiser = Muon(self.weights)
        self.optimiser_state = self.optimiser.state

    def step(self, gradients: Sequence[Tensor], step: int) -> None:
        self.optimiser.step(gradients, _RATE * rate_share(step, self.steps), step)

    def stored(self) -> Stored:
        return self.model.stored()
