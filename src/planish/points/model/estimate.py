"""What a model says about each point."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, runtime_checkable

import numpy as np

from planish.core.arrays import Array

FEWEST = 64  # distinct points, below which a surface cannot be told from its noise

ESTIMATE = np.dtype(
    [
        ("move", "f4", 3),
        ("normal", "f4", 3),  # of unit length and either sign
        ("noise", "f4"),  # standard deviation across the surface
        ("spacing", "f4"),  # the mean distance to the four nearest others, once denoised
        ("thickness", "f4"),  # of the denoised neighbourhood, against its size: 0 on a plane
        ("stray", "f4"),  # the probability that it is an outlier, far from any surface or volume
        ("held", "u4"),  # a `Held`
    ]
)


class Held(IntEnum):
    """Why a point stays where it is."""

    NO = 0
    NO_COORDINATES = 1
    NOT_CHOSEN = 2
    WITHHELD_OR_NOISE = 3
    VEGETATION = 4  # by its class, or because its pulse went on to a later return
    TOO_FEW = 5  # in its cloud or its class
    NO_SURFACE = 6
    ROUGH = 7  # its surroundings scatter far more than the sensor does
    CLEAN_MESH = 8
    ONLY_SEARCHED = 9  # its class is not chosen, but outliers are sought in it


def unseen(count: int, reason: Array | Held) -> Array:
    """The estimates of points that no model saw."""
    estimates = np.zeros(count, ESTIMATE)
    estimates["noise"], estimates["held"] = np.nan, reason
    return estimates


def hold(estimates: Array, rows: Array | slice, reason: Array | Held) -> None:
    estimates["move"][rows], estimates["held"][rows] = 0, reason


@runtime_checkable
class Model(Protocol):
    """A point-cloud denoiser."""

    @property
    def name(self) -> str:
        """A shipped model's, or "custom". A file's name is its owner's business."""

    @property
    def whole(self) -> int:
        """The most points to run at once. A larger cloud is cut into tiles."""

    @property
    def tile(self) -> int:
        """The points of such a tile."""

    @property
    def hops(self) -> int:
        """How many steps from neighbour to neighbour a tile must see past its border."""

    @property
    def at_once(self) -> int:
        """How many tiles it should be given at the same time."""

    @property
    def moves_points(self) -> bool: ...

    @property
    def finds_outliers(self) -> bool: ...

    @property
    def checksum(self) -> str:
        """Of its weights."""

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        """An `ESTIMATE` for each of the distinct, finite float64 `points`, given its `CONTEXT`."""


@dataclass(frozen=True)
class Adapter:
    """The base of a `Model` that runs another in some special way, in the same tiles."""

    model: Model

    name = property(lambda self: self.model.name)
    whole = property(lambda self: self.model.whole)
    tile = property(lambda self: self.model.tile)
    hops = property(lambda self: self.model.hops)
    at_once = property(lambda self: self.model.at_once)
    moves_points = property(lambda self: self.model.moves_points)
    finds_outliers = property(lambda self: self.model.finds_outliers)
    checksum = property(lambda self: self.model.checksum)
