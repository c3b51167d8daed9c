"""One photo's share of a reconstruction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.photos.camera import Camera, RgbdImage
from planish.photos.input.masks import Mask
from planish.photos.input.photo import Photo, resized
from planish.photos.pixels import WORKING_SIDE
from planish.photos.restore.psf import Psf

if TYPE_CHECKING:  # that module imports PyTorch, which cameras alone do without
    from planish.photos.mvs.depth import DepthMap

DROPPED = "it was dropped on request"

# For each grade: the fewest observations, the largest mean reprojection error at the working size,
# and the largest uncertainty in degrees.
_GRADES = {"good": (200, 1.2, 1.0), "fair": (60, 2.0, 3.0)}


@dataclass(frozen=True)
class StoredDepth:
    """A depth map that stays in its files, as hundreds of large ones would not fit in memory."""

    depth_file: Path
    confidence_file: Path
    scale: float = 1  # by which the stored depth is multiplied

    @property
    def depth(self) -> Array:
        return _load(self.depth_file) * np.float32(self.scale)

    @property
    def confidence(self) -> Array:
        return _load(self.confidence_file)

    def resized(self, size: tuple[int, int]) -> DepthMap:
        from planish.photos.mvs.depth import DepthMap

        stored = DepthMap(self.depth, self.confidence)
        return stored if stored.depth.shape[::-1] == size else stored.resized(size)


def _load(path: Path) -> Array:
    try:
        return np.load(path).astype(np.float32)
    except (OSError, ValueError, EOFError) as error:
        raise ReadError(f"cannot read {path}: {error}") from error


@dataclass(eq=False)
class View:
    """Lengths are in the photo's own pixels. Full-size arrays are made each time they are read."""

    photo: Photo = field(repr=False)
    blur: Psf  # the estimated point spread function
    preview: Array = field(repr=False)  # the restored photo at the working size
    restore: Callable[[], Array] = field(repr=False)
    camera: Camera | None = None
    depth_map: DepthMap | StoredDepth | None = field(default=None, repr=False)
    points: int = 0  # its number of observations in the sparse model
    error: float = np.nan  # their mean reprojection error
    problem: str = ""  # why it has no camera
    uncertainty: float = np.nan  # the expected error of its pose, in degrees
    mask: Mask | None = field(default=None, repr=False)
    outcome: str = ""  # of deblurring: what was undone, or why nothing was
    stored: Path | None = field(default=None, repr=False)  # an earlier run's file of `image`
    revised: bool = False  # whether `image` has been restored since that was written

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
        """[H, W] float32 z in the camera's frame, and 0 where it is unknown."""
        return self.depth_map.resized(self.photo.size).depth if self.depth_map else None

    @property
    def confidence(self) -> Array | None:
        """[H, W] the chance that the depth is within 5 %."""
        return self.depth_map.resized(self.photo.size).confidence if self.depth_map else None

    @property
    def grade(self) -> str:
        """How well it is posed: good, fair, weak or none."""
        error = self.error * min(WORKING_SIDE / max(self.photo.size), 1)
        if not self.camera:
            return "none"
        for grade, (min_observations, max_error, max_uncertainty) in _GRADES.items():
            certain = not self.uncertainty > max_uncertainty  # or unknown
            if self.points >= min_observations and error <= max_error and certain:
                return grade
        return "weak"

    def measured(self, longer_side: int) -> RgbdImage:
        """A posed view at that size, with only the depth that was measured."""
        from planish.photos.mvs.depth import MEASURED

        assert self.camera and self.depth_map
        size = self.photo.fitted(longer_side)
        depth_map = self.depth_map.resized(size)
        depth = depth_map.depth * (depth_map.confidence >= MEASURED)
        return RgbdImage(resized(self.preview, size), self.camera.resized(*size), depth)

    def summary(self) -> dict[str, Any]:
        blur: dict[str, Any] = {
            "streak": self.blur.length,
            "softness": self.blur.softness,
            "outcome": self.outcome,
        }
        pose = {"pose": self.grade, "points": self.points, "error": self.error}
        pose["uncertainty"] = self.uncertainty
        return {"name": self.name, "source": self.source, **blur, **pose, "problem": self.problem}
