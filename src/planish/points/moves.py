"""From a model's moves to those that the user allows and the file can store."""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.io.frame import Frame
from planish.points.options import Options


def allowed(
    points: Array, moves: Array, frame: Frame, options: Options, steps: Array | None
) -> Array:
    """`moves` of the metric frame as changes to the file's coordinates, on its grid of `steps`."""
    moves, units, longest = (
        moves * np.float64(options.strength),
        frame.lengths(points),
        options.longest,
    )
    if longest is not None:
        far = (length := lengths(moves)) > longest
        moves[far] *= longest / length[far, None]
    moves = frame.local(points, moves) / units
    if steps is None:
        return moves
    snapped = np.round(moves / steps) * steps
    if longest is not None:
        far = lengths(snapped * units) > longest
        snapped[far] = np.trunc(moves[far] / steps) * steps
    return snapped
