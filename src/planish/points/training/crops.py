"""Training examples: a small piece of a shape, sampled and spoiled as some instrument would."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planish.arrays import Array, lengths
from planish.errors import InputError
from planish.points import neighbours
from planish.points.census import LEAST_NOISE, PRIOR
from planish.points.simulation.foliage import foliage
from planish.points.simulation.scanner import directions
from planish.points.simulation.solids import random_site
from planish.points.training.shapes import EVEN_COUNTS, Shape, Surface

Rng = np.random.Generator

# The share of each kind of crop. A kind that the data cannot supply is left out.
MIX = {"cloud": 0.50, "even": 0.18, "random": 0.04, "scan": 0.19, "foliage": 0.09}
_SITES = 120


@dataclass
class Crop:
    """Rows correspond. Lengths are in the shape's unit sphere."""

    noisy: Array
    clean: Array
    normals: Array  # zero off a surface
    noise: Array  # standard deviation across the surface
    stray: Array
    in_volume: Array
    spacing: float | None = None  # of the whole shape, if its clean points are evenly spaced

    @classmethod
    def of(cls, noisy: Array, clean: Array, normals: Array, noise: Array | float) -> "Crop":
        none = np.zeros(len(clean), bool)
        return cls(noisy, clean, normals, noise + none, none, none)

    def plus(
        self,
        noisy: Array,
        clean: Array,
        noise: float = 0,
        stray: bool = False,
        volume: bool = False,
    ) -> "Crop":
        """With more points that belong to no surface."""
        return Crop(
            np.concatenate([self.noisy, noisy]),
            np.concatenate([self.clean, clean]),
            np.concatenate([self.normals, np.zeros_like(clean)]),
            np.append(self.noise, np.full(len(clean), noise)),
            np.append(self.stray, np.full(len(clean), stray)),
            np.append(self.in_volume, np.full(len(clean), volume)),
            self.spacing,
        )

    def without(self, rows: Array) -> "Crop":
        columns = (self.noisy, self.clean, self.normals, self.noise, self.stray, self.in_volume)
        noisy, clean, normals, noise, stray, in_volume = (np.delete(c, rows, 0) for c in columns)
        return Crop(noisy, clean, normals, noise, stray, in_volume, self.spacing)

    def prior(self, rng: Rng) -> Array:
        """What a census might say. It may be far off, as where scans overlap or noise varies."""
        spacing = self.spacing or Surface(self.clean, self.normals).spacing
        noise = np.median(self.noise) + LEAST_NOISE * spacing
        if self.in_volume.mean() > 0.5:
            noise = _log_uniform(rng, 0.01, 2) * spacing
        if self.spacing:
            errors, trust = rng.normal((0.03, 0.005), (0.06, 0.02)), rng.uniform(-3, 20)
            errors += rng.uniform((-0.7, -0.1), (0.15, 0.55)) * (rng.random(2) < (0.06, 0.1))
        else:
            errors, trust = rng.normal((-0.1, 0.1), 0.2), rng.uniform(-10, 7)
        return np.array((*np.exp(errors) * (noise, spacing), np.clip(trust, 0, 1)), PRIOR)


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _pick(rng: Rng, shapes: Sequence[Shape]) -> Shape:
    return shapes[int(rng.integers(len(shapes)))]


class Crops:
    """Draws crops of about `size` points. A crop depends on nothing but the generator's state."""

    def __init__(self, shapes: Sequence[Shape], size: int) -> None:
        self.size = size
        self.clouds = [shape for shape in shapes if shape.mesh is None]
        self.meshes = [shape for shape in shapes if shape.mesh is not None]
        sites = (random_site(np.random.default_rng(seed)) for seed in range(_SITES))
        self.sites = [Shape.of("site", site.vertices, site.faces) for site in sites]

    def draw(self, rng: Rng) -> Crop:
        missing = {"cloud": not self.clouds, "even": not self.meshes}
        shares = np.array([0 if missing.get(kind) else share for kind, share in MIX.items()])
        return self.of_kind(rng.choice(list(MIX), p=shares / shares.sum()), rng)

    def of_kind(self, kind: str, rng: Rng) -> Crop:
        if kind == "foliage":
            return self._foliage(rng)
        if kind in ("cloud", "even"):
            return self._even(_pick(rng, self.clouds if kind == "cloud" else self.meshes), rng)
        level = _log_uniform(rng, 0.08, 4.5) if rng.random() < 0.75 else _slight(rng)
        plain = rng.random() < 0.5
        while True:
            shape = _pick(rng, self.meshes if self.meshes and rng.random() < 0.5 else self.sites)
            if kind == "random":
                return self._cut(self._random(shape, rng), level, rng, plain)
            surface, rays = self._scan(shape, rng)
            if len(surface.points) >= self.size // 4:
                return _spoil(surface, level, rays, rng, plain)

    def patch(self, rng: Rng) -> Crop:
        """As PD-LTS trains: Gaussian noise of 0.5 to 2 %, turned, scaled and centred on a seed."""
        shape = _pick(rng, self.clouds + self.meshes)
        clean, sigma = shape.even(rng.choice(EVEN_COUNTS)).points, rng.uniform(0.005, 0.02)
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
        whole = shape.even(rng.choice(EVEN_COUNTS))
        if rng.random() < 0.85:
            level = min(rng.uniform(0.005, 0.03) / whole.spacing, 4.4)
        else:
            level = _log_uniform(rng, 0.2, 4.4) if rng.random() < 0.65 else _slight(rng)
        crop = self._cut(whole, level, rng, plain=rng.random() < 0.85)
        crop.spacing = whole.spacing
        return crop

    def _cut(self, whole: Surface, level: float, rng: Rng, plain: bool) -> Crop:
        """A spoiled piece of `whole`, whose size and rim say nothing of its noise.

        Else the network learns to read the noise off the rim, which a real cloud has elsewhere.
        """
        size = int(self.size * _log_uniform(rng, 0.7, 2.2))
        centre = whole.points[rng.integers(len(whole.points))]
        wider = whole.around(centre, int((size**0.5 + 7 * level) ** 2))
        crop = _spoil(wider, level, None, rng, plain)
        blur = level * wider.spacing * max(rng.uniform(-0.8, 2), 0)
        places = crop.noisy if rng.random() < 0.45 else rng.normal(crop.clean, blur)
        gaps = lengths(places - centre)[: len(wider.points)]  # wires and strays come after these
        return crop.without(np.argsort(gaps)[size:])

    def _random(self, shape: Shape, rng: Rng) -> Surface:
        """Independent points, as from photogrammetry or many merged passes."""
        assert shape.mesh is not None
        points, faces = shape.mesh.sample(int(self.size * _log_uniform(rng, 5, 30)), rng)
        return Surface(points, shape.mesh.normals[faces])

    def _scan(self, shape: Shape, rng: Rng) -> tuple[Surface, Array]:
        """A window of a raster scan, or of two or three that overlap."""
        assert shape.mesh is not None
        target = shape.mesh.sample(1, rng)[0][0]
        stations = rng.choice([1, 2, 3], p=[0.82, 0.13, 0.05])
        pitch = _log_uniform(rng, 0.003, 0.025)
        view = rng.normal(size=3)
        view[2] = abs(view[2]) if shape.name == "site" else view[2]
        parts: list[tuple[Array, Array, Array]] = []
        for _ in range(stations):
            view = view / np.linalg.norm(view) + rng.normal(0, 0.4, 3) * bool(parts)
            origin = target + view / np.linalg.norm(view) * _log_uniform(rng, 0.4, 4)
            step = min(pitch / np.linalg.norm(origin - target), 0.03)
            rays = _raster(target - origin, step, self.size * 1.3 / stations, rng)
            parts.append(shape.scene.cast(origin, rays))
        points, normals, rays = map(np.concatenate, zip(*parts, strict=True))
        rows = np.argsort(np.linalg.norm(points - target, axis=1))[: self.size]
        return Surface(points[rows], normals[rows]), rays[rows]

    def _foliage(self, rng: Rng) -> Crop:
        """Part of a large volume, or a small one, often over slightly noisy ground."""
        if rng.random() < 0.55:
            leaves, count = foliage(int(self.size * _log_uniform(rng, 1.5, 16)), rng), 0
            centre = leaves[rng.integers(len(leaves))]
            leaves = Surface(leaves, leaves).around(centre, int(1.5 * self.size)).points
        else:
            count = self.size // 3 if rng.random() < 0.7 else 0
            leaves = foliage(self.size - count, rng)
        low, high = np.percentile(leaves, [3, 97], axis=0)
        ground = rng.uniform(low, high, (count, 3)) * (1, 1, 0) - (0, 0, rng.uniform(-1, 6))
        noise, up = _log_uniform(rng, 0.02, 0.3), np.tile([0.0, 0.0, 1.0], (count, 1))
        noisy = ground + rng.normal(0, noise, (count, 1)) * up
        return Crop.of(noisy, ground, up, noise).plus(leaves, leaves, volume=True)


def _slight(rng: Rng) -> float:
    return 0.0 if rng.random() < 0.6 else _log_uniform(rng, 0.01, 0.3)


def _raster(view: Array, step: float, count: float, rng: Rng) -> Array:
    """About `count` rays around `view`, in lines as a turning mirror draws them."""
    aspect = rng.choice(
        [1, _log_uniform(rng, 0.4, 2.5), _log_uniform(rng, 0.06, 16)], p=[0.4, 0.45, 0.15]
    )
    half = np.sqrt(count * np.array([1 / aspect, aspect])) / 2
    u, v = np.meshgrid(np.arange(-half[0], half[0]), np.arange(-half[1], half[1]))
    if rng.random() < 0.3:  # the lines are not in phase
        v = v + rng.random(u.shape[1])
    if rng.random() < 0.4:
        u, v = np.array([u, v]) + rng.normal(0, _log_uniform(rng, 0.01, 0.35), (2, *u.shape))
    azimuth = np.arctan2(view[1], view[0]) + u * step * np.sqrt(aspect)
    elevation = np.arcsin(view[2] / np.linalg.norm(view)) + v * step / np.sqrt(aspect)
    rays = directions(azimuth, elevation)
    return rays[rng.random(len(rays)) > rng.uniform(0, 0.4) * (rng.random() < 0.2)]


def _spoil(surface: Surface, level: float, rays: Array | None, rng: Rng, plain: bool) -> Crop:
    """Add noise of `level` spacings: Gaussian if `plain`, or else with real instruments' faults."""
    clean, normals, spacing = surface.points, surface.normals, surface.spacing
    count = len(clean)
    sigma = np.full(count, level * spacing)
    if rays is None and not plain and rng.random() < 0.4:
        rays = np.tile(directions(*rng.uniform(0, 2 * np.pi, 2)), (count, 1))
    if not plain and rng.random() < 0.3:  # noise that differs across the crop
        along = (clean - clean.mean(0)) @ rng.normal(size=3)
        sigma *= np.exp(np.clip(rng.uniform(0, 0.5) * along / along.std(), -1, 1))
    size = np.ones(count)
    if not plain and rng.random() < 0.5:  # Student's t, at about the same variance
        freedom = rng.uniform(2.5, 6)
        size = np.minimum(np.sqrt((freedom - 1.5) / rng.chisquare(freedom, count)), 6)
    sideways = (
        1.0 if rays is None else rng.choice([0, _log_uniform(rng, 0.03, 1), 1], p=[0.6, 0.3, 0.1])
    )
    error, across = sideways * rng.normal(size=(count, 3)), np.full(count, sideways**2)
    if rays is not None:
        error += np.sqrt(1 - sideways**2) * rng.normal(size=(count, 1)) * rays
        across += (1 - sideways**2) * np.einsum("ij,ij->i", rays, normals) ** 2
    noisy, noise = clean + error * (sigma * size)[:, None], sigma * np.sqrt(across)
    if not plain and level > 0 and rng.random() < 0.25:  # a file's coordinate grid
        grid = min(sigma.mean() * rng.uniform(0.3, 2), spacing)
        shift = rng.random(3)
        noisy, noise = (
            (np.round(noisy / grid + shift) - shift) * grid,
            np.hypot(noise, grid / 12**0.5),
        )
    elif not plain and level > 0 and rays is not None and rng.random() < 0.2:  # steps in depth
        step, axis = min(sigma.mean() * rng.uniform(1, 5), 3 * spacing), rays[0]
        depth = noisy @ axis / step + rng.random()
        noisy = noisy + ((depth.round() - depth) * step)[:, None] * rays
        noise = np.hypot(noise, step / 12**0.5 * (normals @ axis))
    crop = Crop.of(noisy, clean, normals, noise)
    if not plain and rng.random() < 0.2:
        crop = _with_wire(crop, spacing, float(sigma.mean()), rng)
    if not plain and rng.random() < 0.5:
        crop = _with_strays(crop, spacing, float(sigma.max()), rng)
    return crop


def _with_wire(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    count = rng.integers(30, 150)
    along = np.arange(count) - count / 2 + rng.normal(0, rng.choice([0, 0.3, 2]), count)
    along = along[:, None] * spacing * _log_uniform(rng, 0.5, 3)
    heading, sag, away = (v / np.linalg.norm(v) for v in rng.normal(size=(3, 3)))
    start = crop.clean[rng.integers(len(crop.clean))] + away * spacing * rng.uniform(3, 30)
    wire = start + along * heading + along**2 * sag * rng.uniform(0, 0.004) / spacing
    sigma = min(sigma, spacing)
    return crop.plus(wire + rng.normal(0, sigma, wire.shape), wire, sigma)


def _with_strays(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    """Lone points and small clumps, too far from any surface to be its noise. They stay put."""
    count = int(_log_uniform(rng, 3, 90))
    clear = 2 * spacing + 4 * sigma
    reach = clear * _log_uniform(rng, 1, 8) * np.exp(rng.normal(0, 0.7, (count, 1)))
    strays = (
        crop.clean[rng.integers(len(crop.clean), size=count)] + rng.normal(size=(count, 3)) * reach
    )
    if rng.random() < 0.2:
        strays = strays[np.arange(count) // rng.integers(2, 6)] + rng.normal(
            0, 2 * spacing, (count, 3)
        )
    gap = np.linalg.norm(strays - crop.clean[neighbours.closest(crop.clean, strays)], axis=1)
    return crop.plus(strays[gap > clear], strays[gap > clear], stray=True)
