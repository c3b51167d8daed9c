"""Made-up scenes whose parts look exactly alike, so that a folded model fits more matches."""

import numpy as np

from planish.core.arrays import Array
from planish.geometry.mesh import Mesh
from planish.photos.camera import Camera, RgbdImage, intrinsics
from planish.photos.simulation.props import Texture, TexturedMesh, box_mapping, dead_leaves, placed
from planish.photos.simulation.renderer import Renderer
from planish.photos.simulation.scenes import orbit_pose
from planish.simulation.solids import ball, box, place

Size = tuple[int, int]

_OVERHEAD = np.array([0.0, 0, 30])  # a lamp that lights all copies alike
_BAY = 2.0  # the width of what a façade repeats


def turntable(seed: int, views: int, size: Size) -> list[RgbdImage]:
    """One turn around an object whose two halves are the same, before a blank backdrop."""
    return _around(_two_halves(seed), seed, views, size)


def monument(seed: int, views: int, size: Size) -> list[RgbdImage]:
    """The same object on a ground that does not repeat."""
    ground = _textured(place(box(14, 14, 0.1), (0, 0, -0.1)), seed + 100, 14)
    return _around([*_two_halves(seed), ground], seed, views, size)


def facade(seed: int, views: int, size: Size) -> list[RgbdImage]:
    """A walk along six equal bays, with a strip of ground that does not repeat."""
    bay = [
        _textured(place(box(_BAY, 0.2, 5), (0, 0.1, 0)), seed, 4),
        _textured(place(box(0.5, 0.8, 5), (0.4, -0.2, 0)), seed + 1, 4),
    ]
    parts = [part for k in range(-3, 4) for part in placed(bay, 1, (_BAY * k, 0, 0), 0)]
    parts.append(_textured(place(box(14, 8, 0.1), (0, -2, -0.1)), seed + 100, 10))
    rng, along = np.random.default_rng(seed), np.linspace(-1.5 * _BAY, 1.5 * _BAY, views)
    poses = [
        orbit_pose(np.array([x, 0, 1]), *rng.normal((0, 0.1, 4), (0.12, 0.04, 0.2))) for x in along
    ]
    return _rendered(parts, poses, size)


def _two_halves(seed: int) -> list[TexturedMesh]:
    half = [
        _textured(place(box(1.3, 0.7, 1.5), (0, 0.35, 0)), seed, 2.5),
        _textured(place(ball(0.45), (0.75, 0.5, 0)), seed + 1, 2.5),
    ]
    return [part for turn in (0, np.pi) for part in placed(half, 1, (0, 0, 0), turn)]


def _textured(mesh: Mesh, seed: int, side: float) -> TexturedMesh:
    """With a texture that covers a square of that `side`."""
    return TexturedMesh(mesh, Texture.of(dead_leaves(seed), 512), box_mapping(mesh) / side + 0.5)


def _around(parts: list[TexturedMesh], seed: int, views: int, size: Size) -> list[RgbdImage]:
    rng, middle = np.random.default_rng(seed), np.array([0, 0, 0.7])
    poses = [
        orbit_pose(middle, *rng.normal((2 * np.pi * k / views, 0.35, 3.4), (0.04, 0.05, 0.1)))
        for k in range(views)
    ]
    return _rendered(parts, poses, size)


def _rendered(parts: list[TexturedMesh], poses: list[Array], size: Size) -> list[RgbdImage]:
    renderer = Renderer(parts, _OVERHEAD, 0.8, np.full(3, 200))
    return [renderer.render(Camera(*size, intrinsics(size[0], *size), pose)) for pose in poses]
