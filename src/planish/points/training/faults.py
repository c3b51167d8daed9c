"""The faults of instruments, added to clean points."""

import numpy as np

from planish.core.arrays import Array
from planish.geometry import neighbours
from planish.points.training.crop import Crop
from planish.points.training.shapes import Surface
from planish.simulation.scanner import directions
from planish.simulation.variates import Rng, log_uniform


def slight(rng: Rng) -> float:
    """A level of noise, in spacings, for an example that is clean or nearly so."""
    return 0.0 if rng.random() < 0.6 else log_uniform(rng, 0.01, 0.3)


def spoil(surface: Surface, level: float, rays: Array | None, rng: Rng, plain: bool) -> Crop:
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
        1.0 if rays is None else rng.choice([0, log_uniform(rng, 0.03, 1), 1], p=[0.6, 0.3, 0.1])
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
        crop = with_wire(crop, spacing, float(sigma.mean()), rng)
    if not plain and rng.random() < 0.5:
        crop = _with_strays(crop, spacing, float(sigma.max()), rng)
    return crop


def with_wire(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    count = rng.integers(30, 150)
    along = np.arange(count) - count / 2 + rng.normal(0, rng.choice([0, 0.3, 2]), count)
    along = along[:, None] * spacing * log_uniform(rng, 0.5, 3)
    heading, sag, away = (v / np.linalg.norm(v) for v in rng.normal(size=(3, 3)))
    start = crop.clean[rng.integers(len(crop.clean))] + away * spacing * rng.uniform(3, 30)
    wire = start + along * heading + along**2 * sag * rng.uniform(0, 0.004) / spacing
    sigma = min(sigma, spacing)
    return crop.plus(wire + rng.normal(0, sigma, wire.shape), wire, sigma)


def _with_strays(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    """Lone points and small clumps, too far from any surface to be its noise. They stay put."""
    count = int(log_uniform(rng, 3, 90))
    clear = 2 * spacing + 4 * sigma
    reach = clear * log_uniform(rng, 1, 8) * np.exp(rng.normal(0, 0.7, (count, 1)))
    strays = (
        crop.clean[rng.integers(len(crop.clean), size=count)] + rng.normal(size=(count, 3)) * reach
    )
    if rng.random() < 0.2:
        strays = strays[np.arange(count) // rng.integers(2, 6)] + rng.normal(
            0, 2 * spacing, (count, 3)
        )
    gap = np.linalg.norm(strays - crop.clean[neighbours.closest(crop.clean, strays)], axis=1)
    return crop.plus(strays[gap > clear], strays[gap > clear], stray=True)


def with_flying_pixels(crop: Crop, pixels: Array, rays: Array, spacing: float, rng: Rng) -> Crop:
    """Where a beam straddles a depth discontinuity, its range falls between the two surfaces.

    `pixels` [n, 3] places the first n points in the image, and `rays` point away from the sensor.
    """
    rows = np.arange(len(pixels))
    adjacent = neighbours.nearest(pixels, 4)[0]
    offsets = (crop.clean[adjacent] - crop.clean[rows, None]) * (adjacent >= 0)[:, :, None]
    off_plane = np.abs(np.einsum("ikj,ij->ik", offsets, crop.normals[rows]))
    across = offsets[rows, off_plane.argmax(1)]
    jump = np.einsum("ij,ij->i", across, rays)
    at_edge = (off_plane.max(1) > 3 * spacing) & (np.abs(jump) > 4 * spacing)
    rows = rows[at_edge & (rng.random(len(rows)) < rng.uniform(0.2, 1))]
    share = rng.random(len(rows))
    step = jump[rows, None] * rays[rows]
    crop.noisy, crop.clean, crop.normals = crop.noisy.copy(), crop.clean.copy(), crop.normals.copy()
    crop.noisy[rows] += share[:, None] * step
    crop.clean[rows] += share.round()[:, None] * step
    gap = np.minimum(share, 1 - share) * np.abs(jump[rows])
    flying = rows[gap > 0.7 * spacing + 3 * crop.noise[rows]]
    crop.stray = crop.stray.copy()
    crop.stray[flying], crop.clean[flying], crop.normals[flying] = True, crop.noisy[flying], 0
    return crop
