"""One photo's share of a reconstruction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera, Shot
from planish.photos.input.photo import Photo, resized
from planish.photos.mvs.depth import MEASURED, DepthMap
from planish.photos.perception import WORKING_SIDE
from planish.photos.restore.deconvolution import Blur

# The fewest points, and the largest error at the working size, for each grade.
_GRADES = {"good": (200, 1.2), "fair": (60, 2.0)}


@dataclass(eq=False)
class View:
    """Lengths are in the photo's own pixels. Full-size arrays are made each time they are read."""

    photo: Photo = field(repr=False)
    blur: Blur
    preview: Array = field(repr=False)  # the restored photo at the working size
    restore: Callable[[], Array] = field(repr=False)
    camera: Camera | None = None
    depth_map: DepthMap | None = field(default=None, repr=False)
    points: int = 0  # of the sparse model, that it shows
    error: float = np.nan  # their mean reprojection error
    problem: str = ""  # why it has no camera

    @property
    def name(self) -> str:
        return self.photo.name

    @property
    def source(self) -> str:
        return self.photo.source

    @property
    def image(self) -> Array:
        """[H, W, 3] bytes, with a fourth channel if the photo is partly transparent."""
        return self.restore()

    @property
    def depth(self) -> Array | None:
        return self.depth_map.resized(self.photo.size).depth if self.depth_map else None

    @property
    def confidence(self) -> Array | None:
        return self.depth_map.resized(self.photo.size).confidence if self.depth_map else None

    @property
    def grade(self) -> str:
        """How well it is posed: good, fair, weak or none."""
        error = self.error * min(WORKING_SIDE / max(self.photo.size), 1)
        met = (
            g for g, (points, most) in _GRADES.items() if self.points >= points and error <= most
        )
        return next(met, "weak") if self.camera else "none"

    def measured(self, longer: int) -> Shot:
        """A posed view at that size, with only the depth that was measured."""
        assert self.camera and self.depth_map
        size = self.photo.fitted(longer)
        found = self.depth_map.resized(size)
        depth = found.depth * (found.confidence >= MEASURED)
        return Shot(resized(self.preview, size), self.camera.resized(*size), depth)

    def summary(self) -> dict[str, Any]:
        blur = {"streak": self.blur.length, "softness": self.blur.softness}
        pose = {"pose": self.grade, "points": self.points, "error": self.error}
        return {"name": self.name, "source": self.source, **blur, **pose, "problem": self.problem}
