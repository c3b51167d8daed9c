"""The depth head's examples: what stereo makes of rendered scenes, made in worker processes."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from planish.core.storage import Stored
from planish.photos.inference import Inference, load_inference
from planish.photos.mvs.measurement import measure
from planish.photos.networks.depth_head import Evidence
from planish.photos.training.data import TrainingData
from planish.photos.training.depth_scenes import posed_scene, rendered_views

VIEW_SIZE = (448, 336)
_FIELDS = (*Evidence._fields, "truth")

Example = Sequence[Tensor]  # the fields of `Evidence`, and the [1, H, W] log depth: NaN for the sky


@contextmanager
def scene_files(
    data: Sequence[Path], seed: int, count: int, folder: Path, processes: int
) -> Iterator[Iterator[Path]]:
    """That many files in `folder`, in order, each made unless it is there."""
    workers = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        yield workers.map(partial(_scene_file, tuple(data), folder, seed), range(count))
    finally:
        workers.shutdown(cancel_futures=True)


def examples_in(path: Path, device: torch.device) -> list[Example]:
    """One for each view, in float16."""
    tensors = Stored.load(path).tensors
    return list(zip(*(torch.from_numpy(tensors[name]).to(device) for name in _FIELDS), strict=True))


@cache
def _worker_state(data: tuple[Path, ...]) -> tuple[TrainingData, Inference]:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    return TrainingData.of(data, VIEW_SIZE), load_inference(device="cpu")


def _scene_file(data: tuple[Path, ...], folder: Path, seed: int, index: int) -> Path:
    path = folder / f"scene-{seed}-{index}.safetensors"
    if path.exists():
        return path
    training, inference = _worker_state(data)
    draw = partial(rendered_views, training.generator)
    scene = posed_scene(draw, inference, np.random.default_rng([seed, index]))
    measurement, views = measure(scene.views, scene.cameras, scene.sparse, 1), []
    for view, level in measurement.pyramid.levels.items():
        size = level.camera.size
        depth = cv2.resize(scene.truths[view], size, interpolation=cv2.INTER_NEAREST_EXACT)
        truth = torch.from_numpy(np.log(np.where(depth > 0, depth, np.nan)))[None]
        views.append((*measurement.evidence(view), truth))
    stacks = (torch.stack(own).half().numpy() for own in zip(*views, strict=True))
    Stored("examples", dict(zip(_FIELDS, stacks, strict=True)), {}).save(path)
    return path
