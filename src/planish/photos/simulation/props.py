"""The textured things that scenes are furnished with."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import require
from planish.geometry.mesh import Mesh, unit_sphere
from planish.simulation.solids import place

_MAX_MODEL_BYTES = 1_000_000  # bytes of a furniture model that is still quick to load and render


@dataclass
class Texture:
    """A mipmap (Williams, 1983): a square tile, followed by its halvings down to one texel."""

    side: int
    texels: Array  # [n, 3] bytes
    gloss: float = 0  # the share of light that it mirrors at normal incidence
    glow: float = 0  # if it shines by itself, the factor on its texels

    @classmethod
    def of(cls, image: Array, side: int) -> Texture:
        levels = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)]
        while len(levels[-1]) > 1:
            levels.append(cv2.resize(levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))
        return cls(side, np.concatenate([level.reshape(-1, 3) for level in levels]))

    @classmethod
    def plain(cls, colour: Array) -> Texture:
        return cls(1, np.asarray(colour, np.uint8).reshape(1, 3))


@dataclass
class TexturedMesh:
    """A mesh of one material. What it lacks is made up when it is put in a scene."""

    mesh: Mesh
    texture: Texture | None = None
    uv: Array | None = None  # [faces, 3, 2]


Prop = Callable[[], list[TexturedMesh]]  # meshes within the unit sphere, standing on z = 0


def box_mapping(mesh: Mesh) -> Array:
    """[faces, 3, 2] texture coordinates: each face projected along its normal's dominant axis."""
    other_axes = np.array([[1, 2], [0, 2], [0, 1]])[np.abs(mesh.normals).argmax(1)]
    return np.take_along_axis(mesh.triangles, other_axes[:, None], 2)


def dead_leaves(seed: int, width: int = 512, height: int = 512) -> Array:
    """[H, W, 3] bytes of overlapping shapes of all sizes, which have the statistics of a photo.

    This is the dead leaves model (Lee, Mumford and Huang, 2001), drawn at twice the size.
    """
    rng, image = np.random.default_rng(seed), np.full((2 * height, 2 * width, 3), 128, np.uint8)
    for size in np.sort(10 / rng.uniform(0.004, 1, 2500) ** 0.5)[::-1]:
        corners = rng.uniform(0, 2, 2) * (width, height) + rng.normal(0, size, (4, 2))
        colour = np.clip(rng.uniform(30, 220) + rng.normal(0, 25, 3), 0, 255)
        cv2.fillPoly(image, [cv2.convexHull(corners.astype(np.int32))], colour.tolist())
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def normalise_prop(meshes: list[TexturedMesh]) -> list[TexturedMesh]:
    """Scaled to the unit sphere, centred on the z axis, and standing on z = 0."""
    vertices = np.concatenate([textured.mesh.vertices for textured in meshes])
    centre, radius = unit_sphere(vertices)
    centre[2] = vertices[:, 2].min()
    return [
        TexturedMesh(
            Mesh((textured.mesh.vertices - centre) / radius, textured.mesh.faces),
            textured.texture,
            textured.uv,
        )
        for textured in meshes
    ]


def placed(
    meshes: list[TexturedMesh], size: float, at: Sequence[float] | Array, turn: float
) -> list[TexturedMesh]:
    """Scaled by `size`, turned about z by `turn` radians, and moved."""
    return [
        replace(own, mesh=place(Mesh(own.mesh.vertices * size, own.mesh.faces), at, turn))
        for own in meshes
    ]


def furniture(library: Path) -> list[Prop]:
    """The models of a Sweet Home 3D library (.sh3f), each loaded when it is first used."""
    with zipfile.ZipFile(library) as archive:
        models = [m for m in archive.infolist() if m.filename.endswith(".obj")]
    names = sorted(model.filename for model in models if model.file_size < _MAX_MODEL_BYTES)
    return [cache(partial(_load_model, library, name)) for name in names]


def _load_model(library: Path, name: str) -> list[TexturedMesh]:
    trimesh = require("trimesh", "photos", "Reading furniture")
    folder = name.rpartition("/")[0] + "/"
    with zipfile.ZipFile(library) as archive:
        beside = [n for n in archive.namelist() if n.startswith(folder) and folder.count("/") > 1]
        files = {n.removeprefix(folder): archive.read(n) for n in beside}
        content = io.BytesIO(archive.read(name))
    meshes = []
    for mesh in trimesh.load_scene(content, "obj", files, process=False).dump():
        if not isinstance(mesh, trimesh.Trimesh):
            continue
        textured = TexturedMesh(
            Mesh(mesh.vertices[:, [2, 0, 1]], np.asarray(mesh.faces))
        )  # y was up
        if material := getattr(mesh.visual, "material", None):
            textured.texture = Texture.plain(material.diffuse[:3])
            if material.image and min(material.image.size) > 4 and mesh.visual.uv is not None:
                textured.texture = Texture.of(np.asarray(material.image.convert("RGB")), 256)
                textured.uv = (mesh.visual.uv * (1, -1))[mesh.faces]
        meshes.append(textured)
    return normalise_prop(meshes)
