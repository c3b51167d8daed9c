"""What a user may ask of a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.photos.arguments import check_count

_MIN_FACES = 100


@dataclass(frozen=True)
class MeshOptions:
    faces: int = 200_000  # at most
    region: Sequence[float] | None = None  # the least x, y and z, then the greatest, in the world

    def __post_init__(self) -> None:
        check_count(self.faces, "faces", _MIN_FACES)
        try:
            low, high = self.box
            valid = (low < high).all()
        except TypeError, ValueError:
            valid = False
        if not valid:
            raise InputError(
                "region must be six numbers, the least x, y and z and then the greatest, not "
                f"{self.region!r:.80}"
            )

    @classmethod
    def asked(cls, mesh: bool, faces: int | None, region: Sequence[float] | None) -> MeshOptions:
        """From a caller's arguments, where None stands for the default."""
        if not mesh and (faces is not None or region is not None):
            raise InputError("faces and region apply to the mesh, so ask for that too")
        return cls(cls.faces if faces is None else faces, region)

    @property
    def box(self) -> Array:
        """[2, 3] the region's two corners."""
        everywhere = np.repeat([-np.inf, np.inf], 3)
        return np.array(everywhere if self.region is None else self.region, float).reshape(2, 3)

    def holds(self, points: Array) -> Array:
        """Whether each of [n, 3] points is in the region."""
        low, high = self.box
        return ((low <= points) & (points <= high)).all(1)
