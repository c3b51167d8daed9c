"""The state of an incremental reconstruction: poses, intrinsics, points and inliers."""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.photos.camera import Camera
from planish.photos.features.tracks import Tracks
from planish.photos.input.intrinsics import DISTORTION, LOG_FOCAL, IntrinsicsPrior
from planish.photos.projection import FX, FY, K1, parameters_of, to_pixel
from planish.photos.sfm.sparse import SparseModel


@dataclass
class SfmState:
    prior: IntrinsicsPrior
    offsets: Array  # [lenses, 2] of the log focal length and of k1, from the prior's mean
    poses: Array  # [views, 4, 4] world to camera
    registered: Array  # [views] whether a view has a pose
    points: Array  # [tracks, 3] in the world, and NaN until triangulated
    inliers: Array  # [observations] whether each agrees with its track's point

    @classmethod
    def empty(cls, prior: IntrinsicsPrior, tracks: Tracks) -> "SfmState":
        """With no view registered, and the intrinsics at the prior's mean."""
        views = len(prior.cameras)
        return cls(
            prior,
            offsets=np.zeros_like(prior.sigma),
            poses=np.tile(np.eye(4), (views, 1, 1)),
            registered=np.zeros(views, bool),
            points=np.full((tracks.count, 3), np.nan),
            inliers=np.zeros(len(tracks.view), bool),
        )

    def sparse_model(self, tracks: Tracks) -> SparseModel:
        return SparseModel(self.points, tracks.track, tracks.view, tracks.pixels).only(self.inliers)

    def copy(self) -> "SfmState":
        arrays = (self.offsets, self.poses, self.registered, self.points, self.inliers)
        return SfmState(self.prior, *(array.copy() for array in arrays))

    def camera_parameters(self) -> Array:
        """[views, 5] fx, fy, cx, cy and k1."""
        parameters = np.array([camera.parameters for camera in self.prior.cameras])
        offsets = self.offsets[self.prior.lens_of_view]
        parameters[:, [FX, FY]] *= np.exp(offsets[:, [LOG_FOCAL]])
        parameters[:, K1] += offsets[:, DISTORTION]
        return parameters

    def cameras(self) -> list[Camera]:
        """One for each view, registered or not."""
        cameras = []
        for view, (fx, fy, cx, cy, k1) in enumerate(self.camera_parameters()):
            matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
            pose = self.poses[view].copy()
            cameras.append(
                replace(self.prior.cameras[view], K=matrix, world_to_camera=pose, k1=float(k1))
            )
        return cameras


@inline
def whitened_residual(
    parameters: Array, view: int, u: float, v: float, pixels: Array, whitening: Array, row: int
) -> tuple[float, float]:
    """The reprojection error of the ray (u, v, 1) at observation `row`, in standard deviations."""
    x, y = to_pixel(parameters_of(parameters, view), u, v)
    dx, dy = x - pixels[row, 0], y - pixels[row, 1]
    return (
        whitening[row, 0, 0] * dx + whitening[row, 0, 1] * dy,
        whitening[row, 1, 0] * dx + whitening[row, 1, 1] * dy,
    )
