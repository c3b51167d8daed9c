"""Depth-map fusion: back-project each view, less the points that an earlier view has given."""

from collections.abc import Sequence

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS
from planish.photos.camera import RgbdImage

_DEPTH_TOLERANCE = 0.02  # the share of depth within which two views show one point
_NEIGHBOURS = 16  # the nearest earlier views, whose points are not given again


def fuse(rgbds: Sequence[RgbdImage]) -> Cloud:
    """One coloured cloud, in the world's frame."""
    points, colours = [], []
    # Views are neighbours if the points one unit ahead of their cameras are.
    targets = np.array([rgbd.camera.centre + rgbd.camera.rotation[2] for rgbd in rgbds])
    for index, rgbd in enumerate(rgbds):
        known = rgbd.depth > 0
        own, colour = rgbd.camera.lift(rgbd.depth)[known], rgbd.image[known]
        distances = np.linalg.norm(targets[:index] - targets[index], axis=1)
        for other in distances.argsort()[:_NEIGHBOURS]:
            new = ~rgbds[other].camera.visible(own, rgbds[other].depth, _DEPTH_TOLERANCE)[1]
            own, colour = own[new], colour[new]
        points.append(own)
        colours.append(colour)
    return Cloud(np.concatenate(points), dict(zip(COLOURS, np.concatenate(colours).T, strict=True)))
