"""What a model says about each point."""

from typing import Protocol, runtime_checkable

import numpy as np

from planish.arrays import Array

ESTIMATE = np.dtype(
    [
        ("move", "f4", 3),
        ("normal", "f4", 3),  # of unit length and either sign
        ("noise", "f4"),  # standard deviation across the surface
        ("spacing", "f4"),  # the mean distance to the four nearest others, once denoised
        ("thickness", "f4"),  # of the denoised neighbourhood, against its size: 0 on a plane
        ("stray", "f4"),  # the probability that the point is far from any surface or volume
    ]
)


@runtime_checkable
class Model(Protocol):
    """A point-cloud denoiser."""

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
    def finds_strays(self) -> bool: ...

    def estimate(self, points: Array, threads: int) -> Array:
        """An `ESTIMATE` for each of the distinct, finite float64 `points`."""
