"""Procedural rooms and streets, seen along a short hand-held path. Lengths are in metres, and z is
up.
"""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, RgbdImage, intrinsics
from planish.photos.simulation.furnishing import Furnisher, Meshes
from planish.photos.simulation.materials import Materials
from planish.photos.simulation.props import TexturedMesh, placed
from planish.photos.simulation.renderer import Renderer
from planish.photos.simulation.scenes import SceneGenerator, orbit_pose
from planish.simulation.solids import ball, place

_STREETS = 0.2  # their share of the sites
_CAMERA_TRIES = 40
_NEAREST = 0.45  # of the distance to the target: what is nearer obstructs a camera
_SKY = 1000  # the radius of its dome


@dataclass
class _Site:
    meshes: Meshes
    targets: list[tuple[Array, float]]  # places worth looking at, each with a usual distance
    lamp: Array
    pitches: tuple[float, float]  # the range of radians by which a camera looks down


def site_views(generator: SceneGenerator, rng: np.random.Generator, views: int) -> list[RgbdImage]:
    """Their baseline may be narrow or wide. The sky has a depth of 0."""
    furnisher = Furnisher(Materials(generator, rng))
    site = _street(furnisher) if rng.random() < _STREETS else _room(furnisher)
    ambient, reach, roughness = rng.uniform((0.5, 0.2, -0.7), (1.05, 0.9, 1.8))
    renderer = Renderer(
        *(site.meshes, site.lamp, ambient, np.zeros(3)),
        occlusion_range=reach,
        roughness=np.exp(roughness),
    )
    for _ in range(_CAMERA_TRIES):
        target, usual = site.targets[rng.integers(len(site.targets))]
        distance = usual * np.exp(rng.uniform(-0.55, 0.55))
        cameras = _path(generator.size, target, distance, site.pitches, views, rng)
        if all(_has_a_view(renderer, camera, distance) for camera in cameras):
            break
    rgbds = map(renderer.render, cameras)
    return [replace(own, depth=own.depth * (own.depth < _SKY / 2)) for own in rgbds]


def _has_a_view(renderer: Renderer, camera: Camera, distance: float) -> bool:
    """Whether it is above the ground, unobstructed, and sees more than a plane or two."""
    depth = renderer.depth(camera.resized(16, 12)) + 1e-6
    edges = np.abs(np.diff(1 / depth, 2)) * depth[:, 1:-1] > 0.03
    obstructed = depth < _NEAREST * distance
    return bool(camera.centre[2] > 0.2 and obstructed.mean() < 0.15 and edges.mean() > 0.15)


def _path(
    size: tuple[int, int],
    target: Array,
    distance: float,
    pitches: tuple[float, float],
    views: int,
    rng: np.random.Generator,
) -> list[Camera]:
    """Around the target, and perhaps towards it."""
    matrix = intrinsics(size[0] * rng.uniform(0.7, 1.25), *size)
    middle = np.array([rng.normal(0, 0.5), rng.uniform(*pitches), 0])
    step = np.exp(rng.uniform(-3.2, -1.3)) * np.array([1, *rng.normal(0, (0.25, 0.4))])
    wander, cameras = rng.uniform(0.04, 0.16) * distance, []
    for along in np.arange(views) - (views - 1) / 2:
        heading, pitch, away = middle + along * step + rng.normal(0, step[0] / 3, 3)
        aim = target + rng.normal(0, wander, 3) * (1, 1, 0.6)
        pose = orbit_pose(aim, heading, pitch, distance * np.exp(away), rng.normal(0, 0.06))
        cameras.append(Camera(*size, matrix, pose))
    return cameras


def _room(make: Furnisher) -> _Site:
    """The back wall is y = 0, and y < 0 is inside."""
    rng, materials = make.rng, make.materials
    (left, right), height = rng.uniform(1.4, 3.5, 2), rng.uniform(2.4, 3.2)
    paint = materials.paint(rng.uniform(130, 240))
    back = paint if rng.random() < 0.7 else materials.any(0.3, 0.1)
    meshes = [
        make.slab((16, 16, 0.1), (0, 0, -0.1), materials.any(0.12, 0.45)),
        make.slab((16, 16, 0.1), (0, 0, height), paint),
        make.slab((16, 0.1, height), (0, 0.05, 0), back),
        make.slab((16, 0.1, height), (0, -6, 0), paint),
        *(make.slab((0.1, 16, height), (x, 0, 0), paint) for x in (-left, right)),
    ]
    for turn, at in ((0, 0), (np.pi / 2, -left + 0.05), (-np.pi / 2, right - 0.05)):
        for _ in range(rng.integers(5)):
            where = (at, -rng.uniform(0.5, 5), 0) if at else (rng.uniform(-left, right), 0, 0)
            meshes += placed(_on_wall(make), 1, where, turn)
    by_wall = [make.shelves, make.cabinets, make.cabinets, make.sofa, make.table, make.seat]
    by_wall.append(make.desk_with_box)
    in_room = [make.table, make.table, make.seat, make.seat, make.chair, make.plant, make.sofa]
    in_room.append(make.desk_with_box)
    spots = [(x, -rng.uniform(0.3, 0.5), 0) for x in np.arange(0.8 - left, right - 0.5, 1.5)]
    spots += [(x, -rng.uniform(1.3, 2.8), 1) for x, _, _ in spots if rng.random() < 0.7]
    targets = []
    for x, y, is_free in spots:
        kinds = in_room if is_free else by_wall
        kind = kinds[rng.integers(len(kinds))]
        meshes += placed(piece := kind(), 1, (x, y, 0), rng.normal(0, 0.8 if is_free else 0.03))
        top = max(own.mesh.vertices[:, 2].max() for own in piece)
        if kind == make.desk_with_box:
            targets.append((np.array([x, y, 0.87]), 0.75))
        else:
            targets.append((np.array([x, y, top * rng.uniform(0.4, 0.9)]), 2))
    for x, turn in ((0.45 - left, np.pi / 2), (right - 0.45, -np.pi / 2)):
        if rng.random() < 0.6:
            meshes += placed(by_wall[rng.integers(4)](), 1, (x, -rng.uniform(1, 2.2), 0), turn)
    lamp = np.array([*rng.uniform((-1.2, -3.5), (1.2, -0.6)), height - rng.uniform(0.1, 0.5)])
    return _Site(meshes, targets, lamp, (0, 0.7))


def _on_wall(make: Furnisher) -> Meshes:
    """A picture, a screen, a window, a door or a pillar, against y = 0."""
    rng, materials, kind = make.rng, make.materials, make.rng.integers(6)
    (width, height), z = rng.uniform(0.25, 1.2, 2), rng.uniform(0.8, 1.5)
    thickness = rng.uniform(0.01, 0.08)
    if kind < 2:
        return [make.slab((width, thickness, height), (0, 0, z), materials.printed(), 1 / width)]
    if kind == 2:
        screen = materials.finished(materials.paint(15), 1)
        return [make.slab((width, 2 * thickness, 0.6 * width), (0, 0, z), screen)]
    if kind == 3:
        pane, frame = replace(materials.printed(), glow=rng.uniform(2, 5)), materials.paint()
        bars = [make.slab((0.05, 0.12, 1.2), (x * width, 0, z), frame) for x in (-0.5, 0, 0.5)]
        return [make.slab((width, thickness, 1.2), (0, 0, z), pane), *bars]
    size = (0.9, thickness, 2) if kind == 4 else (0.3, rng.uniform(0.2, 0.8), 3.2)
    return [make.slab(size, (0, 0, 0), materials.any(0.7, 0.4))]


def _street(make: Furnisher) -> _Site:
    """Buildings along y = 0, and trees and things before them."""
    rng, materials = make.rng, make.materials
    ground = materials.cloth() if rng.random() < 0.6 else materials.tiles()
    dome = place(ball(_SKY), (0, 0, -_SKY))
    across = dome.triangles[..., :2] / (np.abs(dome.triangles[..., 2:]) + 0.3 * _SKY)
    meshes = [make.slab((300, 120, 0.1), (0, 0, -0.1), ground, 0.5)]
    meshes.append(TexturedMesh(dome, materials.sky(), across * rng.uniform(0.1, 0.4)))
    for x in np.arange(-24, 25, rng.uniform(8, 16)):
        meshes += placed(make.building(), 1, (x, rng.normal(0, 2), 0), rng.normal(0, 0.25))
    targets = [(np.array([rng.normal(0, 4), 0, rng.uniform(2, 5)]), 14.0) for _ in range(8)]
    for _ in range(rng.integers(3, 12)):
        at, is_tree = (*rng.uniform((-14, -9), (14, -1)), 0), rng.random() < 0.4
        size = rng.uniform(2, 8) if is_tree else rng.uniform(0.5, 2)
        meshes += placed(make.plant() if is_tree else make.prop(), size, at, rng.uniform(0, 7))
        targets.append((np.add(at, (0, 0, 0.6 * size)), 2.5 * size))
    return _Site(meshes, targets, rng.uniform((-200, -200, 60), (200, 30, 200)), (-0.25, 0.2))
