"""Multi-view stereo: measure depth, complete it with the depth head, refine it, and rate it.

See Furukawa and Hernández, "Multi-View Stereo: A Tutorial" (2015), on depth-map methods.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera
from planish.photos.features.view_features import ViewFeatures
from planish.photos.mvs import measurement, refinement
from planish.photos.mvs.completion import DepthModel, shipped_model
from planish.photos.mvs.confidence import KEPT, confidence
from planish.photos.mvs.confidence import MEASURED as MEASURED
from planish.photos.mvs.pinhole import resampled
from planish.photos.mvs.quality import DEFAULT_QUALITY, magnification
from planish.photos.mvs.sky import sky_mask
from planish.photos.pixels import WORKING_SIDE
from planish.photos.sfm.sparse import SparseModel

_DISCONTINUITY = 0.9  # the ratio of inverse depths that parts two surfaces


@dataclass
class DepthMap:
    """Over the whole frame, at any size."""

    depth: Array  # [H, W] z, and 0 where unknown
    confidence: Array  # the chance that the depth is within 5 %

    def resized(self, size: tuple[int, int]) -> DepthMap:
        """Inverse depth is interpolated bilinearly, and by nearest neighbour at discontinuities."""
        inverse = np.divide(1, self.depth, np.zeros_like(self.depth), where=self.depth > 0)
        box = np.ones((3, 3), np.uint8)
        at_edge = cv2.erode(inverse, box) < _DISCONTINUITY * cv2.dilate(inverse, box)
        nearest, edges = (
            cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for x in (inverse, at_edge.astype(np.uint8))
        )
        inverse = np.where(edges, nearest, cv2.resize(inverse, size))
        depth = np.divide(1, inverse, np.zeros_like(inverse), where=inverse > 0)
        return DepthMap(depth, cv2.resize(self.confidence, size) * (depth > 0))


def dense_depth(
    views: Sequence[ViewFeatures],
    cameras: Mapping[int, Camera],
    sparse: SparseModel,
    threads: int,
    progress: Callable[[int, int], None],
    quality: str = DEFAULT_QUALITY,
    photo: Callable[[int], Array] | None = None,
    model: DepthModel | None = None,
) -> dict[int, DepthMap]:
    """A map for each posed view. `cameras` are at the working size.

    `photo` gives a view's restored photo at its own size. Qualities above the standard need it.
    """
    side, model = magnification(quality) * WORKING_SIDE, model or shipped_model()
    photo = photo if side > WORKING_SIDE else None
    steps = measurement.STEPS + refinement.STEPS + (side >= WORKING_SIDE) + bool(photo) + 1
    done, total = count(1), steps * len(cameras)
    measured = measurement.measure(
        views, cameras, sparse, threads, lambda: progress(next(done), total)
    )
    estimate = refinement.Estimate.of(measured, model, side >= WORKING_SIDE)
    pyramid = estimate.pyramid
    large = (
        pyramid.for_each(lambda v: estimate.large_image(v, photo(v), cameras[v], side))
        if photo
        else {}
    )

    def finished(view: int) -> DepthMap:
        counts, terms = estimate.checked(view)
        inverse_depth = estimate.enlarged(view, counts.inverse_depth, large)
        chance = confidence(terms, counts, sky_mask(pyramid.levels[view].image), model.calibration)
        chance = cv2.resize(chance, inverse_depth.shape[::-1])
        pinhole, maps = pyramid.views[view].camera, np.dstack([1 / inverse_depth, chance])
        maps[chance < KEPT] = 0
        in_photo = resampled(maps, pinhole, cameras[view], cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        return DepthMap(*in_photo.transpose(2, 0, 1).copy())

    maps = pyramid.for_each(finished)
    for view in cameras.keys() - maps.keys():  # those without a source
        maps[view] = DepthMap(*np.zeros((2, *cameras[view].size[::-1]), np.float32))
    return {view: maps[view] for view in cameras}
