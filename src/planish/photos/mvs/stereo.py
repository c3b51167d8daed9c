"""Depth for each cell of a view: a plane sweep over descriptors, and semi-global smoothing."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, peek, splat, total
from planish.photos.camera import Camera, pixel_grid
from planish.photos.features.look import CELL, Look, cell_centres
from planish.photos.features.matching import corner

_PLANES = 112
_UNSEEN = 0.7  # the cost where a source does not show the point; a perfect match costs 0
_WORST = 0.95
_STEP, _JUMP = 0.08, 0.8  # the costs of a change by one plane, and by more
_TINTED, _FULL_GAP = 0.3, 60.0  # the cost of another colour, and the difference that makes one
_SURROUND = 4  # cells, against whose mean a colour is taken
_CLEAR = 0.65  # below the mean cost, where a match has full quality
_SIGHTED = 0.3  # the reward for agreeing with a track


def sweep(
    look: Look, camera: Camera, sources: Sequence[tuple[Look, Camera]], points: Array
) -> tuple[Array, Array]:
    """[H / 4, W / 4] depth, and how well it matches from 0 to 1. `points` are the view's own."""
    rows, columns = look.cells.shape[:2]
    pixels, depths = camera.project(points)
    far, near = np.quantile(1 / depths, (0.005, 0.995))
    margin = 0.3 * (near - far) + 0.03 * near
    planes = np.linspace(max(far - margin, 0.2 * far), near + margin, _PLANES)  # of 1 / z

    rays = camera.rays(cell_centres(pixel_grid(columns, rows))).reshape(-1, 3) @ camera.rotation
    lowest, own = np.full((2, len(rays), _PLANES), _UNSEEN + 0.05, np.float32), _traits(look)
    for source, there in sources:
        optics = np.r_[there.K.diagonal()[:2], there.K[:2, 2] - (CELL - 1) / 2] / CELL
        seen = rays @ there.rotation.T, there.rotation @ camera.centre + there.translation
        _compare(own, _traits(source), *seen, planes, np.append(optics, there.k1), lowest)
    matches = ((lowest[0] + lowest[min(len(sources) - 1, 1)]) / 2).reshape(rows, columns, -1)

    costs = matches.copy()
    x, y = np.clip(pixels // CELL, 0, (columns - 1, rows - 1)).astype(int).T
    gaps = (planes - 1 / depths[:, None]) / (planes[1] - planes[0])
    costs[y, x] -= _SIGHTED * np.exp(-(gaps**2) / 4)
    colours = cv2.resize(look.image, (columns, rows), interpolation=cv2.INTER_AREA).astype("f4")
    summed = np.zeros_like(costs)
    for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)):
        _smooth(costs, colours, dx, dy, summed)

    best = summed.argmin(2)
    inner = best.clip(1, _PLANES - 2)[..., None]
    before, at, after = np.take_along_axis(summed, inner + np.arange(-1, 2), 2).transpose(2, 0, 1)
    shift = np.clip((before - after) / (2 * np.maximum(before + after - 2 * at, 1e-6)), -0.5, 0.5)
    nearness = cv2.medianBlur(np.interp(best + shift, np.arange(_PLANES), planes).astype("f4"), 3)
    # A match says little where other planes match as well.
    chosen = np.take_along_axis(matches, inner, 2)[..., 0]
    quality = np.clip((matches.mean(2) - chosen) / _CLEAR, 0, 1) * (best == inner[..., 0])
    return 1 / nearness, quality


def _traits(look: Look) -> Array:
    """Each cell's descriptor, in whole vectors, and one more vector that starts with its tint.

    That is its colour, whatever the exposure. Unlike a descriptor, it stops at an edge.
    """
    rows, columns, size = look.cells.shape
    whole = look.image[: CELL * rows, : CELL * columns].astype("f4")
    colours = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
    traits = aligned(rows, columns, size + -size % LANES + LANES)
    traits[..., :size], traits[..., size:] = look.cells, 0
    traits[..., -LANES : 3 - LANES] = colours - cv2.GaussianBlur(colours, (0, 0), _SURROUND)
    return traits


@inline
def _trace(ray: Array, origin: Array, planes: Array, optics: Array, us: Array, vs: Array) -> None:
    """Where a source shows each plane's point on a ray. Behind the source, u is -1."""
    (rx, ry, rz), (ox, oy, oz), (fx, fy, cx, cy, k1) = ray, origin, optics
    for plane in range(len(planes)):
        z = rz + planes[plane] * oz
        u, v = (rx + planes[plane] * ox) / z, (ry + planes[plane] * oy) / z
        stretch = max(1 + k1 * (u * u + v * v), 2 / 3)
        us[plane], vs[plane] = fx * stretch * u + cx if z > 0 else -1, fy * stretch * v + cy


@inline
def _likeness(own: Array, first: int, other: Array, cell: int) -> Any:
    """Of the descriptor at `first` to that of `cell`, and the difference in each tint."""
    size, summed = other.shape[2], splat(0)
    for k in range(0, size - LANES, LANES):
        summed += load(own, first + k) * load(other, cell * size + k)
    a, b = first + size - LANES, cell * size + size - LANES
    return (
        total(summed),
        peek(other, b) - peek(own, a),
        peek(other, b + 1) - peek(own, a + 1),
        peek(other, b + 2) - peek(own, a + 2),
    )


@inline
def _blend(corners: Any, k: int, s: Any, t: Any) -> Any:
    a, b, c, d = corners
    upper, lower = a[k] + s * (b[k] - a[k]), c[k] + s * (d[k] - c[k])
    return upper + t * (lower - upper)


@kernel
def _compare(
    own: Array,
    other: Array,
    rays: Array,
    origin: Array,
    planes: Array,
    optics: Array,
    lowest: Array,
) -> None:
    """Keep the two lowest costs of each cell and plane, so that a hidden source does no harm."""
    height, width, size = other.shape
    us, vs, costs = np.empty(len(planes)), np.empty(len(planes)), np.empty(len(planes), np.float32)
    for cell in range(len(rays)):
        _trace(rays[cell], origin, planes, optics, us, vs)
        last, first, unset = -1, cell * size, _likeness(own, 0, other, 0)
        corners = unset, unset, unset, unset
        for plane in range(len(planes)):
            u, v, cost = us[plane], vs[plane], _UNSEEN
            if -0.5 < u < width - 0.5 and -0.5 < v < height - 0.5:
                i, j, s, t = corner(other, u, v)
                if j * width + i != last:
                    last = j * width + i
                    corners = (
                        _likeness(own, first, other, last),
                        _likeness(own, first, other, last + 1),
                        _likeness(own, first, other, last + width),
                        _likeness(own, first, other, last + width + 1),
                    )
                # A blend of unit vectors is short, which would favour whole cells.
                alike = _blend(corners, 0, s, t) * (1 + 0.12 * (s - s * s + t - t * t))
                gap = abs(_blend(corners, 1, s, t)) + abs(_blend(corners, 2, s, t))
                gap += abs(_blend(corners, 3, s, t))
                cost = min(1 - alike + _TINTED * min(gap / _FULL_GAP, 1), _WORST)
            costs[plane] = cost
        best, second = lowest[0, cell], lowest[1, cell]
        for plane in range(len(planes)):
            second[plane] = min(second[plane], max(best[plane], costs[plane]))
            best[plane] = min(best[plane], costs[plane])


@kernel
def _smooth(costs: Array, colours: Array, dx: int, dy: int, summed: Array) -> None:
    """Add the cost of the best path to each cell from one direction. Jumps are cheap at edges."""
    rows, columns, planes = costs.shape
    paths = np.full((2, columns, planes + 2), np.float32(1e9))
    floors, step = np.zeros((2, columns), np.float32), np.float32(_STEP)
    for row in range(rows):
        y = row if dy >= 0 else rows - 1 - row
        now = row % 2
        then = 1 - now if dy else now
        for column in range(columns):
            x = column if dx >= 0 else columns - 1 - column
            path, cost = paths[now, x], costs[y, x]
            if 0 <= x - dx < columns and 0 <= y - dy < rows:
                edge = 0.0
                for c in range(3):
                    edge += abs(colours[y, x, c] - colours[y - dy, x - dx, c])
                before, floor = paths[then, x - dx], floors[then, x - dx]
                jump = floor + np.float32(_JUMP * (0.35 + 1 / (1 + edge / 25)))
                for k in range(planes):
                    near = min(before[k], before[k + 2]) + step
                    path[k + 1] = cost[k] + min(min(before[k + 1], near), jump) - floor
            else:
                for k in range(planes):
                    path[k + 1] = cost[k]
            floor = path[1]
            for k in range(planes):
                summed[y, x, k] += path[k + 1]
                floor = min(floor, path[k + 1])
            floors[now, x] = floor
