"""Cameras and points while they are being solved for."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.photos.camera import Camera
from planish.photos.features.tracks import Tracks
from planish.photos.sfm.sparse import Sparse


@dataclass
class Lenses:
    """What is known beforehand. Views of one lens share a focal length and a distortion."""

    cameras: list[Camera]  # for each view, with the expected K and k1
    of_view: Array  # the lens of each view
    doubt: Array  # [lenses, 2] standard deviations of the log focal length and of k1; 0 is fixed


@dataclass
class Rig:
    lenses: Lenses
    changes: Array  # [lenses, 2] to the log focal length and to k1
    poses: Array  # [views, 4, 4] world to camera
    posed: Array  # [views]
    points: Array  # [tracks, 3]
    fits: Array  # [sightings] whether it is explained by its track's point

    @classmethod
    def blank(cls, lenses: Lenses, tracks: Tracks) -> "Rig":
        views, points = len(lenses.cameras), np.full((tracks.count, 3), np.nan)
        poses, fits = np.tile(np.eye(4), (views, 1, 1)), np.zeros(len(tracks.view), bool)
        return cls(lenses, np.zeros_like(lenses.doubt), poses, np.zeros(views, bool), points, fits)

    def sparse(self, tracks: Tracks) -> Sparse:
        return Sparse(self.points, tracks.track, tracks.view, tracks.pixels).only(self.fits)

    def copy(self) -> "Rig":
        twin = copy(self)
        for name in ("changes", "poses", "posed", "points", "fits"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def optics(self) -> Array:
        """[views, 5] fx, fy, cx, cy and k1."""
        known = [(*c.K.diagonal()[:2], *c.K[:2, 2], c.k1) for c in self.lenses.cameras]
        optics, change = np.array(known), self.changes[self.lenses.of_view]
        optics[:, :2] *= np.exp(change[:, :1])
        optics[:, 4] += change[:, 1]
        return optics

    def cameras(self) -> list[Camera]:
        return [
            Camera(
                *known.size, np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), pose.copy(), float(k1)
            )
            for known, (fx, fy, cx, cy, k1), pose in zip(
                self.lenses.cameras, self.optics(), self.poses, strict=True
            )
        ]


@inline
def in_frame(poses: Array, view: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        poses[view, 0, 0] * x + poses[view, 0, 1] * y + poses[view, 0, 2] * z + poses[view, 0, 3],
        poses[view, 1, 0] * x + poses[view, 1, 1] * y + poses[view, 1, 2] * z + poses[view, 1, 3],
        poses[view, 2, 0] * x + poses[view, 2, 1] * y + poses[view, 2, 2] * z + poses[view, 2, 3],
    )


@inline
def miss(
    optics: Array, view: int, u: float, v: float, pixels: Array, whitening: Array, row: int
) -> tuple[float, float]:
    """By how many standard deviations the ray (u, v, 1) misses a sighting."""
    stretch = 1 + optics[view, 4] * (u * u + v * v)
    dx = optics[view, 0] * stretch * u + optics[view, 2] - pixels[row, 0]
    dy = optics[view, 1] * stretch * v + optics[view, 3] - pixels[row, 1]
    return (
        whitening[row, 0, 0] * dx + whitening[row, 0, 1] * dy,
        whitening[row, 1, 0] * dx + whitening[row, 1, 1] * dy,
    )
