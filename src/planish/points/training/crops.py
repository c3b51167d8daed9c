"""Drawing training examples: small pieces of shapes, as some instrument would measure them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.core.errors import InputError
from planish.points.model.sensors import Sensor
from planish.points.training import instruments
from planish.points.training.crop import Crop
from planish.points.training.faults import slight, with_flying_pixels, with_noise
from planish.points.training.shapes import EVEN_COUNTS, Shape, Surface
from planish.simulation.foliage import foliage
from planish.simulation.scanner import directions
from planish.simulation.solids import random_site
from planish.simulation.variates import Rng, log_uniform, pick

# The share of each kind of crop. A kind that the data cannot supply is left out.
MIX = {
    "cloud": 0.26,
    "even": 0.10,
    "random": 0.015,
    "scan": 0.15,
    "foliage": 0.025,
    "relief": 0.31,
    "edges": 0.02,
    "airborne": 0.025,
    "depth": 0.05,
    "spinning": 0.015,
    "mesh": 0.03,
}
_NEED_SENSOR = ("depth", "spinning", "mesh")  # without it, their noise looks like relief
_SITES = 120
_FEWEST_VERTICES = 500


def _pick(rng: Rng, shapes: Sequence[Shape]) -> Shape:
    return shapes[int(rng.integers(len(shapes)))]


class Crops:
    """Draws crops of about `size` points. A crop depends on nothing but the generator's state."""

    def __init__(self, shapes: Sequence[Shape], size: int) -> None:
        self.size, self.mix = size, MIX
        self.clouds = [shape for shape in shapes if shape.mesh is None]
        self.meshes = [shape for shape in shapes if shape.mesh is not None]
        sites = (random_site(np.random.default_rng(seed)) for seed in range(_SITES))
        self.sites = [Shape.of("site", site.vertices, site.faces) for site in sites]

    def draw(self, rng: Rng, sensors: bool = True) -> Crop:
        """`sensors` says whether the network is told which sensor it is looking at."""
        missing = {"cloud": not self.clouds, "even": not self.meshes, "mesh": not self._fine.any()}
        missing |= {} if sensors else dict.fromkeys(_NEED_SENSOR, True)
        shares = np.array([0 if missing.get(kind) else share for kind, share in self.mix.items()])
        return self.of_kind(pick(rng, list(self.mix), p=shares / shares.sum()), rng)

    def of_kind(self, kind: str, rng: Rng) -> Crop:
        match kind:
            case "foliage":
                return self._foliage(rng)
            case "cloud" | "even":
                return self._even(_pick(rng, self.clouds if kind == "cloud" else self.meshes), rng)
            case "relief":
                return instruments.textured(self.size, rng)
            case "edges":
                return instruments.occluding_edges(self.size, rng)
            case "airborne":
                return instruments.airborne(self.size, rng)
            case "mesh":
                shape = pick(rng, self.meshes, self._fine / self._fine.sum())
                assert shape.mesh is not None
                return instruments.noisy_mesh(shape.mesh, self.size, rng)
        level = log_uniform(rng, 0.08, 4.5) if rng.random() < 0.75 else slight(rng)
        plain, crop = rng.random() < 0.5, None
        while crop is None:  # a view may miss its shape
            shape = _pick(rng, self.meshes if self.meshes and rng.random() < 0.5 else self.sites)
            if kind == "random":
                crop = self._cut(self._random(shape, rng), level, rng, plain)
            elif kind == "depth":
                crop = instruments.depth_frame(shape, int(1.5 * self.size), rng)
            elif kind == "spinning":
                crop = instruments.sweep(shape, self.size, rng)
            else:
                crop = self._scan(shape, level, rng, plain)
        return crop

    @cached_property
    def _fine(self) -> Array:
        """How often to draw each mesh for its vertices: seldom if its edges are very uneven."""
        meshes = [shape.mesh for shape in self.meshes if shape.mesh]
        quartiles = (np.percentile(mesh.edge_lengths, [25, 75]) for mesh in meshes)
        evenness = np.array([short / (long + 1e-30) for short, long in quartiles])
        return evenness**2 * [len(mesh.vertices) >= _FEWEST_VERTICES for mesh in meshes]

    def patch(self, rng: Rng) -> Crop:
        """As PD-LTS trains: Gaussian noise of 0.5 to 2 %, turned, scaled and centred on a seed."""
        shape = _pick(rng, self.clouds + self.meshes)
        clean, sigma = shape.even(pick(rng, EVEN_COUNTS)).points, rng.uniform(0.005, 0.02)
        if len(clean) < self.size:
            raise InputError(f"{shape.name} has fewer points than a crop's {self.size}")
        noisy = clean + rng.normal(0, sigma, clean.shape)
        seed = noisy[rng.integers(len(noisy))]
        rows = np.argpartition(np.square(noisy - seed).sum(1), self.size - 1)[: self.size]
        turn, size = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.uniform(0.8, 1.2)
        noisy, clean = ((points[rows] - seed) @ turn * size for points in (noisy, clean))
        return Crop.of(noisy, clean, np.zeros_like(clean), sigma * size)

    def _even(self, shape: Shape, rng: Rng) -> Crop:
        """Noise is mostly small beside the shape. More would teach that thin walls are noise."""
        whole = shape.even(pick(rng, EVEN_COUNTS))
        if rng.random() < 0.85:
            level = min(rng.uniform(0.005, 0.03) / whole.spacing, 4.4)
        else:
            level = log_uniform(rng, 0.2, 4.4) if rng.random() < 0.65 else slight(rng)
        crop = self._cut(whole, level, rng, plain=rng.random() < 0.85)
        crop.spacing = whole.spacing
        return crop

    def _cut(self, whole: Surface, level: float, rng: Rng, plain: bool) -> Crop:
        """A noisy piece of `whole`, whose size and rim say nothing of its noise.

        Else the network learns to read the noise off the rim, which a real cloud has elsewhere.
        """
        size = int(self.size * log_uniform(rng, 0.7, 2.2))
        centre = whole.points[rng.integers(len(whole.points))]
        wider = whole.around(centre, int((size**0.5 + 7 * level) ** 2))
        crop = with_noise(wider, level, None, rng, plain)
        blur = level * wider.spacing * max(rng.uniform(-0.8, 2), 0)
        places = crop.noisy if rng.random() < 0.45 else rng.normal(crop.clean, blur)
        gaps = lengths(places - centre)[: len(wider.points)]  # wires and outliers come after these
        return crop.without(np.argsort(gaps)[size:])

    def _random(self, shape: Shape, rng: Rng) -> Surface:
        """Independent points, as from photogrammetry or many merged passes."""
        assert shape.mesh is not None
        points, faces = shape.mesh.sample(int(self.size * log_uniform(rng, 5, 30)), rng)
        return Surface(points, shape.mesh.normals[faces])

    def _scan(self, shape: Shape, level: float, rng: Rng, plain: bool) -> Crop | None:
        """A window of a raster scan, or of two or three that overlap."""
        assert shape.mesh is not None
        target = shape.mesh.sample(1, rng)[0][0]
        stations = rng.choice([1, 2, 3], p=[0.82, 0.13, 0.05])
        pitch = log_uniform(rng, 0.003, 0.025)
        view = rng.normal(size=3)
        view[2] = abs(view[2]) if shape.name == "site" else view[2]
        parts: list[tuple[Array, Array, Array]] = []
        for _ in range(stations):
            view = view / np.linalg.norm(view) + rng.normal(0, 0.4, 3) * bool(parts)
            origin = target + view / np.linalg.norm(view) * log_uniform(rng, 0.4, 4)
            step = min(pitch / np.linalg.norm(origin - target), 0.03)
            rays = _raster(target - origin, step, self.size * 1.3 / stations, rng)
            parts.append(shape.scene.cast(origin, rays))
        points, normals, rays = map(np.concatenate, zip(*parts, strict=True))
        rows = np.argsort(np.linalg.norm(points - target, axis=1))[: self.size]
        if len(rows) < self.size // 4:
            return None
        surface, rays = Surface(points[rows], normals[rows]), rays[rows]
        crop = with_noise(surface, level, rays, rng, plain)
        if stations == 1 and rng.random() < 0.35:
            crop = with_flying_pixels(crop, rays, rays, surface.spacing, rng)
        if rng.random() < 0.35:
            added = unit(crop.noisy[len(rays) :] - origin)  # wires and outliers
            crop = crop.seen_by(Sensor.SCANNER, -np.concatenate([rays, added]))
        return crop

    def _foliage(self, rng: Rng) -> Crop:
        """CapturedRows of a large volume, or a small one, often over slightly noisy ground."""
        if rng.random() < 0.55:
            leaves, count = foliage(int(self.size * log_uniform(rng, 1.5, 16)), rng), 0
            centre = leaves[rng.integers(len(leaves))]
            leaves = Surface(leaves, leaves).around(centre, int(1.5 * self.size)).points
        else:
            count = self.size // 3 if rng.random() < 0.7 else 0
            leaves = foliage(self.size - count, rng)
        low, high = np.percentile(leaves, [3, 97], axis=0)
        ground = rng.uniform(low, high, (count, 3)) * (1, 1, 0) - (0, 0, rng.uniform(-1, 6))
        noise, up = log_uniform(rng, 0.02, 0.3), np.tile([0.0, 0.0, 1.0], (count, 1))
        noisy = ground + rng.normal(0, noise, (count, 1)) * up
        return Crop.of(noisy, ground, up, noise).plus(leaves, leaves, volume=True)


def _raster(view: Array, step: float, count: float, rng: Rng) -> Array:
    """About `count` rays around `view`, in lines as a turning mirror draws them."""
    aspect = rng.choice(
        [1, log_uniform(rng, 0.4, 2.5), log_uniform(rng, 0.06, 16)], p=[0.4, 0.45, 0.15]
    )
    half = np.sqrt(count * np.array([1 / aspect, aspect])) / 2
    u, v = np.meshgrid(np.arange(-half[0], half[0]), np.arange(-half[1], half[1]))
    if rng.random() < 0.3:  # the lines are not in phase
        v = v + rng.random(u.shape[1])
    if rng.random() < 0.4:
        u, v = np.array([u, v]) + rng.normal(0, log_uniform(rng, 0.01, 0.35), (2, *u.shape))
    azimuth = np.arctan2(view[1], view[0]) + u * step * np.sqrt(aspect)
    elevation = np.arcsin(view[2] / np.linalg.norm(view)) + v * step / np.sqrt(aspect)
    rays = directions(azimuth, elevation)
    return rays[rng.random(len(rays)) > rng.uniform(0, 0.4) * (rng.random() < 0.2)]
