"""Denoising arrays."""

import numpy as np
from numpy.typing import ArrayLike

from planish.arrays import Array
from planish.cloud import as_points
from planish.errors import InputError
from planish.points.models import ModelLike, load_model
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers
from planish.threads import thread_count


def estimate(points: ArrayLike, model: ModelLike = None, *, threads: int | None = None) -> Array:
    """A record for each row of (N, 3) `points`, with `move`, `normal`, `noise` and `stray`."""
    points, model = as_points(points), load_model(model)
    with TiledCloud(None) as cloud:
        cloud.add(points)
        cloud.estimate(model, Workers(thread_count(threads)))
        return cloud.read(0, len(points))[1]


def denoise(
    points: ArrayLike,
    model: ModelLike = None,
    *,
    strength: float = 1.0,
    max_move: float | None = None,
    threads: int | None = None,
) -> Array:
    """The rows of (N, 3) `points` without their noise, in the same order, as float64.

    Each point goes the share `strength` of the way, and at most `max_move` far.
    """
    check_limits(strength, max_move)
    points = as_points(points)
    return points + limited(estimate(points, model, threads=threads)["move"], strength, max_move)


def check_limits(strength: float, max_move: float | None) -> None:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength must be from 0 to 1, not {strength}")
    if max_move is not None and not max_move >= 0:
        raise InputError(f"the longest move cannot be {max_move}")


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def limited(moves: Array, strength: float, max_move: float | None) -> Array:
    moves = moves.astype(np.float64) * strength
    if max_move is not None:
        far = (length := lengths(moves)) > max_move
        moves[far] *= max_move / length[far, None]
    return moves
