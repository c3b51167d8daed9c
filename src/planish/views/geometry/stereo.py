"""Depth for each cell of a view: a plane sweep over descriptors, and semi-global smoothing."""

from collections.abc import Sequence

import cv2
import numpy as np

from planish.arrays import Array
from planish.kernels.jit import kernel
from planish.views.geometry.camera import Camera, pixel_grid
from planish.views.geometry.look import CELL, Look, cell_centres
from planish.views.geometry.matching import corner, sample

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

    rays = camera.rays(cell_centres(pixel_grid(columns, rows))) @ camera.rotation
    lowest = np.full((rows, columns, _PLANES, 2), _UNSEEN + 0.05, np.float32)
    tints = _tints(look)
    for source, there in sources:
        optics = np.r_[there.K.diagonal()[:2], there.K[:2, 2] - (CELL - 1) / 2] / CELL
        origin = there.rotation @ camera.centre + there.translation
        _compare(
            look.cells,
            source.cells,
            tints,
            _tints(source),
            rays @ there.rotation.T,
            origin,
            planes,
            optics,
            there.k1,
            lowest,
        )
    matches = (lowest[..., 0] + lowest[..., min(len(sources) - 1, 1)]) / 2

    costs = matches.copy()
    x, y = np.clip(pixels // CELL, 0, (columns - 1, rows - 1)).astype(int).T
    gaps = (planes - 1 / depths[:, None]) / (planes[1] - planes[0])
    costs[y, x] -= _SIGHTED * np.exp(-(gaps**2) / 4)
    colours = cv2.resize(look.image, (columns, rows), interpolation=cv2.INTER_AREA).astype("f4")
    total = np.zeros_like(costs)
    for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)):
        _smooth(costs, colours, dx, dy, total)

    best = total.argmin(2)
    inner = best.clip(1, _PLANES - 2)[..., None]
    before, at, after = np.take_along_axis(total, inner + np.arange(-1, 2), 2).transpose(2, 0, 1)
    shift = np.clip((before - after) / (2 * np.maximum(before + after - 2 * at, 1e-6)), -0.5, 0.5)
    nearness = cv2.medianBlur(np.interp(best + shift, np.arange(_PLANES), planes).astype("f4"), 3)
    # A match says little where other planes match as well.
    own = np.take_along_axis(matches, inner, 2)[..., 0]
    quality = np.clip((matches.mean(2) - own) / _CLEAR, 0, 1) * (best == inner[..., 0])
    return 1 / nearness, quality


def _tints(look: Look) -> Array:
    """Each cell's colour, whatever the exposure. Unlike a descriptor, it stops at an edge."""
    rows, columns = look.cells.shape[:2]
    whole = look.image[: CELL * rows, : CELL * columns].astype("f4")
    colours = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
    return colours - cv2.GaussianBlur(colours, (0, 0), _SURROUND)


@kernel
def _compare(
    own: Array,
    other: Array,
    own_tints: Array,
    tints: Array,
    rays: Array,
    origin: Array,
    planes: Array,
    optics: Array,
    k1: float,
    lowest: Array,
) -> None:
    """Keep the two lowest costs of each cell and plane, so that a hidden source does no harm."""
    (height, width, size), tint = other.shape, np.empty(3, np.float32)
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            last_i = last_j = -1
            a = b = c = d = np.float32(0)
            for plane, nearness in enumerate(planes):
                z = rays[y, x, 2] + nearness * origin[2]
                u = (rays[y, x, 0] + nearness * origin[0]) / z
                v = (rays[y, x, 1] + nearness * origin[1]) / z
                stretch = max(1 + k1 * (u * u + v * v), 2 / 3)
                u, v = optics[0] * stretch * u + optics[2], optics[1] * stretch * v + optics[3]
                cost = _UNSEEN
                if z > 0 and -0.5 < u < width - 0.5 and -0.5 < v < height - 0.5:
                    i, j, s, t = corner(other, u, v)
                    if i != last_i or j != last_j:
                        last_i, last_j = i, j
                        a = b = c = d = np.float32(0)
                        for k in range(size):
                            a += own[y, x, k] * other[j, i, k]
                            b += own[y, x, k] * other[j, i + 1, k]
                            c += own[y, x, k] * other[j + 1, i, k]
                            d += own[y, x, k] * other[j + 1, i + 1, k]
                    alike = (1 - t) * (a + s * (b - a)) + t * (c + s * (d - c))
                    # A blend of unit vectors is short, which would favour whole cells.
                    alike *= 1 + 0.12 * (s * (1 - s) + t * (1 - t))
                    sample(tints, u, v, tint)
                    gap = 0.0
                    for k in range(3):
                        gap += abs(tint[k] - own_tints[y, x, k])
                    cost = min(float(1 - alike) + _TINTED * min(gap / _FULL_GAP, 1), _WORST)
                lowest[y, x, plane, 1] = min(
                    lowest[y, x, plane, 1], max(lowest[y, x, plane, 0], cost)
                )
                lowest[y, x, plane, 0] = min(lowest[y, x, plane, 0], cost)


@kernel
def _smooth(costs: Array, colours: Array, dx: int, dy: int, total: Array) -> None:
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
                total[y, x, k] += path[k + 1]
                floor = min(floor, path[k + 1])
            floors[now, x] = floor
