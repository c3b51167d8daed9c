"""Running the whole method on scenes with known cameras, at each strength of blur."""

import time
import zlib
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError, ReconstructionError
from planish.core.threads import one_torch_thread
from planish.photos.evaluation.scoring import Estimate, Scores, score
from planish.photos.export.dataset import Dataset
from planish.photos.frontend import run_frontend
from planish.photos.inference import Inference
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import PhotoSet
from planish.photos.pipeline import solve
from planish.photos.simulation.degradation import SimulatedPsf, compressed
from planish.photos.simulation.hardship import Hardship

_JPEG_QUALITY = 90  # of the JPEG of a photo that is blurred here


def scenes_in(folder: Path, count: int | None = None) -> list[Dataset]:
    """The scene in `folder`, or those in its folders, each cut down to its first `count` views."""
    inside = [folder] if Dataset.exists_in(folder) else sorted(folder.glob("*/"))
    scenes = [Dataset.read(path) for path in inside if Dataset.exists_in(path)]
    if not scenes:
        raise InputError(f"{folder} holds no scene with a cameras.json or a COLMAP model")
    for scene in scenes:
        scene.views = scene.views[:count]
    return scenes


def degraded(scene: Dataset, level: str) -> dict[str, Array]:
    """The photos in the scene's folder of that name. Without one, the sharp ones are blurred."""
    photos = {}
    for view in scene.views:
        stem = view.image.stem
        if level == "sharp":
            photos[stem] = view.pixels()
        elif (scene.folder / level).is_dir():
            photos[stem] = Photo.of_file(scene.folder / level / view.image.name).pixels()[0]
        else:
            rng = np.random.default_rng(zlib.crc32(f"{scene.folder.name}/{level}/{stem}".encode()))
            photos[stem] = _simulated(view.pixels(), level, rng)
    return photos


def _simulated(sharp: Array, level: str, rng: np.random.Generator) -> Array:
    if level == "hard":
        return Hardship.random(rng).photo(sharp, rng)
    psf = SimulatedPsf.of_level(level, max(sharp.shape), rng)
    return compressed(psf.blur(sharp), _JPEG_QUALITY)


def trial(scene: Dataset, level: str, inference: Inference, threads: int) -> Scores:
    """Reconstruct the scene from its photos at that level of blur, and score the result."""
    inputs, started = degraded(scene, level), time.monotonic()
    photos = [Photo(name, name, p, (p.shape[1], p.shape[0])) for name, p in inputs.items()]
    with one_torch_thread():
        frontend = run_frontend(PhotoSet(photos), inference, threads)
        try:
            result = solve(frontend, inference, threads)
            estimate, more = Estimate.of(result), {"reprojection": result.error}
        except ReconstructionError:
            estimate, more = Estimate(images={view.name: view.image for view in frontend.views}), {}
    more["seconds"] = time.monotonic() - started
    return score(estimate, scene, inputs) | more
