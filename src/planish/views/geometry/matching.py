"""Finding chosen points of one view in another: first the patch, then the place in it."""

from dataclasses import dataclass

import cv2
import numpy as np
from torch import Tensor

from planish.arrays import Array
from planish.kernels.jit import inline, kernel
from planish.views.geometry.look import CELL, SHARPNESS, Look, cell_centres

_ANCHORS = 1000
_EVENNESS = 0.3
_PATCHES = 16  # searched for each point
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
def sample(grid: Array, x: float, y: float, out: Array) -> None:
    i, j, u, v = corner(grid, x, y)
    for c in range(len(out)):
        upper = grid[j, i, c] + u * (grid[j, i + 1, c] - grid[j, i, c])
        lower = grid[j + 1, i, c] + u * (grid[j + 1, i + 1, c] - grid[j + 1, i, c])
        out[c] = upper + v * (lower - upper)


@inline
def likeness(query: Array, cells: Array, x: int, y: int) -> np.float32:
    total = np.float32(0)
    for c in range(len(query)):
        total += query[c] * cells[y, x, c]
    return total


@inline
def _settle(query: Array, cells: Array, x: int, y: int, spread: Array) -> tuple[float, float]:
    """The mean place of the match around cell (x, y). `spread` gets its covariance."""
    top = likeness(query, cells, x, y)
    total = mx = my = xx = yy = xy = 0.0
    for j in range(max(y - _AROUND, 0), min(y + _AROUND + 1, cells.shape[0])):
        for i in range(max(x - _AROUND, 0), min(x + _AROUND + 1, cells.shape[1])):
            w = np.exp(SHARPNESS * (likeness(query, cells, i, j) - top))
            total, mx, my = total + w, mx + w * i, my + w * j
            xx, yy, xy = xx + w * i * i, yy + w * j * j, xy + w * i * j
    mx, my = mx / total, my / total
    # Sharing a point among its four cells spreads it without making it less certain.
    spread[0, 0] = CELL**2 * (xx / total - mx * mx - mx % 1 * (1 - mx % 1))
    spread[1, 1] = CELL**2 * (yy / total - my * my - my % 1 * (1 - my % 1))
    limit = np.sqrt(abs(spread[0, 0] * spread[1, 1]))
    spread[0, 1] = spread[1, 0] = min(max(CELL**2 * (xy / total - mx * my), -limit), limit)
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
    prior, best = row.reshape(-1, columns), np.empty(min(count, len(row)), np.int64)
    tried = np.empty((len(best) * int(steps[0] + 2) * int(steps[1] + 2), 3), np.float32)
    for n in range(len(cells)):
        sample(own, cells[n, 0], cells[n, 1], query)
        _make_unit(query)
        sample(table, patches[n, 0], patches[n, 1], row)
        for patch in range(len(row)):  # insertion into the sorted best
            at = min(patch, len(best) - 1)
            if patch == at or row[patch] > row[best[at]]:
                while at and row[patch] > row[best[at - 1]]:
                    best[at], at = best[at - 1], at - 1
                best[at] = patch
        used = top = 0
        for chosen in best:
            py, px = divmod(int(chosen), columns)
            for y in _span(py, steps[1], other.shape[0]):
                for x in _span(px, steps[0], other.shape[1]):
                    i, j, u, v = corner(
                        prior, (x + 0.5) / steps[0] - 0.5, (y + 0.5) / steps[1] - 0.5
                    )
                    upper = prior[j, i] + u * (prior[j, i + 1] - prior[j, i])
                    lower = prior[j + 1, i] + u * (prior[j + 1, i + 1] - prior[j + 1, i])
                    score = SHARPNESS * likeness(query, other, x, y)
                    tried[used, 0] = score + weight * (upper + v * (lower - upper))
                    top = used if tried[used, 0] > tried[top, 0] else top
                    tried[used, 1], tried[used, 2], used = x, y, used + 1
        x, y, near, total = int(tried[top, 1]), int(tried[top, 2]), 0.0, 0.0
        for k in range(used):
            if tried[k, 0] > tried[top, 0] - 10:
                w = np.exp(tried[k, 0] - tried[top, 0])
                total += w
                near += w * (abs(tried[k, 1] - x) < 2 and abs(tried[k, 2] - y) < 2)
        clues[n, 0], clues[n, 1] = near / total, likeness(query, other, x, y)
        clues[n, 2] = (tried[top, 0] - SHARPNESS * clues[n, 1]) / weight
        places[n, 0], places[n, 1] = _settle(query, other, x, y, spreads[n])
