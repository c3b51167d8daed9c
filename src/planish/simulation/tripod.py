"""A tripod scan of a yard that no model trains on, with the exact distance to its surfaces.

It has creases, a ball, a column, a thin pole and a thin board, and its density falls with range.
Lengths are in metres.
"""

import numpy as np

from planish.core.arrays import Array
from planish.simulation.scanner import directions

_STATION = np.array([0.0, 0.0, 1.6])
_BOXES = np.array(
    [
        [[-9, -9, -1], [9, 9, 0]],  # the ground
        [[6.5, -9, 0], [7, 9, 4]],  # two walls
        [[-9, 3.5, 0], [9, 4, 4]],
        [[3.4, 0.9, 0], [4.6, 2.3, 0.8]],  # a crate
        [[5.3, -2.6, 0], [6.5, -0.6, 0.2]],  # two steps
        [[5.8, -2.6, 0], [6.5, -0.6, 0.4]],
        [[4.9, 0.9, 1.5], [4.92, 1.9, 2.1]],  # a board
    ]
)
# Centre, radius, and which axes count: all three for a ball, and two for an upright cylinder.
_ROUND = [
    (np.array([3.3, -0.9, 0.55]), 0.55, np.array([1, 1, 1])),
    (np.array([4.4, -2.9, 0.0]), 0.3, np.array([1, 1, 0])),
    (np.array([2.9, 0.25, 0.0]), 0.04, np.array([1, 1, 0])),
]


def scan(count: int = 20_000) -> tuple[Array, Array]:
    """About `count` noise-free points in the scanner's order, and the unit ray of each."""
    step = np.sqrt(1.6 * 0.9 / count)
    elevation, azimuth = np.meshgrid(np.arange(-0.65, 0.25, step), np.arange(-0.75, 0.85, step))
    rays = directions(azimuth, elevation)
    ranges = np.full(len(rays), np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        for box in _BOXES:
            crossings = (box[:, None] - _STATION) / rays
            enters, leaves = crossings.min(0).max(1), crossings.max(0).min(1)
            ranges = np.where((0 < enters) & (enters < leaves), np.minimum(ranges, enters), ranges)
        for centre, radius, axes in _ROUND:
            offset, along = (centre - _STATION) * axes, rays * axes
            a, b = np.square(along).sum(1), along @ offset
            ranges = np.fmin(ranges, (b - np.sqrt(b * b - a * (offset @ offset - radius**2))) / a)
    return _STATION + rays * ranges[:, None], rays


def distance(points: Array) -> Array:
    """From each point to the nearest surface."""
    signed = [
        np.linalg.norm((points - centre) * axes, axis=1) - size for centre, size, axes in _ROUND
    ]
    for low, high in _BOXES:
        outside = np.maximum(low - points, points - high)
        signed.append(np.linalg.norm(outside.clip(0), axis=1) + outside.max(1).clip(max=0))
    return np.abs(np.min(signed, axis=0))
