"""Simple solids, and random sites built from them. z is up."""

from collections.abc import Sequence

import numpy as np

from planish.core.arrays import Array
from planish.geometry.mesh import Mesh
from planish.simulation.variates import pick


def sheet(grid: Array) -> Mesh:
    """The surface through a [rows, columns, 3] grid of points."""
    index = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return Mesh(grid.reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3))


def lathe(radii: Sequence[float] | Array, heights: Sequence[float] | Array, sides: int) -> Mesh:
    """A profile turned about the z axis."""
    angle = 2 * np.pi * (np.arange(sides + 1) + 0.5) / sides
    x, y = np.outer(radii, np.cos(angle)), np.outer(radii, np.sin(angle))
    return sheet(np.stack([x, y, np.outer(heights, np.ones(sides + 1))], -1))


def cylinder(radius: float, height: float, sides: int = 96) -> Mesh:
    return lathe([0, radius, radius, 0], [0, 0, height, height], sides)


def box(x: float, y: float, z: float) -> Mesh:
    """Centred on the z axis and standing on z = 0."""
    unit = cylinder(np.sqrt(0.5), 1, sides=4)
    return Mesh(unit.vertices * (x, y, z), unit.faces)


def ball(radius: float) -> Mesh:
    """Resting on z = 0."""
    angle = np.linspace(0, np.pi, 49)
    return lathe(radius * np.sin(angle), radius * (1 - np.cos(angle)), 96)


def place(mesh: Mesh, at: Sequence[float] | Array, turn: float = 0, tilt: float = 0) -> Mesh:
    """Tilted about x, turned about z, then moved."""
    c, s = np.cos([tilt, turn]), np.sin([tilt, turn])
    about_x = np.array([[1, 0, 0], [0, c[0], -s[0]], [0, s[0], c[0]]])
    about_z = np.array([[c[1], -s[1], 0], [s[1], c[1], 0], [0, 0, 1]])
    return Mesh(mesh.vertices @ (about_z @ about_x).T + at, mesh.faces)


def _random_solid(rng: np.random.Generator) -> Mesh:
    size, slim = rng.uniform(0.08, 0.6, 3), np.exp(rng.uniform(-5.8, -3.2))
    match rng.integers(6):
        case 0:
            return box(*size)
        case 1:
            return box(3 * size[0], 2 * slim, 1.5 * size[2])
        case 2:
            return cylinder(size[0] / 2, size[1], pick(rng, [3, 6, 96, 96]))
        case 3:
            return lathe([size[0] / 2, 0], [0, size[1]], pick(rng, [4, 96]))
        case 4:
            return ball(size[0] / 2)
    return cylinder(slim, 0.3 + size[1], 24)


def random_site(rng: np.random.Generator) -> Mesh:
    """Flat or rolling ground with walls, blocks, tanks, domes and poles on it."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, 97)] * 2)
    z = np.zeros_like(x)
    if rng.random() < 0.35:
        roughness = rng.uniform(0.01, 0.08)
        for wave in np.exp(rng.uniform(0.5, 3.3, 24)):
            heading, phase = rng.uniform(0, 2 * np.pi, 2)
            z += (
                roughness
                / wave
                * np.sin(wave * (x * np.cos(heading) + y * np.sin(heading)) + phase)
            )
    parts = [sheet(np.stack([x, y, z], -1))]
    for _ in range(rng.integers(4, 14)):
        solid = _random_solid(rng)
        at = (*rng.uniform(-0.8, 0.8, 2), -rng.exponential(0.03))
        tilt = rng.uniform(0, 1.5) * (rng.random() < 0.25)
        parts.append(place(solid, at, rng.uniform(0, np.pi), tilt))
    return Mesh.join(parts)
