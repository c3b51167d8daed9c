"""Running the whole method on scenes with known cameras, at each strength of blur."""

import time
import zlib
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError, ReconstructionError
from planish.core.threads import one_torch_thread
from planish.photos.evaluation.scoring import Outcome, Scores, score
from planish.photos.export.scene import Scene
from planish.photos.input.gathering import Album
from planish.photos.input.photo import Photo
from planish.photos.perception import Perception
from planish.photos.simulation.damage import Damage, compressed
from planish.photos.solver import Solver

_QUALITY = 90  # of the JPEG of a photo that is blurred here


def scenes_in(folder: Path, views: int | None = None) -> list[Scene]:
    """The scene in `folder`, or those in its folders, each cut down to its first `views`."""
    inside = [folder] if Scene.lies_in(folder) else sorted(folder.glob("*/"))
    scenes = [Scene.read(path) for path in inside if Scene.lies_in(path)]
    if not scenes:
        raise InputError(f"{folder} holds no scene with a cameras.json or a COLMAP model")
    for scene in scenes:
        scene.frames = scene.frames[:views]
    return scenes


def degraded(scene: Scene, level: str) -> dict[str, Array]:
    """The photos in the scene's folder of that name. Without one, the sharp ones are blurred."""
    photos = {}
    for frame in scene.frames:
        stem = frame.image.stem
        if level == "sharp":
            photos[stem] = frame.pixels()
        elif (scene.folder / level).is_dir():
            photos[stem] = Photo.of_file(scene.folder / level / frame.image.name).pixels()[0]
        else:
            rng = np.random.default_rng(zlib.crc32(f"{scene.folder.name}/{level}/{stem}".encode()))
            damage = Damage.of_level(level, max(frame.camera.size), rng)
            photos[stem] = compressed(damage.blur(frame.pixels()), _QUALITY)
    return photos


def trial(scene: Scene, level: str, perception: Perception, threads: int) -> Scores:
    inputs, started = degraded(scene, level), time.monotonic()
    solver = Solver(perception, threads)
    with one_torch_thread():
        solver.perceive(
            Album([Photo(n, n, p, (p.shape[1], p.shape[0])) for n, p in inputs.items()])
        )
        try:
            result = solver.solve()
            outcome, more = Outcome.of(result), {"reprojection": result.error}
        except ReconstructionError:
            outcome, more = Outcome(images={view.name: view.image for view in solver.views}), {}
    more["seconds"] = time.monotonic() - started
    return score(outcome, scene, inputs) | more
