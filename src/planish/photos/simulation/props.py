"""The textured things that scenes are furnished with."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import require
from planish.geometry.mesh import Mesh, unit_frame

_LARGEST = 1_000_000  # bytes of a furniture model that is still quick to load and render


@dataclass
class Texture:
    """A square picture that repeats, followed by its halvings down to one pixel."""

    side: int
    texels: Array  # [n, 3] bytes

    @classmethod
    def of(cls, image: Array, side: int) -> "Texture":
        levels = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)]
        while len(levels[-1]) > 1:
            levels.append(cv2.resize(levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))
        return cls(side, np.concatenate([level.reshape(-1, 3) for level in levels]))

    @classmethod
    def plain(cls, colour: Array) -> "Texture":
        return cls(1, np.asarray(colour, np.uint8).reshape(1, 3))


@dataclass
class Part:
    """A mesh of one material. Without `uv`, the texture is projected along each face's axis."""

    mesh: Mesh
    texture: Texture | None = None
    uv: Array | None = None  # [faces, 3, 2]


Prop = Callable[[], list[Part]]  # parts within the unit sphere, standing on z = 0


def standing(parts: list[Part]) -> list[Part]:
    vertices = np.concatenate([part.mesh.vertices for part in parts])
    centre, radius = unit_frame(vertices)
    centre[2] = vertices[:, 2].min()
    return [
        Part(Mesh((part.mesh.vertices - centre) / radius, part.mesh.faces), part.texture, part.uv)
        for part in parts
    ]


def furniture(library: Path) -> list[Prop]:
    """The models of a Sweet Home 3D library (.sh3f), each loaded when it is first used."""
    with zipfile.ZipFile(library) as archive:
        models = [m for m in archive.infolist() if m.filename.endswith(".obj")]
    names = sorted(model.filename for model in models if model.file_size < _LARGEST)
    return [cache(partial(_model, library, name)) for name in names]


def _model(library: Path, name: str) -> list[Part]:
    trimesh = require("trimesh", "photos", "Reading furniture")
    folder = name.rpartition("/")[0] + "/"
    with zipfile.ZipFile(library) as archive:
        beside = [n for n in archive.namelist() if n.startswith(folder) and folder.count("/") > 1]
        files = {n.removeprefix(folder): archive.read(n) for n in beside}
        content = io.BytesIO(archive.read(name))
    parts = []
    for mesh in trimesh.load_scene(content, "obj", files, process=False).dump():
        if not isinstance(mesh, trimesh.Trimesh):
            continue
        part = Part(Mesh(mesh.vertices[:, [2, 0, 1]], np.asarray(mesh.faces)))  # y was up
        if material := getattr(mesh.visual, "material", None):
            part.texture = Texture.plain(material.diffuse[:3])
            if material.image and min(material.image.size) > 4 and mesh.visual.uv is not None:
                part.texture = Texture.of(np.asarray(material.image.convert("RGB")), 256)
                part.uv = (mesh.visual.uv * (1, -1))[mesh.faces]
        parts.append(part)
    return standing(parts)
