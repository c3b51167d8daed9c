"""Bundle adjustment: Levenberg-Marquardt on a Cauchy loss, with the points eliminated.

A blurred sighting is far less certain along its streak than across it. The adjusters of PoseLib and
COLMAP take no covariance for a sighting, which is why this one exists.
"""

from typing import Any

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import load_eight, peek, store
from planish.photos.camera import rigid
from planish.photos.features.tracks import Tracks
from planish.photos.sfm.rig import Rig, in_frame, miss

_OWN = 8  # unknowns of a view: turn, shift, log focal length and k1
_CAUCHY = 1.0  # in standard deviations
_LEAST_GAIN = 3e-4  # the share of the cost that a round must save for another to follow
_BEHIND = 10.0  # the cost of a point behind its camera


def adjust(
    rig: Rig,
    tracks: Tracks,
    rounds: int,
    most: int | None = None,
    free: int = 2,
    shifts: bool = True,
) -> None:
    """Improve `rig` on up to `most` tracks. The first `free` of focal length and k1 may change."""
    chosen = np.flatnonzero(np.bincount(tracks.track, rig.fits, tracks.count) > 1)
    chosen = chosen[:: -(-len(chosen) // most)] if most and len(chosen) else chosen
    taken = np.zeros(tracks.count, bool)
    taken[chosen] = True
    rows = np.flatnonzero(rig.fits & taken[tracks.track])
    starts = np.append(np.searchsorted(tracks.track[rows], chosen), len(rows))
    seen = (starts, tracks.view[rows], tracks.pixels[rows], tracks.whitening[rows])

    views, lenses = np.flatnonzero(rig.posed), rig.lenses
    moving = (lenses.doubt > 0) & (np.arange(2) < free)
    stiffness = np.r_[np.zeros(6 * len(views)), lenses.doubt[moving] ** -2.0]
    # Where each view's unknowns lie among all. Those that stay fixed go to one spare place.
    spare = len(stiffness)
    places, of_lens = np.full((len(rig.posed), _OWN), spare), np.full(moving.shape, spare)
    places[views, :6] = np.arange(6 * len(views)).reshape(-1, 6)
    of_lens[moving] = np.arange(6 * len(views), spare)
    places[:, 3:6] = places[:, 3:6] if shifts else spare
    places[:, 6:] = of_lens[lenses.of_view]

    def cost_of(state: Rig, points: Array) -> float:
        prior = stiffness[6 * len(views) :] @ state.changes[moving] ** 2
        return float(_cost(*seen, state.poses, state.optics(), points) + prior)

    points, damping = rig.points[chosen], 1e-8
    ahead = rig.poses[seen[1], 2]
    depths = (ahead[:, :3] * rig.points[tracks.track[rows]]).sum(1) + ahead[:, 3]
    counts, nearness = (np.bincount(seen[1], w, len(places)) for w in (None, 1 / np.abs(depths)))
    reach = counts / (nearness + 1e-30) * shifts
    cost = cost_of(rig, points)
    links, roots, pulls = (
        np.empty(s) for s in ((len(rows), 3, _OWN), (len(chosen), 3, 3), points.shape)
    )
    index = places[:, None, :, None] * (spare + 1) + places[None, :, None, :]
    for _ in range(rounds):
        blocks, slope = np.zeros((len(places), len(places), _OWN, _OWN)), np.zeros(places.shape)
        _reduce(*seen, rig.poses, rig.optics(), points, damping, blocks, slope, links, roots, pulls)
        half = np.bincount(index.ravel(), blocks.ravel(), (spare + 1) ** 2).reshape(spare + 1, -1)
        matrix = (half + half.T)[:spare, :spare] + np.diag(stiffness + 1e-6)
        gradient = np.bincount(places.ravel(), slope.ravel(), spare + 1)[:spare]
        gradient[6 * len(views) :] += stiffness[6 * len(views) :] * rig.changes[moving]
        step = np.append(-np.linalg.solve(matrix, gradient), 0)

        trial, moved = rig.copy(), points.copy()
        trial.changes += np.clip(step[of_lens], -1, 1)
        for view in views:
            trial.poses[view] = _motion(step[places[view, :6]], reach[view]) @ rig.poses[view]
        _follow(starts, seen[1], step[places], links, roots, pulls, moved)
        saved = cost - cost_of(trial, moved)
        if saved > 0:
            rig.poses, rig.changes, points = trial.poses, trial.changes, moved
            cost, damping = cost - saved, max(damping / 10, 1e-10)
            if saved < _LEAST_GAIN * cost:
                break
        else:
            damping *= 50
    rig.points[chosen] = points


def _motion(step: Array, reach: float) -> Array:
    """A small turn and shift, made an orbit of the point `reach` ahead and a zoom towards it.

    To first order that is the same, but it follows the cost's curved valleys under a long lens.
    """
    turn, pivot = cv2.Rodrigues(step[:3])[0], np.array([0, 0, reach])
    shift = step[3:] + reach * np.array([step[1], -step[0], 0])
    shift[2] = reach * np.expm1(np.clip(shift[2] / reach, -1, 1)) if reach else shift[2]
    return rigid(turn, pivot - turn @ pivot + shift)


@kernel
def _cost(
    starts: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    poses: Array,
    optics: Array,
    points: Array,
) -> float:
    total = 0.0
    for p in range(len(points)):
        for row in range(starts[p], starts[p + 1]):
            x, y, z = in_frame(poses, views[row], points[p, 0], points[p, 1], points[p, 2])
            a, b = miss(optics, views[row], x / z, y / z, pixels, whitening, row)
            total += _CAUCHY**2 * np.log1p((a * a + b * b) / _CAUCHY**2) if z > 0 else _BEHIND
    return total


@inline
def _inverse_root(m: Array, out: Array) -> None:
    """The inverse of the Cholesky factor of a 3 x 3 matrix."""
    a = 1 / np.sqrt(m[0, 0])
    b, c = m[1, 0] * a, m[2, 0] * a
    d = 1 / np.sqrt(m[1, 1] - b * b)
    e = (m[2, 1] - b * c) * d
    f = 1 / np.sqrt(m[2, 2] - c * c - e * e)
    out[0, 0], out[0, 1], out[0, 2] = a, 0, 0
    out[1, 0], out[1, 1], out[1, 2] = -a * b * d, d, 0
    out[2, 0], out[2, 1], out[2, 2] = a * f * (b * d * e - c), -d * e * f, f


@kernel
def _reduce(
    starts: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    poses: Array,
    optics: Array,
    points: Array,
    damping: float,
    blocks: Array,
    slope: Array,
    links: Array,
    roots: Array,
    pulls: Array,
) -> None:
    """The views' normal equations, as `blocks` plus their transpose, and what `_follow` needs."""
    own, normal, pull = np.empty(_OWN), np.empty((3, 3)), np.empty(3)
    point, squares = np.empty(3), np.zeros((len(poses), _OWN))
    nothing = load_eight(squares, 0)
    for p in range(len(points)):
        for i in range(3):
            pull[i] = normal[i, 0] = normal[i, 1] = normal[i, 2] = 0
        for row in range(starts[p], starts[p + 1]):
            view = views[row]
            for i in range(3):
                store(links, (3 * row + i) * _OWN, nothing)
            x, y, z = in_frame(poses, view, points[p, 0], points[p, 1], points[p, 2])
            if z <= 0:
                continue
            u, v, k1 = x / z, y / z, optics[view, 4]
            errors = miss(optics, view, u, v, pixels, whitening, row)
            weight = 1 / np.sqrt(1 + (errors[0] ** 2 + errors[1] ** 2) / _CAUCHY**2)
            for axis in range(2):
                a = weight * whitening[row, axis, 0] * optics[view, 0]
                b = weight * whitening[row, axis, 1] * optics[view, 1]
                squared, outward, error = u * u + v * v, a * u + b * v, weight * errors[axis]
                dx = (a * (1 + k1 * squared) + 2 * k1 * u * outward) / z
                dy = (b * (1 + k1 * squared) + 2 * k1 * v * outward) / z
                dz = -dx * u - dy * v
                own[0], own[1], own[2] = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
                own[3], own[4], own[5] = dx, dy, dz
                own[6], own[7] = outward * (1 + k1 * squared), outward * squared
                for i in range(3):
                    point[i] = (
                        dx * poses[view, 0, i] + dy * poses[view, 1, i] + dz * poses[view, 2, i]
                    )
                all_own = load_eight(own, 0)
                for i in range(3):
                    pull[i] += point[i] * error
                    for j in range(3):
                        normal[i, j] += point[i] * point[j]
                    _add(links, 3 * row + i, all_own * point[i])
                _add(slope, view, all_own * error)
                _add(squares, view, all_own * all_own)
                for i in range(_OWN):
                    _add(blocks, (view * len(poses) + view) * _OWN + i, all_own * (own[i] / 2))
        size = normal[0, 0] + normal[1, 1] + normal[2, 2]
        for i in range(3):
            normal[i, i] += (0.1 * damping + 1e-7) * size + 1e-12
        _inverse_root(normal, roots[p])
        for i in range(3):
            pulls[p, i] = (
                roots[p, i, 0] * pull[0] + roots[p, i, 1] * pull[1] + roots[p, i, 2] * pull[2]
            )
        for row in range(starts[p], starts[p + 1]):
            link = _link(links, row)
            for i in range(3):
                rooted = _mix(link, roots, 9 * p + 3 * i, 1)
                store(links, (3 * row + i) * _OWN, rooted)
                _add(slope, views[row], rooted * -pulls[p, i])
            for other in range(starts[p], row + 1):
                share, link = -0.5 if other == row else -1.0, _link(links, other)
                block = (peek(views, row) * len(poses) + peek(views, other)) * _OWN
                for i in range(_OWN):
                    _add(blocks, block + i, _mix(link, links, 3 * _OWN * row + i, _OWN) * share)
    for view, i in np.ndindex(squares.shape):
        blocks[view, view, i, i] += damping * squares[view, i] / 2


@inline
def _add(array: Array, row: int, values: Any) -> None:
    """To a row of eight, counted through all but the last axis."""
    store(array, row * _OWN, load_eight(array, row * _OWN) + values)


@inline
def _link(links: Array, row: int) -> Any:
    at = 3 * _OWN * row
    return load_eight(links, at), load_eight(links, at + _OWN), load_eight(links, at + 2 * _OWN)


@inline
def _mix(link: Any, shares: Array, at: int, step: int) -> Any:
    a, b, c = peek(shares, at), peek(shares, at + step), peek(shares, at + 2 * step)
    return link[0] * a + link[1] * b + link[2] * c


@kernel
def _follow(
    starts: Array,
    views: Array,
    steps: Array,
    links: Array,
    roots: Array,
    pulls: Array,
    points: Array,
) -> None:
    """Move the points as the views' `steps` imply."""
    for p in range(len(points)):
        for i in range(3):
            pull = pulls[p, i]
            for row in range(starts[p], starts[p + 1]):
                for j in range(_OWN):
                    pull += links[row, i, j] * steps[views[row], j]
            for j in range(3):
                points[p, j] -= roots[p, i, j] * pull
