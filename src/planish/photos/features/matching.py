"""Coarse-to-fine matching of keypoints in dense descriptors, after LoFTR (Sun et al., 2021).

A dual softmax over coarse descriptors proposes patches of the other view. The fine descriptors
choose a cell in those, and a soft-argmax around it gives the sub-pixel place and its covariance. A
match is kept if a logistic model finds it likely and it is cycle-consistent.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, largest, load, maximum, peek, splat
from planish.photos.bilinear import bilinear_at, locate
from planish.photos.features.view_features import (
    CELL,
    INVERSE_TEMPERATURE,
    PlainView,
    ViewFeatures,
    cell_centres,
    corner_response,
    cosine_similarity,
)
from planish.photos.pixels import rescale_pixels

if TYPE_CHECKING:
    from torch import Tensor

_MAX_KEYPOINTS = 1000
_REGION = (15, 15)  # cells, over which the mean corner response is taken
_REGION_WEIGHT = 0.3  # the share of that mean that is subtracted, to spread the keypoints
_TOP_PATCHES = LANES  # searched for each keypoint
_COARSE_WEIGHT = 0.5  # of the coarse logit, beside the fine one
_SOFT_ARGMAX_RADIUS = 3  # cells
_NEGLIGIBLE_LOGIT = 10  # below the best candidate's
_MAX_CYCLE_ERROR = 3.5  # pixels

# The cues to a match's quality: the softmax mass within one cell of it, the cosine similarity of
# the fine descriptors, and the coarse logit.
_PEAK_MASS, _FINE_SIMILARITY, _COARSE_LOGIT = range(3)
# Logistic regression for a correct match, fitted on validation scenes. The weights are those of a
# constant, the three cues, and the log of the match's variance.
_CONFIDENCE_WEIGHTS = np.array([-3.1, 2.4, 4.3, 0.44, -0.22])
_MIN_CONFIDENCE_LOGIT = -0.5

_LOGIT, _X, _Y = range(3)  # the columns of a table of candidate cells


@dataclass
class Locations:
    """Where n keypoints lie in one view."""

    pixels: Array  # [n, 2]
    covariances: Array  # [n, 2, 2] in square pixels
    valid: Array  # [n] whether it was found there

    @classmethod
    def none(cls, count: int) -> Locations:
        """Of that many keypoints, none of which is found."""
        return cls(np.zeros((count, 2)), np.zeros((count, 2, 2)), np.zeros(count, bool))

    def followed_by(self, other: Locations) -> Locations:
        return Locations(
            np.r_[self.pixels, other.pixels],
            np.r_[self.covariances, other.covariances],
            np.r_[self.valid, other.valid],
        )

    def rows_within(self, view: PlainView) -> Array:
        """The keypoints that were found, and not in a masked part of `view`."""
        return np.flatnonzero(self.valid & view.is_usable(self.pixels))


def detect_corners(view: ViewFeatures) -> Locations:
    """The strongest local maxima of the corner response, spread over the view."""
    response = np.where(view.usable, corner_response(view.image), -np.inf)
    peaks = (response >= cv2.dilate(response, np.ones((2, 2)))) & np.isfinite(response)
    peaks[[0, -1]] = peaks[:, [0, -1]] = False
    score = response - _REGION_WEIGHT * cv2.blur(np.maximum(response, -1), _REGION)
    y, x = np.nonzero(peaks)
    best = np.sort(np.argsort(-score[y, x], kind="stable")[:_MAX_KEYPOINTS])
    cells = np.stack([x[best], y[best]], 1)
    covariances = np.empty((len(cells), 2, 2))
    _self_covariances(view.fine, cells, covariances)
    return Locations(cell_centres(cells), covariances, np.ones(len(cells), bool))


def match_corners(
    a: ViewFeatures, b: ViewFeatures, pixels_a: Array, pixels_b: Array
) -> tuple[Locations, Locations]:
    """Where the [n, 2] `pixels_a` of `a` lie in `b`, and where `pixels_b` lie in `a`."""
    a_to_b = _log_dual_softmax(a.coarse, b.coarse)
    b_to_a = a_to_b.permute(2, 3, 0, 1).contiguous()
    return _match_one_way(a, b, a_to_b, b_to_a, pixels_a), _match_one_way(
        b, a, b_to_a, a_to_b, pixels_b
    )


def _log_dual_softmax(a: Tensor, b: Tensor) -> Tensor:
    """[a's rows, a's columns, b's rows, b's columns] the mean of both directions' log-softmax."""
    logits = INVERSE_TEMPERATURE * a.flatten(1).T @ b.flatten(1)
    odds = logits.exp()
    dual = logits - odds.sum(0).log() / 2 - odds.sum(1, keepdim=True).log() / 2
    return dual.view(*a.shape[1:], *b.shape[1:])


def _match_one_way(
    a: ViewFeatures, b: ViewFeatures, a_to_b: Tensor, b_to_a: Tensor, pixels: Array
) -> Locations:
    """Find `pixels` of `a` in `b`. Valid matches are confident, and lead back to their start."""
    matched, covariances, cues = _search(a, b, a_to_b, pixels)
    log_variance = np.log(np.trace(covariances, axis1=1, axis2=2).clip(0) + 2)
    confidence = np.c_[np.ones(len(pixels)), cues, log_variance] @ _CONFIDENCE_WEIGHTS
    valid = confidence > _MIN_CONFIDENCE_LOGIT
    returned, _, _ = _search(b, a, b_to_a, matched[valid])
    valid[valid] = np.hypot(*(returned - pixels[valid]).T) < _MAX_CYCLE_ERROR
    return Locations(matched, covariances, valid)


def _search(
    a: ViewFeatures, b: ViewFeatures, coarse_logits: Tensor, pixels: Array
) -> tuple[Array, Array, Array]:
    """For [n, 2] pixels of `a`: [n, 2] pixels of `b`, [n, 2, 2] covariances and [n, 3] cues."""
    pixels, count = pixels.astype(np.float64), len(pixels)
    rows_a, columns_a, rows_b, columns_b = coarse_logits.shape
    cells = rescale_pixels(pixels, 1 / CELL)
    patches = rescale_pixels(pixels, np.divide((columns_a, rows_a), a.size))
    patch_size = np.divide(b.size, (columns_b, rows_b)) / CELL
    matched, covariances, cues = np.empty((count, 2)), np.empty((count, 2, 2)), np.empty((count, 3))
    logits = coarse_logits.flatten(2).numpy()
    _search_cells(
        a.fine, b.fine, logits, cells, patches, patch_size, columns_b, matched, covariances, cues
    )
    return cell_centres(matched), covariances, cues


@inline
def _sample(grid: Array, x: float, y: float, out: Array) -> None:
    """Interpolate a [rows, columns, channels] grid at (x, y), into [channels] `out`."""
    column, row, s, t = locate(grid, x, y)
    channels, row_stride = len(out), grid.shape[1] * len(out)
    for c in range(channels):
        out[c] = bilinear_at(
            grid, row * row_stride + column * channels + c, channels, row_stride, s, t
        )


@inline
def _similarity_at(query: Array, fine: Array, x: int, y: int) -> Any:
    return cosine_similarity(query, 0, fine, (y * fine.shape[1] + x) * len(query), len(query))


@inline
def _soft_argmax(
    query: Array, fine: Array, x: int, y: int, covariance: Array
) -> tuple[float, float]:
    """The mean cell under the softmax of similarities to `query`, in a window around (x, y).

    [2, 2] `covariance` gets that distribution's, in square pixels.
    """
    peak, radius = _similarity_at(query, fine, x, y), _SOFT_ARGMAX_RADIUS
    mass = sum_x = sum_y = xx = yy = xy = 0.0
    for j in range(max(y - radius, 0), min(y + radius + 1, fine.shape[0])):
        for i in range(max(x - radius, 0), min(x + radius + 1, fine.shape[1])):
            w = np.exp(INVERSE_TEMPERATURE * (_similarity_at(query, fine, i, j) - peak))
            mass, sum_x, sum_y = mass + w, sum_x + w * i, sum_y + w * j
            xx, yy, xy = xx + w * i * i, yy + w * j * j, xy + w * i * j
    mean_x, mean_y = sum_x / mass, sum_y / mass
    # Even a certain point, at a fraction f between two cells, has a variance of f (1 - f).
    s, t = mean_x % 1, mean_y % 1
    covariance[0, 0] = CELL**2 * (xx / mass - mean_x * mean_x - s * (1 - s))
    covariance[1, 1] = CELL**2 * (yy / mass - mean_y * mean_y - t * (1 - t))
    limit = np.sqrt(abs(covariance[0, 0] * covariance[1, 1]))
    cross = CELL**2 * (xy / mass - mean_x * mean_y)
    covariance[0, 1] = covariance[1, 0] = min(max(cross, -limit), limit)
    return mean_x, mean_y


@kernel
def _self_covariances(fine: Array, cells: Array, covariances: Array) -> None:
    """How well each of [n, 2] cells can be localised: the covariance of matching it to itself."""
    for n in range(len(cells)):
        x, y = cells[n, 0], cells[n, 1]
        _soft_argmax(fine[y, x], fine, x, y, covariances[n])


@inline
def _normalise(vector: Array) -> None:
    squared = np.float32(0)
    for value in vector:
        squared += value * value
    for c in range(len(vector)):
        vector[c] /= np.sqrt(squared)


@inline
def _cells_of(patch: int, patch_size: float, cells: int) -> range:
    """The cells of a patch along one axis, and at least one."""
    first = min(int(patch * patch_size), cells - 1)
    return range(first, max(min(int((patch + 1) * patch_size), cells), first + 1))


@inline
def _top_k(values: Array, best: Array) -> None:
    """Fill `best`, of at most 16, with the indices of the highest values, by insertion sort."""
    # The 16 lanes' maxima are 16 different entries, so nothing below the least of them counts.
    lane_maxima = splat(-np.inf)
    for at in range(0, len(values) - LANES + 1, LANES):
        lane_maxima = maximum(lane_maxima, load(values, at))
    threshold, inserted = -largest(0 - lane_maxima), 0
    for index in range(len(values)):
        value = peek(values, index)
        if value < threshold:
            continue
        at = min(inserted, len(best) - 1)
        if inserted == at or value > values[best[at]]:
            while at and value > values[best[at - 1]]:
                best[at], at = best[at - 1], at - 1
            best[at], inserted = index, inserted + 1


@inline
def _peak_mass(candidates: Array, count: int, best: int) -> float:
    """The share of the first `count` candidates' softmax that lies within a cell of the best."""
    x, y = int(candidates[best, _X]), int(candidates[best, _Y])
    near = mass = 0.0
    for k in range(count):
        if candidates[k, _LOGIT] > candidates[best, _LOGIT] - _NEGLIGIBLE_LOGIT:
            w = np.exp(candidates[k, _LOGIT] - candidates[best, _LOGIT])
            mass += w
            near += w * (abs(candidates[k, _X] - x) < 2 and abs(candidates[k, _Y] - y) < 2)
    return near / mass


@kernel
def _search_cells(
    fine_a: Array,
    fine_b: Array,
    coarse_logits: Array,
    cells: Array,
    patches: Array,
    patch_size: Array,
    patch_columns: int,
    matched: Array,
    covariances: Array,
    cues: Array,
) -> None:
    """Match n keypoints of view a, given as [n, 2] `cells` and as `patches`, to cells of view b.

    `coarse_logits` is [a's patch rows, a's patch columns, b's patches]. View b has `patch_columns`
    patches in a row, each `patch_size` cells wide and high. The last three arrays are filled.
    """
    query = np.empty(fine_a.shape[2], np.float32)
    patch_logits = np.empty(coarse_logits.shape[2], np.float32)
    top_patches = np.empty(min(_TOP_PATCHES, len(patch_logits)), np.int64)
    most_cells = len(top_patches) * int(patch_size[0] + 2) * int(patch_size[1] + 2)
    candidates = np.empty((most_cells, 3), np.float32)

    # For each cell of b, the top left of the four patches around it, and its fractions s and t.
    stencils = np.empty((*fine_b.shape[:2], 3), np.float32)
    patch_grid = patch_logits.reshape(-1, patch_columns)
    for y, x in np.ndindex(fine_b.shape[:2]):
        column, row, s, t = locate(
            patch_grid, rescale_pixels(x, 1 / patch_size[0]), rescale_pixels(y, 1 / patch_size[1])
        )
        stencils[y, x, 0], stencils[y, x, 1], stencils[y, x, 2] = row * patch_columns + column, s, t

    for n in range(len(cells)):
        _sample(fine_a, cells[n, 0], cells[n, 1], query)
        _normalise(query)
        _sample(coarse_logits, patches[n, 0], patches[n, 1], patch_logits)
        _top_k(patch_logits, top_patches)
        count, best, highest = 0, 0, -np.inf
        for patch in top_patches:
            patch_y, patch_x = divmod(int(patch), patch_columns)
            for y in _cells_of(patch_y, patch_size[1], fine_b.shape[0]):
                for x in _cells_of(patch_x, patch_size[0], fine_b.shape[1]):
                    top_left, s, t = int(stencils[y, x, 0]), stencils[y, x, 1], stencils[y, x, 2]
                    coarse_logit = bilinear_at(patch_logits, top_left, 1, patch_columns, s, t)
                    fine_logit = INVERSE_TEMPERATURE * _similarity_at(query, fine_b, x, y)
                    logit = fine_logit + _COARSE_WEIGHT * coarse_logit
                    best, highest = (count, logit) if logit > highest else (best, highest)
                    candidates[count, _LOGIT] = logit
                    candidates[count, _X], candidates[count, _Y] = x, y
                    count += 1
        x, y = int(candidates[best, _X]), int(candidates[best, _Y])
        cues[n, _PEAK_MASS] = _peak_mass(candidates, count, best)
        cues[n, _FINE_SIMILARITY] = _similarity_at(query, fine_b, x, y)
        fine_logit = INVERSE_TEMPERATURE * cues[n, _FINE_SIMILARITY]
        cues[n, _COARSE_LOGIT] = (candidates[best, _LOGIT] - fine_logit) / _COARSE_WEIGHT
        matched[n, 0], matched[n, 1] = _soft_argmax(query, fine_b, x, y, covariances[n])
