"""From the network's outputs to what it says of each point, and the last rules on its move."""

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES
from planish.points.kernels import blocks
from planish.points.kernels.fits import SURFACE
from planish.points.kernels.formulas import (
    Value,
    Values,
    clip,
    exp,
    length,
    maximum,
    minimum,
    scaled,
    tanh,
)

# Scalar channels that training teaches to mean something.
NOISE_CHANNEL = 0  # log(noise / scale + NOISE_FLOOR) + NOISE_SHIFT
OUTLIER_CHANNEL = 1  # logit + LOGIT_SHIFT
VOLUME_CHANNEL = 2  # the same, for lying in foliage or another volume
HALTING_CHANNEL = 3  # the logit that later stages will change the point, + HALTING_SHIFT
OUTPUTS = 4
NOISE_FLOOR, NOISE_SHIFT, LOGIT_SHIFT, HALTING_SHIFT = 0.01, 2.0, 4.0, 2.0

FOUND = SURFACE + HALTING_CHANNEL  # what is kept of a point's last stages: `surface`, then outputs
COLUMNS = 11  # of `estimate`

_FARTHEST = 5  # that a point may move, in units of its scale
_VOLUME_SPACING, _VOLUME_THICKNESS = 0.8, 0.5  # of random points that fill space, in that scale
# Over each of these ranges, a point's move fades out.
_OUTLIER = (0.25, 0.5)  # the probability of being one
_OFF_SURFACE = (0.4, 0.8)  # the probability of being an outlier or in a volume
_UNEXPLAINED, _LEAST_NOISE = (8, 16), 0.002  # a move over the noise, with this much added
_NOISE_FREE = (0.001, 0.005)  # the noise in that scale, as it falls
_ISOLATED = (6, 12)  # times sparser than its neighbours
_NOISIEST, _THICK = (1.2, 1.5), (0.22, 0.36)  # noise and thickness in that scale, both at once


@inline
def _rising(value: Value, over: tuple[float, float]) -> Value:
    """0 below that range, 1 above it, and linear within."""
    return clip((value - over[0]) * (1 / (over[1] - over[0])), 0, 1)


@inline
def _probability(output: Value) -> Value:
    return 0.5 + 0.5 * tanh(0.5 * (output - LOGIT_SHIFT))


@inline
def estimate(found: Values, residual: Values, scale: Value, isolation: Value) -> Values:
    """The numbers of an `ESTIMATE`, and then a value that is positive if it has a surface.

    `residual` leads from where the network took the point back to where it was measured.
    """
    normal, thickness, spacing = (found[0], found[1], found[2]), found[3], found[4]
    level = exp(clip(found[SURFACE + NOISE_CHANNEL] - NOISE_SHIFT, -6, 2))
    noise = maximum(level - NOISE_FLOOR, 0)
    stray = _probability(found[SURFACE + OUTLIER_CHANNEL])
    volume = _probability(found[SURFACE + VOLUME_CHANNEL])

    # Outliers and volumes have no surface to move to. The network moves them little, but their
    # unit of length is large, so they are held still.
    free = 1 - _rising(stray + volume, _OFF_SURFACE)
    free = free * (1 - _rising(stray, _OUTLIER)) * (1 - _rising(isolation, _ISOLATED))
    # So is a volume that looks like more noise than training shows, and yields no surface.
    free = free * (1 - _rising(level, _NOISIEST) * _rising(thickness, _THICK))
    # A move that the noise cannot explain is no denoising, but the network's guess at a lone line.
    moved = length(scaled(residual, 1 / scale))
    share = free * (1 - _rising(moved / (noise + _LEAST_NOISE), _UNEXPLAINED))
    share = share * _rising(noise, _NOISE_FREE)
    move = scaled(residual, share * -_FARTHEST / maximum(moved, _FARTHEST))

    # The graph shows a point where the network took it, perhaps into a clump of dust. If it stays
    # behind, its spacing and thickness are at least that distance, up to those of a volume.
    behind = (1 - share) * moved
    spacing = maximum(spacing, minimum(behind, _VOLUME_SPACING)) * scale
    thickness = maximum(thickness, minimum(behind, _VOLUME_THICKNESS))
    normal = scaled(normal, 1 / length(normal))
    return (*move, *normal, noise * scale, spacing, thickness, stray, free)


@kernel
def settle(
    found: Array, points: Array, rows: Array, surface: Array, scalars: Array, shares: Array
) -> None:
    """Add the `surface` [r, SURFACE] and outputs of those `rows` of a graph to their `points`.

    Each normal is turned to the side of what its point has so far.
    """
    for at in range(len(rows)):
        row, cosine = rows[at], 0.0
        for axis in range(3):
            cosine += surface[at, axis] * found[points[row], axis]
        for column in range(SURFACE):
            sign = -1 if column < 3 and cosine < 0 else 1
            found[points[row], column] += sign * shares[row] * surface[at, column]
        for column in range(SURFACE, FOUND):
            found[points[row], column] += shares[row] * scalars[row, column - SURFACE]


@kernel
def report(known: Values, rows: Array, out: Array, words: Array, still: int, block: Array) -> None:
    """Fill those `rows` of `out` [n, COLUMNS], whose last column is the integer 0 or `still`.

    `words` is `out` as uint32. `known` has an array [m, c] for each argument of `estimate`.
    """
    for first in range(0, len(rows), LANES):
        blocks.read_rows(known[0], first, block)
        found = (*blocks.six(block, 0), blocks.column(block, 6), blocks.column(block, 7))
        blocks.read_rows(known[1], first, block)
        residual = blocks.triple(block, 0, 1)
        blocks.read_rows(known[2], first, block)
        scale = blocks.column(block, 0)
        blocks.read_rows(known[3], first, block)
        blocks.set_columns(block, 0, estimate(found, residual, scale, blocks.column(block, 0)))
        for lane in range(min(LANES, len(rows) - first)):
            row = rows[first + lane]
            for column in range(COLUMNS - 1):
                out[row, column] = block[column * LANES + lane]
            words[row, COLUMNS - 1] = 0 if block[(COLUMNS - 1) * LANES + lane] > 0 else still
