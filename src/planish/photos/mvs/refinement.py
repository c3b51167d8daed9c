"""From the depth head's maps to the working size and beyond, by more PatchMatch."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera
from planish.photos.input.photo import resized
from planish.photos.mvs.completion import DepthModel
from planish.photos.mvs.confidence import confidence_terms
from planish.photos.mvs.measurement import Measurement
from planish.photos.mvs.patchmatch import Schedule
from planish.photos.mvs.pinhole import resampled
from planish.photos.mvs.pyramid import Pyramid, tangent_planes
from planish.photos.mvs.warping import Consistency, StereoView, consistency

STEPS = 1  # that `Estimate.of` takes over all views, and one more if it refines

# Blank windows count for little and smoothness for much, so that completed depth stays as it is.
_REFINEMENT = Schedule(passes=1, step=0.02, noise=15, smoothness=0.3, sources=2)
_LARGE_SOURCES = 4  # views, beyond the working size


@dataclass
class Estimate:
    """Complete depth maps, before they are checked against each other."""

    pyramid: Pyramid
    logits: dict[int, Array]  # the head's

    @classmethod
    def of(cls, measurement: Measurement, model: DepthModel, refine: bool) -> Estimate:
        """At the working size if it is to `refine` them, and otherwise at half of that."""
        pyramid = measurement.pyramid

        def completed(view: int) -> tuple[StereoView, Array]:
            inverse_depth, logit = model.complete(measurement.evidence(view))
            image = (pyramid.views if refine else pyramid.levels)[view].image
            return pyramid.level(view, image, tangent_planes(inverse_depth)), logit

        results = pyramid.for_each(completed)
        pyramid.levels = {view: level for view, (level, _) in results.items()}
        if refine:
            pyramid.improve(_REFINEMENT)
        return cls(pyramid, {view: logit for view, (_, logit) in results.items()})

    def checked(self, view: int) -> tuple[Consistency, Array]:
        """The view's consistency with its sources, and the terms of its confidence."""
        counts = consistency(*self.pyramid.with_sources(view))
        return counts, confidence_terms(self.logits[view], counts, counts.inverse_depth)

    def large_image(self, view: int, photo: Array, camera: Camera, side: float) -> Array:
        """[H, W, 3] the `photo` of that `camera`, undistorted, and no longer than `side`."""
        scale = min(side / max(photo.shape), 1)
        size = round(scale * photo.shape[1]), round(scale * photo.shape[0])
        image = resized(np.ascontiguousarray(photo[..., :3]), size)
        return resampled(image, camera, self.pyramid.views[view].camera, cv2.INTER_CUBIC)

    def enlarged(self, view: int, inverse_depth: Array, images: Mapping[int, Array]) -> Array:
        """The view's inverse depth, refined in steps of up to twice the size to that of its large
        image, if it has one. The sources' depth stays that of the working size.
        """
        pyramid, sources = self.pyramid, self.pyramid.sources[view][:_LARGE_SOURCES]
        growth = len(images[view]) / len(inverse_depth) if images else 1
        levels = int(np.ceil(np.log2(growth) - 0.1))

        def at_level(own: int, planes: Array, shrink: float) -> StereoView:
            width, height = (round(side / shrink) for side in images[own].shape[1::-1])
            return pyramid.level(own, resized(images[own], (width, height)), planes)

        for level in range(levels):
            shrink = growth ** (1 - (level + 1) / levels)
            start = at_level(view, tangent_planes(inverse_depth), shrink)
            others = [at_level(other, pyramid.levels[other].planes, shrink) for other in sources]
            schedule = _REFINEMENT._replace(step=_REFINEMENT.step / 2 ** (level + 1))
            inverse_depth = pyramid.improved(view, start, others, schedule, level)[..., 0]
        return inverse_depth
