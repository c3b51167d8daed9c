"""What training is given: photos, scenes with cameras, furniture and meshes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from planish.core.errors import InputError
from planish.geometry.mesh import Mesh
from planish.io.references import read_shape
from planish.photos.camera import RgbdImage
from planish.photos.export.dataset import Dataset, DatasetView
from planish.photos.input.photo import Photo
from planish.photos.input.stills import SUFFIXES
from planish.photos.simulation.props import Prop, TexturedMesh, furniture, normalise_prop
from planish.photos.simulation.scenes import SceneGenerator

VIEW_SIZE = (480, 320)
_MAX_SIDE = 1280  # larger photos are shrunk to it, which also makes them sharp


@dataclass
class TrainingData:
    generator: SceneGenerator
    scenes: list[Dataset]
    names: list[str]

    @classmethod
    def of(cls, paths: Sequence[Path], size: tuple[int, int] = VIEW_SIZE) -> TrainingData:
        photos: list[Photo] = []
        props: list[Prop] = []
        scenes, names = [], []
        waiting = list(paths)[::-1]
        while waiting:
            path = waiting.pop()
            suffix = path.suffix.lower()
            if Dataset.exists_in(path):
                scenes.append(Dataset.read(path))
                photos += [Photo.of_file(view.image) for view in scenes[-1].views]
            elif path.is_dir():
                waiting += sorted((p for p in path.iterdir() if p.name[0] != "."), reverse=True)
                continue
            elif suffix in SUFFIXES:
                photos += Photo.all_in(path)
            elif suffix == ".sh3f":
                props += furniture(path)
            elif suffix in (".ply", ".obj", ".off"):
                props.append(cache(partial(_shape, path)))
            elif path in paths:
                raise InputError(f"{path} is not a photo, a scene, a mesh or a furniture library")
            else:
                continue
            names.append(path.name)
        if not photos:
            raise InputError("training needs some sharp photos")
        images = [p.pixels(p.within(_MAX_SIDE))[0] for p in photos]
        return cls(SceneGenerator(images, props, size), scenes, names)


def _shape(path: Path) -> list[TexturedMesh]:
    mesh = read_shape(path)
    if not isinstance(mesh, Mesh):
        raise InputError(f"cannot render {path}: it has no faces")
    return normalise_prop([TexturedMesh(mesh)])


def nearby_views(
    scene: Dataset, rng: np.random.Generator, count: int, size: tuple[int, int]
) -> list[RgbdImage]:
    """A random view and others close to it in position and direction, each cropped to `size`."""
    centres = np.array([view.camera.centre for view in scene.views])
    axes = np.array([view.camera.rotation[2] for view in scene.views])
    poses = np.hstack([centres / (centres.std(0).max() + 1e-12), axes])
    close = np.linalg.norm(poses - rng.choice(poses), axis=1).argsort()[: 2 * count]
    chosen = [close[0], *rng.choice(close[1:], count - 1, replace=len(close) < count)]
    return [_centre_crop(scene.views[index], size) for index in chosen]


def _centre_crop(view: DatasetView, size: tuple[int, int]) -> RgbdImage:
    """Scaled until it just covers `size`, and cut to that."""
    scale = max(np.divide(size, view.camera.size))
    width, height = (int(np.ceil(scale * side)) for side in view.camera.size)
    image, _ = Photo.of_file(view.image).pixels((width, height))
    depth = cv2.resize(view.read_depth(), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    x, y = (width - size[0]) // 2, (height - size[1]) // 2
    camera = view.camera.resized(width, height)
    matrix = camera.K - [[0, 0, x], [0, 0, y], [0, 0, 0]]
    camera = replace(camera, width=size[0], height=size[1], K=matrix)
    window = np.s_[y : y + size[1], x : x + size[0]]
    return RgbdImage(image[window], camera, depth[window])
