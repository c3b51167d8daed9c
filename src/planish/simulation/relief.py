"""Height fields with detail down to the point spacing, which is their unit of length."""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.simulation.variates import Field, Rng, log_uniform, pick, power_law_field

_STEP = 0.02  # of the finite differences that give normals


def samples(count: int, rng: Rng) -> tuple[Array, tuple[int, int] | None]:
    """About `count` positions, one to the unit of area, and their shape if they form a raster."""
    side, pattern = np.sqrt(count), rng.random()
    if pattern < 0.35:
        return (rng.random((count, 2)) - 0.5) * side, None
    stretch = 1 if pattern < 0.85 else log_uniform(rng, 1, 2.2)  # scan lines
    shape = int(side * stretch), int(side / stretch)
    xy = (np.indices(shape).reshape(2, -1).T - np.divide(shape, 2)) * (1 / stretch, stretch)
    if rng.random() < 0.25:
        xy += rng.normal(0, log_uniform(rng, 0.02, 0.3), xy.shape) / stretch
    return xy + rng.random(2), shape


def lifted(height: Field, xy: Array) -> tuple[Array, Array]:
    """The points of that height field, and their upward unit normals."""
    offsets = np.array([[0, 0], [_STEP, 0], [0, _STEP]])
    z, east, north = height((xy + offsets[:, None]).reshape(-1, 2)).reshape(3, -1)
    normals = np.column_stack([z - east, z - north, np.full(len(z), _STEP)])
    return np.column_stack([xy, z]), normals / lengths(normals)[:, None]


def ground_form(side: float, rng: Rng) -> Field:
    """A plane, perhaps tilted, bent or hilly, for a patch that is `side` wide."""
    slope = rng.normal(0, 0.4, 2) * (rng.random() < 0.35)
    bend = rng.normal(0, log_uniform(rng, 0.03, 0.5) / side, 2) * (rng.random() < 0.4)
    wavelength = log_uniform(rng, 12, 80)
    hills = power_law_field(rng, wavelength, 2 * wavelength)
    height = wavelength * log_uniform(rng, 0.005, 0.08) * (rng.random() < 0.25)
    return lambda xy: xy @ slope + xy**2 @ bend + (height * hills(xy) if height else 0)


def texture(side: float, rng: Rng) -> Field:
    """Relief about 1 deep, at any angle, over all of a patch that is `side` wide or a part."""
    kinds = (_strokes, _joints, _bumps, _waves, _rock, _cells, steps)
    pattern = pick(rng, kinds, [0.15, 0.24, 0.1, 0.25, 0.16, 0.06, 0.04])(side, rng)
    angle = rng.uniform(0, np.pi) * (rng.random() < 0.75)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    shift, sign = rng.uniform(-2, 2, 2), rng.choice([-1, 1])
    border = rng.uniform(-0.3, 0.3) * side if rng.random() < 0.15 else np.inf

    def height(xy: Array) -> Array:
        xy = xy @ turn + shift
        return sign * pattern(xy) * np.clip(border - xy[:, 0], 0, 1)

    return height


def _profile(rng: Rng) -> Field:
    """A cross-section, from 1 on the axis to 0 at a distance of about 1: square, V or round."""
    softness = log_uniform(rng, 0.02, 0.5)
    profiles: list[Field] = [
        lambda distance: 0.5 + 0.5 * np.tanh((1 - distance) / softness),
        lambda distance: np.maximum(1 - distance / 1.5, 0),
        lambda distance: np.exp(-0.7 * distance**2),
        lambda distance: np.sqrt(np.maximum(1 - distance**2, 0)),
        lambda distance: np.maximum(1 - distance**2, 0),
    ]
    return pick(rng, profiles, [0.55, 0.1, 0.15, 0.1, 0.1])


def _strokes(side: float, rng: Rng) -> Field:
    """Lettering, scratches and cracks: chains of straight strokes."""
    width = log_uniform(rng, 0.8, 4)
    length = width * log_uniform(rng, 1.5, 8)
    chains = int(np.clip(side**2 * log_uniform(rng, 0.05, 0.5) / (3 * width * length), 1, 16))
    turns = rng.normal(0, log_uniform(rng, 0.3, 2), (chains, 3))
    heading = rng.uniform(0, 2 * np.pi, (chains, 1)) + turns.cumsum(1)
    if rng.random() < 0.4:
        heading = np.round(heading / (np.pi / 2)) * (np.pi / 2)
    runs = length * rng.uniform(0.5, 1.3, heading.shape) * np.exp(1j * heading)
    starts = (rng.random((chains, 2)) - 0.5) @ [[side], [side * 1j]] + runs.cumsum(1) - runs
    profile = _profile(rng)

    def height(xy: Array) -> Array:
        along = ((xy @ [1, 1j])[:, None] - starts.ravel()) / runs.ravel()  # complex: 0 to 1 on it
        distance = np.abs((along - along.real.clip(0, 1)) * runs.ravel()).min(1)
        return profile(2 * distance / width)

    return height


def _joints(side: float, rng: Rng) -> Field:
    """Grooves, tiles or brickwork."""
    width = log_uniform(rng, 0.7, 2.3)
    course = width * log_uniform(rng, 3, 9)
    length = course * rng.choice([1, rng.uniform(1.5, 3.5), 1e4])
    bond, profile = rng.choice([0, 0.5, 0.5, rng.random()]), _profile(rng)

    def height(xy: Array) -> Array:
        row = xy[:, 1] / course
        column = xy[:, 0] / length + bond * np.floor(row) + 0.3
        gaps = np.abs(row - row.round()) * course, np.abs(column - column.round()) * length
        return profile(2 * np.minimum(*gaps) / width)

    return height


def _bumps(side: float, rng: Rng) -> Field:
    """Rivets, pits or lozenges, on a lattice or scattered."""
    radius = log_uniform(rng, 0.9, 5)
    pitch, profile = radius * rng.uniform(2.3, 6), _profile(rng)
    narrowing = 1 if rng.random() < 0.7 else rng.uniform(1, 3)
    scatter = (pitch / 2 - radius) * (rng.random() < 0.4)
    shifts = rng.uniform(-scatter, scatter, (16, 16, 2))

    def height(xy: Array) -> Array:
        cell = np.round(xy / pitch).astype(int)
        offset = xy - cell * pitch + shifts[cell[:, 0] % 16, cell[:, 1] % 16]
        offset = np.where(cell.sum(1, keepdims=True) % 2, offset, offset[:, ::-1])
        return profile(lengths(offset * (1, narrowing)) / radius)

    return height


def _waves(side: float, rng: Rng) -> Field:
    """Corrugation, knurling or tread plate."""
    wavelengths = log_uniform(rng, 3.2, 11) * np.array([1, rng.choice([1, rng.uniform(1, 2)])])
    form, clipping = rng.choice([0, 1, 1, 2]), rng.choice([0.01, 0.01, rng.uniform(1, 4)])

    def height(xy: Array) -> Array:
        a, b = np.sin(2 * np.pi * xy / wavelengths).T
        return np.tanh(clipping * (a, a * b, (a + b) / 2)[form]) / np.tanh(clipping)

    return height


def _rock(side: float, rng: Rng) -> Field:
    """Fractal roughness, with creases or without, or roughness in one band of wavelengths."""
    if rng.random() < 0.35:
        shortest = log_uniform(rng, 3, 14)
        band = power_law_field(rng, shortest, shortest * rng.uniform(1.3, 3))
        return lambda xy: 0.5 * band(xy)
    fractal = power_law_field(rng, rng.uniform(2, 5), 50, rng.uniform(0.6, 1.5))
    return fractal if rng.random() < 0.75 else lambda xy: 1.5 * np.abs(fractal(xy))


def _cells(side: float, rng: Rng) -> Field:
    """Cobbles or facets: the cells of a Voronoi diagram, each at its own height."""
    seeds = (rng.random((rng.integers(6, 50), 2)) - 0.5) * side
    heights = rng.normal(0, rng.choice([0.1, 0.6]), len(seeds))
    width, profile = log_uniform(rng, 0.8, 3), _profile(rng)

    def height(xy: Array) -> Array:
        distances = np.abs((xy @ [1, 1j])[:, None] - seeds @ [1, 1j])
        nearest, second = np.partition(distances, 1)[:, :2].T
        return heights[distances.argmin(1)] - profile((second - nearest) / width)

    return height


def steps(side: float, rng: Rng) -> Field:
    """Kerbs and panel edges: a few steps about 1 high, straight or gently curved."""
    count = rng.integers(1, 5)
    heading = rng.uniform(0, np.pi, count) * (rng.random() < 0.5)
    across = np.array([np.cos(heading), np.sin(heading)])
    places, rises = rng.uniform(-0.4, 0.4, count) * side, rng.normal(0, 1, count)
    bend, softness = rng.normal(0, 0.5 / side) * (rng.random() < 0.3), log_uniform(rng, 0.02, 1)
    return lambda xy: np.tanh((xy @ across + bend * xy[:, 1:] ** 2 - places) / softness) @ rises / 2
