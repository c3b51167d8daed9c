"""From a model's moves to those that the user allows and the file can store."""

import numpy as np

from planish.core.arrays import Array, lengths
from planish.io.frame import Frame
from planish.points.options import Options


def allowed(
    points: Array, moves: Array, frame: Frame, options: Options, steps: Array | None
) -> Array:
    """`moves` of the metric frame as changes to the file's coordinates, on its grid of `steps`.

    They are in Fortran's order, in which NumPy applies a value for each axis several times as fast.
    """
    moves = np.multiply(moves, float(options.strength), dtype=np.float64, order="F")
    units, longest = frame.lengths(points), options.longest
    if longest is not None:
        far = (length := lengths(moves)) > longest
        moves[far] *= longest / length[far, None]
    moves = frame.local(points, moves)
    moves /= units
    if steps is None:
        return moves
    snapped = moves / steps
    np.rint(snapped, out=snapped)
    snapped *= steps
    if longest is not None:
        far = lengths(snapped * units) > longest
        snapped[far] = np.trunc(moves[far] / steps) * steps
    return snapped
