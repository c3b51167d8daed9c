"""Inferring how many columns a headerless file of float32 has.

Under the true width, each column has a distribution of its own. So the mutual information between a
value's quantile and its position modulo the width peaks at that width and at its multiples.
"""

import numpy as np

from planish.core.arrays import Array
from planish.io.surfaces import MIN_POINTS, is_surface

FLOAT32 = 4  # bytes
WIDTHS = range(3, 17)
ADVICE = "Name each column, as in --columns x,y,z,intensity"

_USUAL_WIDTH = 4  # KITTI's
_BLOCKS, _BLOCK = 4, 3000  # the sample is this many runs of this many values
_BINS = 8
_MIN_VALUES = _USUAL_WIDTH * MIN_POINTS
# Bytes of another type, read as float32, give magnitudes outside this range.
_TINY, _HUGE = 1e-20, 1e12
_MAX_IMPLAUSIBLE = 0.02  # as a share of the sample
# Mutual information, in nats.
_INFORMATIVE = 0.05
_INTERLEAVING = 0.2  # the most that lasers firing in turn add at a multiple of the width


def first_rows(values: Array, width: int) -> Array:
    """The start of the flat `values` as [rows, width]."""
    rows = min(len(values) // width, _BLOCK)
    return np.array(values[: rows * width], np.float64).reshape(rows, width)


def infer_width(values: Array) -> int:
    """The number of columns of the flat `values`. A `ValueError` if they do not show it."""
    starts = np.linspace(0, max(len(values) - _BLOCK, 0), _BLOCKS).astype(int)
    positions = np.arange(min(len(values), _BLOCKS * _BLOCK))
    if len(positions) < len(values):
        positions = (starts[:, None] + np.arange(_BLOCK)).ravel()
    sample = np.nan_to_num(values[positions], posinf=0, neginf=0)
    magnitudes = np.abs(sample[sample != 0])
    implausible = np.count_nonzero((magnitudes < _TINY) | (magnitudes > _HUGE))
    if implausible > _MAX_IMPLAUSIBLE * len(sample):
        raise ValueError("it does not hold float32 coordinates, as a KITTI sweep does")
    fitting = [width for width in WIDTHS if len(values) % width == 0]
    if len(values) < _MIN_VALUES:  # too few for statistics
        return fitting[0] if fitting and _USUAL_WIDTH not in fitting else _USUAL_WIDTH
    quantiles = np.quantile(sample, np.arange(1, _BINS) / _BINS)
    # Each quantile has one bin for whole numbers and one for fractions.
    bins = 2 * np.searchsorted(quantiles, sample) + (sample == sample.round())
    information = {width: _mutual_information(bins, positions % width) for width in WIDTHS}
    most = max(information.values())
    if most > _INFORMATIVE:
        least = max(most - _INTERLEAVING, most / 2)
        widths = [width for width in WIDTHS if information[width] >= least]
    else:  # all columns are alike, as for a shuffled ball
        widths = [width for width in fitting if is_surface(first_rows(values, width)[:, :3])]
    # A multiple of the true width only skips points.
    widths = [w for w in widths if not any(w % other == 0 for other in widths if other < w)]
    if len(widths) != 1:
        options = " or ".join(map(str, (widths or fitting)[:4])) or "any number of"
        raise ValueError(f"its values do not show whether it has {options} columns. {ADVICE}")
    return 6 if widths == [3] and _has_normals(first_rows(values, 6)) else widths[0]


def _mutual_information(bins: Array, columns: Array) -> float:
    """H(bins) + H(columns) - H(bins, columns) in nats, with the Miller-Madow bias correction."""

    def entropy(symbols: Array) -> float:
        counts = np.bincount(symbols)
        frequencies = counts[counts > 0] / len(symbols)
        correction = (len(frequencies) - 1) / len(symbols) / 2
        return float(-(frequencies * np.log(frequencies)).sum() + correction)

    return entropy(bins) + entropy(columns) - entropy(bins * WIDTHS[-1] + columns)


def _has_normals(table: Array) -> bool:
    """Whether `table` [n, 6] is points and normals, which look alike for an object of unit size."""
    points, normals = (np.linalg.norm(half, axis=1) for half in np.hsplit(table, 2))
    return np.allclose(normals, 1, atol=0.01) and not np.allclose(points, 1, atol=0.01)
