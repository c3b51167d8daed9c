"""What training is given: photos, scenes with cameras, furniture and meshes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from planish.core.errors import InputError
from planish.geometry.mesh import Mesh
from planish.io.references import read_shape
from planish.photos.export.scene import Scene
from planish.photos.input.photo import Photo
from planish.photos.input.stills import SUFFIXES
from planish.photos.simulation.props import Part, Prop, furniture, standing
from planish.photos.simulation.scenes import Workshop

VIEW_SIZE = (480, 320)
_LONGEST = 1280  # larger photos are shrunk to it, which also makes them sharp


@dataclass
class Materials:
    workshop: Workshop
    scenes: list[Scene]
    names: list[str]

    @classmethod
    def of(cls, paths: Sequence[Path], size: tuple[int, int] = VIEW_SIZE) -> "Materials":
        photos: list[Photo] = []
        props: list[Prop] = []
        scenes, names = [], []
        waiting = list(paths)[::-1]
        while waiting:
            path = waiting.pop()
            suffix = path.suffix.lower()
            if Scene.lies_in(path):
                scenes.append(Scene.read(path))
                photos += [Photo.of_file(frame.image) for frame in scenes[-1].frames]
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
        images = [p.pixels(p.within(_LONGEST))[0] for p in photos]
        return cls(Workshop(images, props, size), scenes, names)


def _shape(path: Path) -> list[Part]:
    mesh = read_shape(path)
    if not isinstance(mesh, Mesh):
        raise InputError(f"cannot render {path}: it has no faces")
    return standing([Part(mesh)])
