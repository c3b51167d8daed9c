"""A small fixed scene, and shaken photos of it to try `reconstruct` on."""

from collections.abc import Iterator

import numpy as np

from planish.core.arrays import Array
from planish.geometry.mesh import Mesh
from planish.photos.camera import Camera, intrinsics
from planish.photos.simulation.degradation import SimulatedPsf
from planish.photos.simulation.props import Texture, TexturedMesh, box_mapping, dead_leaves
from planish.photos.simulation.ray_casting import BruteForceCaster
from planish.photos.simulation.renderer import Renderer
from planish.photos.simulation.scenes import orbit_pose
from planish.simulation.solids import box, place

_SIZE, _FOCAL = (640, 480), 600  # pixels
_PHOTOS = 6
_TILE = 6  # the length that one texture covers
# The size, place and heading of each box: a floor, a wall at y = 0.8, and three blocks.
_BOXES = [
    ((12, 12, 0.1), (0, 0, -0.1), 0),
    ((12, 0.1, 6), (0, 0.8, 0), 0),
    ((0.7, 0.7, 1), (-0.7, -0.3, 0), 0.5),
    ((0.9, 0.5, 0.5), (0.3, -0.9, 0), -0.3),
    ((0.5, 0.5, 0.8), (0.9, 0.1, 0), 0.9),
]


def sample_photos() -> Iterator[Array]:
    """[480, 640, 3] bytes along an arc around the scene, each under moderate camera shake."""
    meshes = []
    for seed, (size, at, heading) in enumerate(_BOXES):
        mesh = place(box(*size), at, heading)
        mesh = Mesh(mesh.vertices, mesh.faces[mesh.areas > 1e-9])
        texture = Texture.of(dead_leaves(seed), 512)
        meshes.append(TexturedMesh(mesh, texture, box_mapping(mesh) / _TILE + 0.5))
    lamp, ambient, sky = np.array([1.0, -4, 4]), 0.8, np.zeros(3)
    renderer = Renderer(meshes, lamp, ambient, sky, BruteForceCaster)
    rng, target = np.random.default_rng(0), np.array([0, 0, 0.5])
    for heading in np.linspace(-0.4, 0.4, _PHOTOS):
        pose = orbit_pose(target, heading, pitch=0.25 + heading**2 / 2, distance=3.2)
        image = renderer.render(Camera(*_SIZE, intrinsics(_FOCAL, *_SIZE), pose)).image
        yield np.rint(SimulatedPsf.of_level("moderate", max(_SIZE), rng).blur(image)).astype(
            np.uint8
        )
