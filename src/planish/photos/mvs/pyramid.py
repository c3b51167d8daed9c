"""PatchMatch over all views from coarse to fine, as in ACMM (Xu and Tao, 2019).

In each round, every view reads its sources' depth maps of the round before. So no result depends
on the order of the views, or on the number of threads.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.threads import in_parallel
from planish.photos.mvs.patchmatch import Schedule, improve_planes
from planish.photos.mvs.pinhole import PinholeView
from planish.photos.mvs.warping import StereoView
from planish.photos.pixels import pixel_grid, rescale_pixels

_RANGE_MARGIN = 1.3  # the factor by which PatchMatch may leave a view's range of depth


@dataclass
class Pyramid:
    """The current level of every view."""

    views: Mapping[int, PinholeView]
    sources: Mapping[int, list[int]]  # the best first
    threads: int
    on_view: Callable[[], None]  # called whenever a step has finished one view
    levels: dict[int, StereoView] = field(default_factory=dict)
    _passes: int = 0

    def for_each[T](self, function: Callable[[int], T]) -> dict[int, T]:
        results = {}
        for view, result in zip(
            self.views, in_parallel(function, self.views, self.threads), strict=True
        ):
            results[view] = result
            self.on_view()
        return results

    def with_sources(self, view: int) -> tuple[StereoView, list[StereoView]]:
        return self.levels[view], [self.levels[other] for other in self.sources[view]]

    def level(self, view: int, image: Array, planes: Array) -> StereoView:
        """The view with that image, and with [h, w, 3] `planes` scaled to the image's size."""
        size = image.shape[1], image.shape[0]
        return StereoView(self.views[view].camera.resized(*size), image, _scaled(planes, size))

    def improve(self, schedule: Schedule) -> None:
        """One round over all views."""

        def improved(view: int) -> StereoView:
            planes = self.improved(view, *self.with_sources(view), schedule, self._passes)
            return replace(self.levels[view], planes=planes)

        self.levels = self.for_each(improved)
        self._passes += schedule.passes

    def improved(
        self,
        view: int,
        level: StereoView,
        sources: list[StereoView],
        schedule: Schedule,
        first: int,
    ) -> Array:
        """The planes of the view's `level`, after passes that are numbered from `first`."""
        far, near = self.views[view].inverse_depth_range
        limits = far / _RANGE_MARGIN, near * _RANGE_MARGIN
        return improve_planes(level, sources, limits, schedule, first)


def tangent_planes(inverse_depth: Array) -> Array:
    """[H, W, 3] planes from an [H, W] map. A slope is the minmod of its two one-sided differences,
    so that it does not reach across an edge.
    """
    padded, planes = np.pad(inverse_depth, 1, "edge"), [inverse_depth]
    for before, after in (
        (padded[1:-1, :-2], padded[1:-1, 2:]),
        (padded[:-2, 1:-1], padded[2:, 1:-1]),
    ):
        a, b = inverse_depth - before, after - inverse_depth
        planes.append(np.clip(a, np.minimum(b, 0), np.maximum(b, 0)))
    return np.dstack(planes).astype(np.float32)


def _scaled(planes: Array, size: tuple[int, int]) -> Array:
    """Each new pixel lies on the plane of the nearest old one."""
    scale = np.divide(planes.shape[1::-1], size).astype(np.float32)
    places = rescale_pixels(pixel_grid(*size), scale)
    nearest = np.rint(places).clip(0, np.subtract(planes.shape[1::-1], 1)).astype(np.float32)
    scaled: Array = cv2.remap(planes, nearest[..., 0], nearest[..., 1], cv2.INTER_NEAREST)
    change = (scaled[..., 1:] * (places - nearest)).sum(2)
    scaled[..., 0] += np.maximum(change, -scaled[..., 0] / 2)
    scaled[..., 1:] *= scale
    return scaled
