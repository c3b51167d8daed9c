"""The faults of instruments, added to clean points."""

import copy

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


def with_noise(surface: Surface, level: float, rays: Array | None, rng: Rng, plain: bool) -> Crop:
    """Add noise of `level` spacings: Gaussian if `plain`, or else with real instruments' faults.

    With unit `rays` [n, 3], the noise lies mostly along them.
    """
    clean, normals, spacing = surface.points, surface.normals, surface.spacing
    count = len(clean)
    sigma, tails = np.full(count, level * spacing), np.ones(count)
    if rays is None and not plain and rng.random() < 0.4:
        rays = np.tile(directions(*rng.uniform(0, 2 * np.pi, 2)), (count, 1))
    if not plain and rng.random() < 0.3:  # noise that differs across the crop
        along = (clean - clean.mean(0)) @ rng.normal(size=3)
        sigma *= np.exp(np.clip(rng.uniform(0, 0.5) * along / along.std(), -1, 1))
    if not plain and rng.random() < 0.5:  # Student's t, at about the same variance
        freedom = rng.uniform(2.5, 6)
        tails = np.minimum(np.sqrt((freedom - 1.5) / rng.chisquare(freedom, count)), 6)
    error, across = _unit_errors(normals, rays, rng)
    crop = Crop.of(clean + error * (sigma * tails)[:, None], clean, normals, sigma * across)
    if not plain and level > 0:
        _quantise(crop, float(sigma.mean()), spacing, rays, rng)
    if not plain and rng.random() < 0.2:
        crop = with_wire(crop, spacing, float(sigma.mean()), rng)
    if not plain and rng.random() < 0.5:
        crop = _with_outliers(crop, spacing, float(sigma.max()), rng)
    return crop


def _unit_errors(normals: Array, rays: Array | None, rng: Rng) -> tuple[Array, Array]:
    """Gaussian errors [n, 3] of variance 1 along the rays, and their deviation along `normals`."""
    if rays is None:
        return rng.normal(size=normals.shape), np.ones(len(normals))
    sideways = rng.choice([0, log_uniform(rng, 0.03, 1), 1], p=[0.6, 0.3, 0.1])
    error = sideways * rng.normal(size=normals.shape)
    error += np.sqrt(1 - sideways**2) * rng.normal(size=(len(rays), 1)) * rays
    cosines = np.einsum("ij,ij->i", rays, normals)
    return error, np.sqrt(sideways**2 + (1 - sideways**2) * cosines**2)


def _quantise(crop: Crop, sigma: float, spacing: float, rays: Array | None, rng: Rng) -> None:
    """Now and then, round to a file's grid or to steps in depth. A step q adds q^2 / 12."""
    if rng.random() < 0.25:
        grid, shift = min(sigma * rng.uniform(0.3, 2), spacing), rng.random(3)
        crop.noisy = (np.round(crop.noisy / grid + shift) - shift) * grid
        crop.noise = np.hypot(crop.noise, grid / 12**0.5)
    elif rays is not None and rng.random() < 0.2:
        step, axis = min(sigma * rng.uniform(1, 5), 3 * spacing), rays[0]
        depth = crop.noisy @ axis / step + rng.random()
        crop.noisy = crop.noisy + ((depth.round() - depth) * step)[:, None] * rays
        crop.noise = np.hypot(crop.noise, step / 12**0.5 * (crop.normals @ axis))


def with_wire(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    """With a sagging line of noisy points, 3 to 30 spacings from the surface."""
    count = rng.integers(30, 150)
    along = np.arange(count) - count / 2 + rng.normal(0, rng.choice([0, 0.3, 2]), count)
    along = along[:, None] * spacing * log_uniform(rng, 0.5, 3)
    heading, sag, away = (v / np.linalg.norm(v) for v in rng.normal(size=(3, 3)))
    start = crop.clean[rng.integers(len(crop.clean))] + away * spacing * rng.uniform(3, 30)
    wire = start + along * heading + along**2 * sag * rng.uniform(0, 0.004) / spacing
    sigma = min(sigma, spacing)
    return crop.plus(wire + rng.normal(0, sigma, wire.shape), wire, sigma)


def _with_outliers(crop: Crop, spacing: float, sigma: float, rng: Rng) -> Crop:
    """Lone points and small clumps, too far from any surface to be its noise. They stay put."""
    count = int(log_uniform(rng, 3, 90))
    clear = 2 * spacing + 4 * sigma
    reach = clear * log_uniform(rng, 1, 8) * np.exp(rng.normal(0, 0.7, (count, 1)))
    outliers = (
        crop.clean[rng.integers(len(crop.clean), size=count)] + rng.normal(size=(count, 3)) * reach
    )
    if rng.random() < 0.2:
        outliers = outliers[np.arange(count) // rng.integers(2, 6)] + rng.normal(
            0, 2 * spacing, (count, 3)
        )
    gap = np.linalg.norm(outliers - crop.clean[neighbours.closest(crop.clean, outliers)], axis=1)
    return crop.plus(outliers[gap > clear], outliers[gap > clear], outlier=True)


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
    # Those that would stay near a surface are left out. They would teach the network to pull in the
    # sparse scan lines of a real face at a grazing angle.
    clear = np.minimum(share, 1 - share) * np.abs(jump[rows]) > 0.7 * spacing + 3 * crop.noise[rows]
    rows, share = rows[clear], share[clear]
    crop = copy.deepcopy(crop)
    crop.noisy[rows] += (share * jump[rows])[:, None] * rays[rows]
    crop.outlier[rows], crop.clean[rows], crop.normals[rows] = True, crop.noisy[rows], 0
    return crop
