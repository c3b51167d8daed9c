"""Running a model on points in memory, and limiting its moves."""

from collections.abc import Callable

import numpy as np

from planish.arrays import Array, lengths
from planish.errors import InputError
from planish.points.estimate import Model
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers
from planish.threads import thread_count


def estimates_of(
    points: Array, model: Model, threads: int | None, metric: Callable[[Array], Array], strays: bool
) -> Array:
    with TiledCloud(None) as cloud:
        cloud.add(points)
        cloud.estimate(model, Workers(thread_count(threads)), metric)
        if strays and model.finds_strays:
            cloud.find_strays(metric)
        return cloud.read(0, len(points))[1]


def check_limits(strength: float, max_move: float | None) -> None:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength must be from 0 to 1, not {strength}")
    if max_move is not None and not max_move >= 0:
        raise InputError(f"the longest move cannot be {max_move}")


def limited(moves: Array, strength: float, max_move: float | None) -> Array:
    moves = moves.astype(np.float64) * strength
    if max_move is not None:
        far = (length := lengths(moves)) > max_move
        moves[far] *= max_move / length[far, None]
    return moves
