"""Blind estimation of camera shake: edges and blur in turn, from coarse to fine.

The scheme is that of Cho and Lee, "Fast Motion Deblurring" (2009).
"""

from dataclasses import replace

import numpy as np

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur
from planish.photos.restore.edges import Pyramid
from planish.photos.restore.motion_fit import MotionFit

_LARGEST_REACH = 34  # pixels of blur, beyond which a finer level shows no more
_COARSEST_SIDE = 50  # the geometric mean of width and height
_RUNAWAY = 0.27  # the reach, in longer sides, from which an estimate does not recover
_STILL = 0.7  # pixels, as a standard deviation
_PERSPECTIVE = 0.3  # that of a focal length of 1.15 widths
_ITERATIONS, _LARGE_ITERATIONS = 3, 2  # on each level, and on the large ones
_LARGE_SIDE = 450
_OVER_RELAXATION = 0.6  # the alternation creeps, so each step is made this much longer


def unblurred(size: tuple[int, int], gamma: float, side: float = _COARSEST_SIDE) -> Blur:
    """Where an estimate starts: no blur, one level below the first, whose mean side is `side`."""
    scale = side / np.sqrt(2 * size[0] * size[1])
    coarse = max(round(scale * size[0]), 1), max(round(scale * size[1]), 1)
    return Blur(coarse, perspective=_PERSPECTIVE, gamma=gamma)


def refined(
    pyramid: Pyramid, blur: Blur, up_to: float = np.inf, guide: tuple[Pyramid, Array] | None = None
) -> Blur:
    """`blur` on the levels that are finer than its own, in steps of √2.

    It ends at the photo's size, at a longer side of `up_to`, or where the blur gets too large.
    A `guide` is a sharp picture of the same view, and the mask of where that is known.
    """
    side = max(pyramid.size)
    steps = int(2 * np.log2(side / max(blur.size)) + 0.6)
    for scale in 2 ** (-np.arange(steps)[::-1] / 2):
        if (
            scale * side > up_to
            or blur.reach.max() * scale * side / max(blur.size) > _LARGEST_REACH
        ):
            break
        level = pyramid.level(blur.gamma, scale)
        sharp = guide and (guide[0].level(blur.gamma, scale), guide[1])
        blur = (
            blur.centred().resized(level.size)
            if len(blur.poses) > 1
            else replace(blur, size=level.size)
        )
        for _ in range(_ITERATIONS if np.prod(level.size) < _LARGE_SIDE**2 else _LARGE_ITERATIONS):
            fit = MotionFit(level.edges_of(*sharp, blur) if sharp else level.edges(blur), blur)
            density = fit.solve().beyond(fit.start, _OVER_RELAXATION).pruned()
            blur = replace(density.blur(blur), perspective=fit.better_perspective(density))
            if has_run_away(blur):
                return blur.centred()
    return blur.centred()


def has_run_away(blur: Blur) -> bool:
    return bool(blur.reach.max() > _RUNAWAY * max(blur.size))


def is_still(blur: Blur) -> bool:
    """Whether it is no more than the spread that the estimate finds in a sharp image."""
    return blur.equivalent().spread < _STILL
