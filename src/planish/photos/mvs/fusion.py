"""One coloured cloud from the views' depth maps."""

from collections.abc import Sequence

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS
from planish.photos.camera import Shot

_SAME = 0.02  # the share of depth within which two views show one point
_RECENT = 16  # the nearest earlier views, whose points are not given again


def fuse(shots: Sequence[Shot]) -> Cloud:
    """A point for each pixel with a depth, unless an earlier view has given it."""
    points, colours = [], []
    places = np.array([shot.camera.centre + shot.camera.rotation[2] for shot in shots])
    for index, shot in enumerate(shots):
        known = shot.depth > 0
        own, colour = shot.camera.lift(shot.depth)[known], shot.image[known]
        for other in np.linalg.norm(places[:index] - places[index], axis=1).argsort()[:_RECENT]:
            new = ~shots[other].camera.sees(own, shots[other].depth, _SAME)[1]
            own, colour = own[new], colour[new]
        points.append(own)
        colours.append(colour)
    return Cloud(np.concatenate(points), dict(zip(COLOURS, np.concatenate(colours).T, strict=True)))
