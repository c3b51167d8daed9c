"""Finding chosen points of one view in another: first the patch, then the place in it."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, largest, load, maximum, peek, splat, total
from planish.photos.features.look import CELL, SHARPNESS, Look, cell_centres

_ANCHORS = 1000
_EVENNESS = 0.3
_PATCHES = LANES  # searched for each point
_PATCH_WEIGHT = 0.5  # of the patches' logits, beside the cells'
_RETURN = 3.5  # pixels within which a match must lead back
# The logit that a match is right, fitted on validation scenes: a constant, the three clues of
# `_search`, and the log of the spread.
_TRUST = np.array([-3.1, 2.4, 4.3, 0.44, -0.22])
_LEAST_LOGIT = -0.5
_AROUND = 3  # cells to each side over which a match's spread is taken


@dataclass
class Found:
    pixels: Array  # [n, 2]
    spreads: Array  # [n, 2, 2] covariances, in square pixels
    sure: Array  # [n] whether it is likely, and leads back

    @classmethod
    def join(cls, a: "Found", b: "Found") -> "Found":
        return cls(np.r_[a.pixels, b.pixels], np.r_[a.spreads, b.spreads], np.r_[a.sure, b.sure])


def anchors(look: Look) -> Found:
    """The most findable points of a view, spread over it."""
    score = look.findable
    peaks = (score >= cv2.dilate(score, np.ones((2, 2)))) & np.isfinite(score)
    peaks[[0, -1]] = peaks[:, [0, -1]] = False
    # A dull region's best cell is worth more than a lively region's tenth best.
    merit = score - _EVENNESS * cv2.blur(np.maximum(score, -1), (15, 15))
    y, x = np.nonzero(peaks)
    best = np.sort(np.argsort(-merit[y, x], kind="stable")[:_ANCHORS])
    places = np.stack([x[best], y[best]], 1)
    spreads = np.empty((len(places), 2, 2))
    _own_spreads(look.cells, places, spreads)
    return Found(cell_centres(places), spreads, np.ones(len(places), bool))


def match(a: Look, b: Look, of_a: Array, of_b: Array) -> tuple[Found, Found]:
    """Where the pixels `of_a` lie in `b`, and the pixels `of_b` in `a`."""
    logits = _patch_logits(a.patches, b.patches)
    forth, back = logits, logits.permute(2, 3, 0, 1).contiguous()
    return _there_and_back(a, b, forth, back, of_a), _there_and_back(b, a, back, forth, of_b)


def _patch_logits(a: Tensor, b: Tensor) -> Tensor:
    """[rows, columns, rows, columns] the log of how surely two patches choose each other."""
    logits = SHARPNESS * a.flatten(1).T @ b.flatten(1)
    odds = logits.exp()
    mutual = logits - odds.sum(0).log() / 2 - odds.sum(1, keepdim=True).log() / 2
    return mutual.view(*a.shape[1:], *b.shape[1:])


def _there_and_back(a: Look, b: Look, forth: Tensor, back: Tensor, pixels: Array) -> Found:
    places, spreads, clues = _search(a, b, forth, pixels)
    size = np.log(np.trace(spreads, axis1=1, axis2=2).clip(0) + 2)
    logits = np.c_[np.ones(len(size)), clues, size] @ _TRUST
    sure = logits > _LEAST_LOGIT
    gaps = np.hypot(*(_search(b, a, back, places[sure])[0] - pixels[sure]).T)
    sure[sure] = gaps < _RETURN
    return Found(places, spreads, sure)


def _search(a: Look, b: Look, logits: Tensor, pixels: Array) -> tuple[Array, Array, Array]:
    """Places, covariances, and clues: the odds among those tried, the likeness, the patch logit."""
    pixels = pixels.astype(np.float64)
    places, spreads, clues = (np.empty((len(pixels), *shape)) for shape in ((2,), (2, 2), (3,)))
    patches = (pixels + 0.5) / a.size * logits.shape[1::-1] - 0.5
    table = logits.flatten(2).numpy()
    steps = np.divide(b.size, logits.shape[:1:-1]) / CELL  # cells in a patch
    cells = (pixels - (CELL - 1) / 2) / CELL
    sizes = (logits.shape[3], _PATCHES, _PATCH_WEIGHT)
    _find(a.cells, b.cells, table, cells, patches, steps, *sizes, places, spreads, clues)
    return cell_centres(places), spreads, clues


@inline
def corner(grid: Array, x: float, y: float) -> tuple[int, int, np.float32, np.float32]:
    """The upper left of the four cells around (x, y), and the shares of the right and lower."""
    x, y = min(max(x, 0), grid.shape[1] - 1.001), min(max(y, 0), grid.shape[0] - 1.001)
    return int(x), int(y), np.float32(x - int(x)), np.float32(y - int(y))


@inline
def _sample(grid: Array, x: float, y: float, out: Array) -> None:
    i, j, u, v = corner(grid, x, y)
    size, step = len(out), grid.shape[1] * len(out)
    for c in range(size):
        at = j * step + i * size + c
        upper = peek(grid, at) + u * (peek(grid, at + size) - peek(grid, at))
        lower = peek(grid, at + step) + u * (peek(grid, at + step + size) - peek(grid, at + step))
        out[c] = upper + v * (lower - upper)


@inline
def _likeness(query: Array, cells: Array, x: int, y: int) -> Any:
    size, summed, rest = len(query), splat(0), np.float32(0)
    first = (y * cells.shape[1] + x) * size
    for c in range(0, size - LANES + 1, LANES):
        summed += load(query, c) * load(cells, first + c)
    for c in range(size - size % LANES, size):
        rest += peek(query, c) * peek(cells, first + c)
    return total(summed) + rest


@inline
def _settle(query: Array, cells: Array, x: int, y: int, spread: Array) -> tuple[float, float]:
    """The mean place of the match around cell (x, y). `spread` gets its covariance."""
    top = _likeness(query, cells, x, y)
    mass = mx = my = xx = yy = xy = 0.0
    for j in range(max(y - _AROUND, 0), min(y + _AROUND + 1, cells.shape[0])):
        for i in range(max(x - _AROUND, 0), min(x + _AROUND + 1, cells.shape[1])):
            w = np.exp(SHARPNESS * (_likeness(query, cells, i, j) - top))
            mass, mx, my = mass + w, mx + w * i, my + w * j
            xx, yy, xy = xx + w * i * i, yy + w * j * j, xy + w * i * j
    mx, my = mx / mass, my / mass
    # Sharing a point among its four cells spreads it without making it less certain.
    spread[0, 0] = CELL**2 * (xx / mass - mx * mx - mx % 1 * (1 - mx % 1))
    spread[1, 1] = CELL**2 * (yy / mass - my * my - my % 1 * (1 - my % 1))
    limit = np.sqrt(abs(spread[0, 0] * spread[1, 1]))
    spread[0, 1] = spread[1, 0] = min(max(CELL**2 * (xy / mass - mx * my), -limit), limit)
    return mx, my


@kernel
def _own_spreads(cells: Array, places: Array, spreads: Array) -> None:
    for n in range(len(places)):
        x, y = places[n, 0], places[n, 1]
        _settle(cells[y, x], cells, x, y, spreads[n])


@inline
def _make_unit(vector: Array) -> None:
    squared = np.float32(0)
    for value in vector:
        squared += value * value
    for c in range(len(vector)):
        vector[c] /= np.sqrt(squared)


@inline
def _span(patch: int, step: float, cells: int) -> range:
    """The cells of a patch along one axis, and at least one."""
    first = min(int(patch * step), cells - 1)
    return range(first, max(min(int((patch + 1) * step), cells), first + 1))


@inline
def _choose(values: Array, best: Array) -> None:
    """Fill `best`, of at most 16, with the places of the highest values."""
    # Each lane's highest is a value of its own, so none that is below them all can count.
    highest = splat(-np.inf)
    for at in range(0, len(values) - LANES + 1, LANES):
        highest = maximum(highest, load(values, at))
    floor, known = -largest(0 - highest), 0
    for place in range(len(values)):
        value = peek(values, place)
        if value < floor:
            continue
        at = min(known, len(best) - 1)
        if known == at or value > values[best[at]]:
            while at and value > values[best[at - 1]]:
                best[at], at = best[at - 1], at - 1
            best[at], known = place, known + 1


@kernel
def _find(
    own: Array,
    other: Array,
    table: Array,
    cells: Array,
    patches: Array,
    steps: Array,
    columns: int,
    count: int,
    weight: float,
    places: Array,
    spreads: Array,
    clues: Array,
) -> None:
    query, row = np.empty(own.shape[2], np.float32), np.empty(table.shape[2], np.float32)
    best, grid = np.empty(min(count, len(row)), np.int64), row.reshape(-1, columns)
    between = np.empty((*other.shape[:2], 3), np.float32)  # where each cell lies among the patches
    for y, x in np.ndindex(other.shape[:2]):
        i, j, u, v = corner(grid, (x + 0.5) / steps[0] - 0.5, (y + 0.5) / steps[1] - 0.5)
        between[y, x, 0], between[y, x, 1], between[y, x, 2] = j * columns + i, u, v
    tried = np.empty((len(best) * int(steps[0] + 2) * int(steps[1] + 2), 3), np.float32)
    for n in range(len(cells)):
        _sample(own, cells[n, 0], cells[n, 1], query)
        _make_unit(query)
        _sample(table, patches[n, 0], patches[n, 1], row)
        _choose(row, best)
        used, top, highest = 0, 0, -np.inf
        for chosen in best:
            py, px = divmod(int(chosen), columns)
            for y in _span(py, steps[1], other.shape[0]):
                for x in _span(px, steps[0], other.shape[1]):
                    at, u, v = int(between[y, x, 0]), between[y, x, 1], between[y, x, 2]
                    upper = peek(row, at) + u * (peek(row, at + 1) - peek(row, at))
                    at += columns
                    lower = peek(row, at) + u * (peek(row, at + 1) - peek(row, at))
                    prior = upper + v * (lower - upper)
                    score = SHARPNESS * _likeness(query, other, x, y) + weight * prior
                    top, highest = (used, score) if score > highest else (top, highest)
                    tried[used, 0], tried[used, 1], tried[used, 2] = score, x, y
                    used += 1
        x, y, near, mass = int(tried[top, 1]), int(tried[top, 2]), 0.0, 0.0
        for k in range(used):
            if tried[k, 0] > tried[top, 0] - 10:
                w = np.exp(tried[k, 0] - tried[top, 0])
                mass += w
                near += w * (abs(tried[k, 1] - x) < 2 and abs(tried[k, 2] - y) < 2)
        clues[n, 0], clues[n, 1] = near / mass, _likeness(query, other, x, y)
        clues[n, 2] = (tried[top, 0] - SHARPNESS * clues[n, 1]) / weight
        places[n, 0], places[n, 1] = _settle(query, other, x, y, spreads[n])
