"""Training examples of fine relief, and of the sensors that the network is told about."""

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry.mesh import Mesh
from planish.points.model.sensors import Sensor
from planish.points.training.crop import Crop
from planish.points.training.faults import with_flying_pixels, with_noise, with_wire
from planish.points.training.shapes import Shape, Surface
from planish.simulation import relief, solids
from planish.simulation.foliage import foliage
from planish.simulation.scanner import directions
from planish.simulation.variates import Rng, blurred, log_uniform, pick, power_law_field

_UP = np.array([0.0, 0.0, 1.0])


def textured(size: int, rng: Rng) -> Crop:
    """Relief as fine as the spacing, and 1.8 to 20 times as deep as the noise."""
    xy, raster = relief.samples(size, rng)
    side, sigma = size**0.5, log_uniform(rng, 0.025, 0.3)
    form, texture = relief.ground_form(side, rng), relief.texture(side, rng)
    depth = min(sigma * log_uniform(rng, 1.8, 20), rng.uniform(0.5, 1))
    if rng.random() < 0.26:  # no relief, and noise that is as deep
        depth, sigma = 0, log_uniform(rng, 0.2, 1)
    clean, normals = relief.lifted(lambda xy: form(xy) + depth * texture(xy), xy)
    sigma *= rng.random() < 0.93
    sideways = rng.choice([0, log_uniform(rng, 0.05, 1), 1], p=[0.65, 0.1, 0.25])
    spread = sigma * np.array([sideways, sideways, 1])
    crop = Crop.of(rng.normal(clean, spread), clean, normals, lengths(normals * spread))
    if raster and rng.random() < 0.15:
        normals = solids.sheet(crop.noisy.reshape(*raster, 3)).vertex_normals
        return crop.seen_by(Sensor.MESH, normals * rng.choice([-1, 1]))
    return crop.seen_by(Sensor.SCANNER, _UP) if rng.random() < 0.18 else crop


def occluding_edges(size: int, rng: Rng) -> Crop:
    """A raster scan of plates before a wall, with flying pixels along their outlines."""
    side = int(size**0.5)
    xy = np.indices((side, side)).reshape(2, -1).T - side / 2 + rng.random(2)
    clean, normals = relief.lifted(relief.ground_form(side, rng), xy)
    for _ in range(rng.integers(1, 3)):
        heading = np.exp(1j * rng.uniform(0, np.pi) * (rng.random() < 0.6))
        local = (xy - rng.uniform(-0.4, 0.4, 2) * side) @ [1, 1j] / heading
        half = np.array([log_uniform(rng, 3, side), log_uniform(rng, 5, 2 * side)])
        power = rng.choice([2, 40, 40])  # an ellipse or a rectangle
        inside = (np.abs(np.column_stack([local.real, local.imag]) / half) ** power).sum(1) < 1
        clean[inside, 2] += rng.choice([-1, 1]) * log_uniform(rng, 4, 250)
    sigma = log_uniform(rng, 0.03, 0.6)
    crop = Crop.of(rng.normal(clean, sigma * _UP), clean, normals, sigma * normals[:, 2])
    if rng.random() < 0.85:
        crop = with_flying_pixels(
            crop, clean * (1, 1, 0), np.broadcast_to(-_UP, clean.shape), 0.7, rng
        )
    sensor = pick(rng, [Sensor.UNKNOWN, Sensor.SCANNER, Sensor.DEPTH_CAMERA], p=[0.8, 0.1, 0.1])
    return crop.seen_by(Sensor(sensor), _UP)


def airborne(size: int, rng: Rng) -> Crop:
    """Rough terrain with kerbs, under roofs, low vegetation, trees and wires. z is up."""
    xy, _ = relief.samples(size, rng)
    side, sigma = size**0.5, log_uniform(rng, 0.005, 0.4)
    form, kerbs = relief.ground_form(side, rng), relief.steps(side, rng)
    rough = power_law_field(rng, 0.7, 60, rng.uniform(0.7, 1.4))  # some is finer than the spacing
    roughness, kerb = log_uniform(rng, 0.01, 0.8), log_uniform(rng, 0.1, 2) * (rng.random() < 0.35)
    clean, normals = relief.lifted(lambda p: form(p) + roughness * rough(p) + kerb * kerbs(p), xy)
    bare = np.ones(len(xy), bool)
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.25)):
        bare &= ~_roof(clean, normals, side, rng)
    spread = sigma * np.array([*[rng.choice([0, rng.uniform(0, 2)])] * 2, 1])
    crop = Crop.of(rng.normal(clean, spread), clean, normals, lengths(normals * spread))
    if rng.random() < 0.55:  # some pulses stop in the undergrowth
        cover = power_law_field(rng, 4, 50, 0.7)(xy) * rng.uniform(0, 0.6) + rng.uniform(-0.2, 0.8)
        stopped = np.flatnonzero(bare & (rng.random(len(xy)) < cover.clip(0, 0.9)))
        tall = 3 * sigma + log_uniform(rng, 0.15, 6)
        plants = crop.noisy[stopped] + rng.gamma(1.3, tall, (len(stopped), 1)) * _UP
        crop = crop.without(stopped).plus(plants, plants, volume=True)
    if rng.random() < 0.2:
        crown = foliage(size // 2, rng) * rng.uniform(0.7, 1.3) + rng.uniform(0, 6) * _UP
        crop = crop.plus(crown, crown, volume=True)
    if rng.random() < 0.1:
        crop = with_wire(crop, 1, sigma, rng)
    return crop.seen_by(Sensor.AIRBORNE, _UP) if rng.random() < 0.7 else crop


def _roof(points: Array, normals: Array, side: float, rng: Rng) -> Array:
    """Raise the points of a rectangle onto a flat or gabled roof, and return their mask."""
    heading = np.exp(1j * rng.uniform(0, np.pi))
    local = (points[:, :2] - (rng.random(2) - 0.5) * side) @ [1, 1j] / heading
    half, pitch = rng.uniform(3, 0.5 * side, 2), rng.uniform(0.2, 1.1) * (rng.random() < 0.6)
    inside = (np.abs(local.real) < half[0]) & (np.abs(local.imag) < half[1])
    across, ridge = local.real[inside], points[:, 2].mean() + rng.uniform(2, 15) + pitch * half[0]
    points[inside, 2] = ridge - pitch * np.abs(across)
    normals[inside] = unit(np.outer(pitch * np.sign(across), [heading.real, heading.imag, 0]) + _UP)
    return inside


def _station(shape: Shape, rng: Rng) -> tuple[Array, Array]:
    """A place to stand, and the offset from there to a point of the shape."""
    assert shape.mesh is not None
    view = rng.normal(size=3)
    view[2] = abs(view[2]) if shape.name == "site" else view[2]
    view *= log_uniform(rng, 0.6, 4) / np.linalg.norm(view)
    return shape.mesh.sample(1, rng)[0][0] + view, -view


def sweep(shape: Shape, size: int, rng: Rng) -> Crop | None:
    """A window of a spinning lidar's sweep, or None if it misses the shape."""
    origin, view = _station(shape, rng)
    aspect, distance = log_uniform(rng, 1, 8), float(np.linalg.norm(view))
    step = min(log_uniform(rng, 0.002, 0.012) / distance, 0.015)
    rings, columns = int((size / aspect) ** 0.5) + 1, int((size * aspect) ** 0.5)
    across = np.arange(columns) - columns / 2 + rng.random((rings, 1))
    up = np.arange(rings) - rings / 2 + rng.normal(0, rng.uniform(0, 0.15), rings)
    elevations = np.clip(np.arcsin(view[2] / distance) + up * step * aspect, -1.5, 1.5)
    azimuths = np.arctan2(view[1], view[0]) + across * step
    points, normals, rays = shape.scene.cast(
        origin, directions(azimuths, elevations[:, None] + 0 * azimuths)
    )
    if len(points) < size // 4:
        return None
    surface, level = Surface(points, normals), log_uniform(rng, 0.08, 1.5)
    crop = with_noise(surface, level, rays, rng, plain=rng.random() < 0.7)
    rays = unit(crop.noisy - origin)
    ring = np.abs(rays[:, 2:] - np.sin(elevations)).argmin(1)
    bias = level * surface.spacing * rng.uniform(0, 1.8)
    biases = rng.normal(0, bias, rings)[ring] * ~crop.outlier
    crop.noisy = crop.noisy + biases[:, None] * rays
    crop.noise = np.hypot(crop.noise, bias * np.einsum("ij,ij->i", rays, crop.normals))
    return crop.seen_by(Sensor.SPINNING, -rays)


def depth_frame(shape: Shape, size: int, rng: Rng) -> Crop | None:
    """A window of a depth image in disparity space (column, row, scaled inverse depth), or None.

    Planes stay planes there, rays are parallel, and the noise is alike at all depths.
    """
    origin, view = _station(shape, rng)
    side, distance = int(size**0.5), float(np.linalg.norm(view))
    focal = max(distance / log_uniform(rng, 0.0005, 0.01), 100)  # in pixels
    forward = view / distance
    right = unit(np.cross(forward, rng.normal(size=3))[None])[0]
    axes = np.array([right, np.cross(forward, right), forward])
    grid = np.column_stack(
        [np.indices((side, side)).reshape(2, -1).T - side // 2, [focal] * side**2]
    )
    points, normals, _ = shape.scene.cast(origin, unit(grid @ axes))
    if len(points) < size // 3:
        return None
    points, normals = (points - origin) @ axes.T, normals @ axes.T
    gain = focal * distance * log_uniform(rng, 0.12, 1.2)
    pixels = np.round(focal * points[:, :2] / points[:, 2:])
    clean = np.column_stack([pixels, gain / points[:, 2]])
    offset = np.einsum("ij,ij->i", normals, points)  # n . p = offset, divided through by depth
    normals = unit(np.column_stack([normals[:, :2] / focal, -offset / gain]))
    cells = tuple((pixels.astype(int) + side // 2).T)
    sigma = log_uniform(rng, 0.06, 0.55)
    if rng.random() < 0.25:
        depth = sigma * log_uniform(rng, 3, 12)
        texture = relief.texture(side / 2.5, rng)
        clean[:, 2] += depth * texture(pixels / 2.5)
    measured = _matched(clean[:, 2], cells, side, sigma, rng)
    noise = np.std(measured - clean[:, 2]) * np.abs(normals[:, 2])
    crop = Crop.of(np.column_stack([pixels, measured]), clean, normals, noise)
    if rng.random() < 0.35:
        flat = np.column_stack([pixels, np.zeros(len(pixels))])
        crop = with_flying_pixels(crop, flat, np.broadcast_to(-_UP, flat.shape), 0.6, rng)
    if rng.random() < 0.25:
        holes = power_law_field(rng, 3, 30, 0.5)(pixels) > rng.uniform(0.8, 2)
        crop = crop.without(np.flatnonzero(holes))
    return crop.seen_by(Sensor.DEPTH_CAMERA, _UP)


def _matched(truth: Array, cells: tuple[Array, ...], side: int, sigma: float, rng: Rng) -> Array:
    """The disparities that a camera reports: creases rounded, errors correlated, steps coarse."""
    shape, measured = (side + 16, side + 16), truth
    if rng.random() < 0.4:
        image, mask, window = np.zeros(shape), np.zeros(shape), rng.uniform(0.6, 1.6)
        image[cells], mask[cells] = truth, 1
        image, mask = (blurred(each, (window, window))[cells] for each in (image, mask))
        change = image / mask - truth
        measured = truth + change * np.exp(-((change / 0.8) ** 4))  # not across discontinuities
    error = np.zeros(len(truth))
    for width in (0.01, log_uniform(rng, 0.5, 1.5), log_uniform(rng, 1.2, 3.5)):
        stretch = log_uniform(rng, 0.75, 1.33)
        field = blurred(rng.normal(size=shape), (width * stretch, width / stretch))
        error += field[cells] / field.std() * log_uniform(rng, 0.15, 1)
    error *= sigma / error.std()
    if rng.random() < 0.6:
        step, phase = sigma * rng.uniform(0.7, 3), rng.random()
        error *= rng.uniform(0.4, 1)
        return (np.round((measured + error) / step + phase) - phase) * step
    return measured + error


def noisy_mesh(mesh: Mesh, size: int, rng: Rng) -> Crop:
    """Some of a mesh's vertices, with noise along their normals or in all directions."""
    clean, normals = mesh.vertices, mesh.vertex_normals
    sigma = np.median(mesh.edge_lengths) * log_uniform(rng, 0.06, 0.45) * (rng.random() < 0.72)
    if rng.random() < 0.6:
        noisy = clean + rng.normal(0, sigma, (len(clean), 1)) * normals
    else:
        noisy = rng.normal(clean, sigma)
    seen = Mesh(noisy, mesh.faces).vertex_normals * rng.choice([-1, 1])
    crop = Crop.of(noisy, clean, normals, sigma).seen_by(Sensor.MESH, seen)
    return crop.without(np.argsort(lengths(clean - clean[rng.integers(len(clean))]))[size:])
