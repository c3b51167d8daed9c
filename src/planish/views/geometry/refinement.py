"""Sightings moved to where the pixels agree best. Descriptors stop at about half a pixel."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from planish.arrays import Array
from planish.kernels.jit import inline, kernel
from planish.threads import in_parallel
from planish.views.geometry.camera import Camera, pixel_grid
from planish.views.geometry.tracks import Tracks

_RADIUS = 7  # samples from a patch's middle to its edge
_ROUNDS = 8
_LIKENESS = 0.85  # the least correlation of two patches that show the same
_FARTHEST = 2.5  # samples by which a sighting may move
_FLOOR, _GAIN = 0.02, 25.0  # of the covariance of an alignment

_OFFSETS = pixel_grid(2 * _RADIUS + 1, 2 * _RADIUS + 1).reshape(-1, 2).T - _RADIUS
_WEIGHTS = np.exp(-(_OFFSETS**2).sum(0) / (0.8 * _RADIUS**2))
_PATCH = np.array([*_OFFSETS, _WEIGHTS / _WEIGHTS.sum()], np.float32)


def aligned(
    tracks: Tracks,
    fits: Array,
    points: Array,
    cameras: Mapping[int, Camera],
    greys: Mapping[int, Array],
    threads: int,
) -> tuple[Tracks, Array]:
    """`tracks` with each fitting sighting aligned to its track's first, and which ones were.

    `greys` may be larger than the cameras' images, and then give finer places.
    """
    rows = np.flatnonzero(fits & np.isin(tracks.view, list(greys)))
    _, first, own = np.unique(tracks.track[rows], return_index=True, return_inverse=True)
    leads = rows[first][own]
    rows, leads = rows[rows != leads], leads[rows != leads]
    keys = tracks.view[leads] * (max(cameras) + 1) + tracks.view[rows]
    order = np.argsort(keys, kind="stable")
    pixels, whitening, done = tracks.pixels.copy(), tracks.whitening.copy(), np.zeros_like(fits)

    def one_pair(chosen: Array) -> None:
        lead, row = leads[chosen], rows[chosen]
        a, b = int(tracks.view[lead[0]]), int(tracks.view[row[0]])
        za, zb = (np.divide(greys[v].shape[::-1], cameras[v].size) for v in (a, b))
        # The patch starts as if it faced the first camera.
        depth = cameras[a].project(points[tracks.track[lead]])[1]
        corners = tracks.pixels[lead] + np.array([[[0, 0]], [[1, 0]], [[0, 1]]])
        seen = cameras[b].project(cameras[a].lift(depth, corners))[0]
        warps = np.ascontiguousarray(((seen[1:] - seen[0]) * zb).transpose(1, 2, 0) / za)
        starts, places = (
            (tracks.pixels[lead] + 0.5) * za - 0.5,
            (tracks.pixels[row] + 0.5) * zb - 0.5,
        )
        spreads = np.full((len(row), 2, 2), np.nan)
        _align(_PATCH, greys[a], greys[b], starts, places, warps, spreads)
        good = np.isfinite(spreads).all((1, 2))
        covariances = (_FLOOR * np.eye(2) + _GAIN * spreads[good]) / zb.mean() ** 2
        pixels[row[good]] = (places[good] + 0.5) / zb - 0.5
        whitening[row[good]] = whitening[lead[good]] = np.linalg.inv(
            np.linalg.cholesky(covariances)
        )
        done[row[good]] = done[lead[good]] = True

    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []
    # Pairs with one first view write to the same rows, so they take turns.
    by_lead = [[g for g in groups if tracks.view[leads[g[0]]] == view] for view in greys]
    list(in_parallel(lambda pairs: list(map(one_pair, pairs)), by_lead, threads))
    return replace(tracks, pixels=pixels, whitening=whitening), done


@inline
def _at(grey: Array, x: float, y: float) -> tuple[Any, Any, Any]:
    """The value between pixels, and its slopes."""
    x, y = min(max(x, 0), grey.shape[1] - 1.001), min(max(y, 0), grey.shape[0] - 1.001)
    i, j = int(x), int(y)
    a, b = np.float32(grey[j, i]), np.float32(grey[j, i + 1])
    c, d = np.float32(grey[j + 1, i]), np.float32(grey[j + 1, i + 1])
    upper, lower = a + (x - i) * (b - a), c + (x - i) * (d - c)
    return upper + (y - j) * (lower - upper), b - a + (y - j) * (d - c - b + a), lower - upper


@kernel
def _align(
    patch: Array,
    first: Array,
    other: Array,
    starts: Array,
    places: Array,
    warps: Array,
    spreads: Array,
) -> None:
    """Gauss-Newton on a shift and a warp, whatever the brightness and the contrast."""
    us, vs, weights, count = patch[0], patch[1], patch[2], patch.shape[1]
    # Rows: the six slopes of the other patch, that patch, and the first.
    rows, products = np.empty((8, count), np.float32), np.empty((8, 8))
    state, step = np.empty(6), np.empty(6)
    for n in range(len(starts)):
        for k in range(count):
            rows[7, k] = _at(first, starts[n, 0] + us[k], starts[n, 1] + vs[k])[0]
        for i in range(2):
            state[i], state[2 + i], state[4 + i] = places[n, i], warps[n, 0, i], warps[n, 1, i]
        for _ in range(_ROUNDS):
            for k in range(count):
                x = state[0] + state[2] * us[k] + state[3] * vs[k]
                y = state[1] + state[4] * us[k] + state[5] * vs[k]
                rows[6, k], rows[0, k], rows[1, k] = _at(other, x, y)
                rows[2, k], rows[3, k] = rows[0, k] * us[k], rows[0, k] * vs[k]
                rows[4, k], rows[5, k] = rows[1, k] * us[k], rows[1, k] * vs[k]
            _covariances(rows, weights, products)
            gain = np.sqrt((products[6, 6] + 1e-6) / (products[7, 7] + 1e-6))
            likeness = products[6, 7] / np.sqrt(products[6, 6] * products[7, 7] + 1e-6)
            noise = 2 * (1 - likeness) * products[6, 6] + 0.5
            a, b, c = products[0, 0] + 1e-3, products[0, 1], products[1, 1] + 1e-3
            for i in range(6):
                step[i] = gain * products[i, 7] - products[i, 6]
                products[i, i] += 1e-3 + (2 * noise if i > 1 else 0)
            _solve(products, step)
            for i in range(6):
                state[i] += step[i]
            if step[0] ** 2 + step[1] ** 2 < 0.03**2:
                break
        moved = np.hypot(state[0] - places[n, 0], state[1] - places[n, 1])
        if likeness > _LIKENESS and moved < _FARTHEST and step[0] ** 2 + step[1] ** 2 < 0.2**2:
            places[n, 0], places[n, 1] = state[0], state[1]
            scale = noise / count / (a * c - b * b)
            spreads[n, 0, 0], spreads[n, 1, 1] = scale * c, scale * a
            spreads[n, 0, 1] = spreads[n, 1, 0] = -scale * b


@inline
def _covariances(rows: Array, weights: Array, out: Array) -> None:
    """Also centres `rows`."""
    for i in range(len(rows)):
        mean = np.float32(0)
        for k in range(len(weights)):
            mean += weights[k] * rows[i, k]
        for k in range(len(weights)):
            rows[i, k] -= mean
        for j in range(i + 1):
            total = np.float32(0)
            for k in range(len(weights)):
                total += weights[k] * rows[i, k] * rows[j, k]
            out[i, j] = out[j, i] = total


@inline
def _solve(matrix: Array, vector: Array) -> None:
    """In place, for a positive definite upper left block. Numba's own solver needs SciPy."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            if j != i:
                share = matrix[j, i] / matrix[i, i]
                vector[j] -= share * vector[i]
                for k in range(i, len(vector)):
                    matrix[j, k] -= share * matrix[i, k]
    for i in range(len(vector)):
        vector[i] /= matrix[i, i]
