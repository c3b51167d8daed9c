"""Sightings moved to where the pixels agree best. Descriptors stop at about half a pixel."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, load, peek, splat, store, total
from planish.core.threads import ThreadPool
from planish.photos.camera import Camera, pixel_grid
from planish.photos.features.tracks import Tracks

_RADIUS = 7  # samples from a patch's middle to its edge
_ROUNDS = 8
_LIKENESS = 0.85  # the least correlation of two patches that show the same
_FARTHEST = 2.5  # samples by which a sighting may move
_FLOOR, _GAIN = 0.02, 25.0  # of the covariance of an alignment

_OFFSETS = pixel_grid(2 * _RADIUS + 1, 2 * _RADIUS + 1).reshape(-1, 2).T - _RADIUS
_WEIGHTS = np.exp(-(_OFFSETS**2).sum(0) / (0.8 * _RADIUS**2))
_SAMPLES = len(_WEIGHTS)
_PATCH = np.zeros((3, _SAMPLES + -_SAMPLES % LANES), np.float32)
_PATCH[:, :_SAMPLES] = *_OFFSETS, _WEIGHTS / _WEIGHTS.sum()


def aligned(
    tracks: Tracks,
    fits: Array,
    points: Array,
    cameras: Mapping[int, Camera],
    greys: Mapping[int, Array],
    pool: ThreadPool,
) -> tuple[Tracks, Array]:
    """`tracks` with each fitting sighting aligned to its track's first, and which ones were.

    `greys` are contiguous. They may be larger than the cameras' images, and then give finer places.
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
    pool.share(lambda pairs: list(map(one_pair, pairs)), by_lead)
    return replace(tracks, pixels=pixels, whitening=whitening), done


@inline
def _sample(grey: Array, patch: Array, state: Array, work: Array, rows: Array, row: int) -> None:
    """The warped patch into that row, and its slopes by `state` into the first six.

    Only the middle loop gathers pixels, so that the others become vector instructions.
    """
    (height, width), count = grey.shape, patch.shape[1]
    left, top = np.floor(state[0]), np.floor(state[1])  # float32 is fine from there
    x0, y0 = np.float32(state[0] - left), np.float32(state[1] - top)
    xu, xv, yu, yv = (
        np.float32(state[2]),
        np.float32(state[3]),
        np.float32(state[4]),
        np.float32(state[5]),
    )
    x_low, x_high = np.float32(-left), np.float32(width - 1.001 - left)
    y_low, y_high = np.float32(-top), np.float32(height - 1.001 - top)
    for k in range(count):
        x = min(max(x0 + xu * patch[0, k] + xv * patch[1, k], x_low), x_high)
        y = min(max(y0 + yu * patch[0, k] + yv * patch[1, k], y_low), y_high)
        work[0, k], work[1, k] = np.floor(x), np.floor(y)
        work[4, k], work[5, k] = x - np.floor(x), y - np.floor(y)
    first, last = int(top) * width + int(left), grey.size - width - 2
    for k in range(count):
        at = min(max(first + int(work[1, k]) * width + int(work[0, k]), 0), last)
        work[0, k], work[1, k] = peek(grey, at), peek(grey, at + 1)
        work[2, k], work[3, k] = peek(grey, at + width), peek(grey, at + width + 1)
    for k in range(0, count, LANES):
        a, b = load(work, k), load(work, count + k)
        c, d = load(work, 2 * count + k), load(work, 3 * count + k)
        s, t = load(work, 4 * count + k), load(work, 5 * count + k)
        upper, lower = a + s * (b - a), c + s * (d - c)
        store(rows, row * count + k, upper + t * (lower - upper))
        for axis, slope in enumerate((b - a + t * (d - c - b + a), lower - upper)):
            store(rows, axis * count + k, slope)
            store(rows, (2 + 2 * axis) * count + k, slope * load(patch, k))
            store(rows, (3 + 2 * axis) * count + k, slope * load(patch, count + k))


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
    # Rows: the six slopes of the other patch, that patch, and the first.
    rows, work = (
        np.empty((8, patch.shape[1]), np.float32),
        np.empty((6, patch.shape[1]), np.float32),
    )
    state, step, products, weights = np.empty(6), np.empty(6), np.empty((8, 8)), patch[2]
    for n in range(len(starts)):
        for i in range(2):
            state[i], state[2 + i], state[4 + i] = starts[n, i], 1 - i, i
        _sample(first, patch, state, work, rows, 7)
        for i in range(2):
            state[i], state[2 + i], state[4 + i] = places[n, i], warps[n, 0, i], warps[n, 1, i]
        for _ in range(_ROUNDS):
            _sample(other, patch, state, work, rows, 6)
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
            scale = noise / _SAMPLES / (a * c - b * b)
            spreads[n, 0, 0], spreads[n, 1, 1] = scale * c, scale * a
            spreads[n, 0, 1] = spreads[n, 1, 0] = -scale * b


@inline
def _covariances(rows: Array, weights: Array, out: Array) -> None:
    """Also centres `rows`."""
    count = len(weights)
    for i in range(8):
        summed = splat(0)
        for k in range(0, count, LANES):
            summed += load(weights, k) * load(rows, i * count + k)
        mean = total(summed)
        for k in range(i * count, (i + 1) * count, LANES):
            store(rows, k, load(rows, k) - mean)
        for j in range(i + 1):
            summed = splat(0)
            for k in range(0, count, LANES):
                summed += load(weights, k) * load(rows, i * count + k) * load(rows, j * count + k)
            out[i, j] = out[j, i] = total(summed)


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
