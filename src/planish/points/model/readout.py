"""From the network's stages to an `ESTIMATE` of each point."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.core.jit import kernel
from planish.core.threads import ThreadPool
from planish.points.kernels.fits import SURFACE
from planish.points.model import network
from planish.points.model.estimate import ESTIMATE, Held

_FARTHEST = 5  # that a point may move, in units of its scale
_VOLUME_SPACING, _VOLUME_THICKNESS = 0.8, 0.5  # of random points that fill space, in that scale
# Over each of these ranges, a point's move fades out.
_OUTLIER = (0.25, 0.5)  # the probability of being one
_OFF_SURFACE = (0.4, 0.8)  # the probability of being an outlier or in a volume
_UNEXPLAINED, _LEAST_NOISE = (8, 16), 0.002  # a move over the noise, with this much added
_NOISE_FREE = (0.001, 0.005)  # the noise in that scale, as it falls
_ISOLATED = (6, 12)  # times sparser than its neighbours
_NOISIEST, _THICK = (1.2, 1.5), (0.22, 0.36)  # noise and thickness in that scale, both at once


def read_out(
    stages: Iterable[network.StageResult], measured: Array, order: Array, pool: ThreadPool
) -> Array:
    """The estimates of the points `measured`, which go to the rows `order`."""
    found = np.zeros((len(measured), SURFACE + network.OUTPUTS), np.float32)
    for stage in stages:
        if len(leaving := np.flatnonzero(stage.leaving > 0)):
            pool.map_blocks(partial(_add, found, stage, leaving), len(leaving))
    last = stage.geometry
    points, scale, isolation = map(last.host, (last.points, last.scale, last.isolation))
    estimates = np.empty(len(measured), ESTIMATE)

    def report(rows: slice) -> None:
        move = (points[rows] - measured[rows]).astype(np.float32)
        estimates.put(order[rows], _estimates(found[rows], move, scale[rows], isolation[rows]))

    pool.map_blocks(report, len(measured))
    return estimates


def _add(found: Array, stage: network.StageResult, leaving: Array, part: slice) -> None:
    """Add a stage's surface and outputs to `found`, by the share of each point that ends there."""
    rows = leaving[part]
    surface = stage.geometry.surface(stage.graph, rows)
    _add_rows(found, stage.graph.rows, rows, surface, stage.outputs, stage.leaving)


@kernel
def _add_rows(
    found: Array, points: Array, rows: Array, surface: Array, outputs: Array, shares: Array
) -> None:
    """Each normal is turned to the side of what its point has so far."""
    for at in range(len(rows)):
        row, cosine = rows[at], 0.0
        for axis in range(3):
            cosine += surface[at, axis] * found[points[row], axis]
        for column in range(SURFACE):
            sign = -1 if column < 3 and cosine < 0 else 1
            found[points[row], column] += sign * shares[row] * surface[at, column]
        for column in range(outputs.shape[1]):
            found[points[row], SURFACE + column] += shares[row] * outputs[row, column]


def _rising(values: Array, over: tuple[float, float]) -> Array:
    """0 below that range, 1 above it, and linear within."""
    return np.clip((values - over[0]) / (over[1] - over[0]), 0, 1)


def _estimates(found: Array, move: Array, scale: Array, isolation: Array) -> Array:
    (thickness, spacing), outputs = found[:, 3:SURFACE].T, found[:, SURFACE:].T.copy()
    level = np.exp(np.minimum(outputs[network.NOISE_CHANNEL] - network.NOISE_SHIFT, 2))
    noise = np.maximum(level - network.NOISE_FLOOR, 0)
    logits = outputs[[network.OUTLIER_CHANNEL, network.VOLUME_CHANNEL]] - network.LOGIT_SHIFT
    stray, volume = 0.5 + 0.5 * np.tanh(logits / 2)  # the logistic function

    # Outliers and volumes have no surface to move to. The network moves them little, but their
    # unit of length is large, so they are held still.
    share = 1 - _rising(stray + volume, _OFF_SURFACE)
    share *= (1 - _rising(stray, _OUTLIER)) * (1 - _rising(isolation, _ISOLATED))
    # So is a volume that looks like more noise than training shows, and yields no surface.
    share *= 1 - _rising(level, _NOISIEST) * _rising(thickness, _THICK)
    out = np.empty(len(move), ESTIMATE)
    out["held"] = np.where(share > 0, Held.NO, Held.NO_SURFACE)
    # A move that the noise cannot explain is no denoising, but the network's guess at a lone line.
    length = lengths(move / scale[:, None])
    share *= 1 - _rising(length / (noise + _LEAST_NOISE), _UNEXPLAINED)
    share *= _rising(noise, _NOISE_FREE)
    out["move"] = move * (share * _FARTHEST / np.maximum(length, _FARTHEST))[:, None]
    out["normal"], out["noise"], out["stray"] = unit(found[:, :3]), noise * scale, stray

    # The graph shows a point where the network took it, perhaps into a clump of dust. If it stays
    # behind, its spacing and thickness are at least that distance, up to those of a volume.
    behind = (1 - share) * length
    out["spacing"] = np.maximum(spacing, np.minimum(behind, _VOLUME_SPACING)) * scale
    out["thickness"] = np.maximum(thickness, np.minimum(behind, _VOLUME_THICKNESS))
    return out
