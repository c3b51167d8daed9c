"""The state of an incremental reconstruction: poses, intrinsics, points and inliers."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.photos.camera import Camera
from planish.photos.features.tracks import Tracks
from planish.photos.input.intrinsics import LOG_FOCAL, RADIAL_TERMS, IntrinsicsPrior
from planish.photos.projection import FISHEYE, FX, FY, K1, K2, lens_of, project_ray
from planish.photos.sfm.sparse import SparseModel


@dataclass
class SfmState:
    prior: IntrinsicsPrior
    offsets: Array  # [lenses, 3] of the log focal length, k1 and k2, from the prior's mean
    poses: Array  # [views, 4, 4] world to camera
    registered: Array  # [views] whether a view has a pose
    points: Array  # [tracks, 3] in the world, and NaN until triangulated
    inliers: Array  # [observations] whether each agrees with its track's point

    @classmethod
    def empty(cls, prior: IntrinsicsPrior, tracks: Tracks) -> SfmState:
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

    def copy(self) -> SfmState:
        arrays = (self.offsets, self.poses, self.registered, self.points, self.inliers)
        return SfmState(self.prior, *(array.copy() for array in arrays))

    def lenses(self) -> Array:
        """[views, 11] each view's `Camera.lens`."""
        lenses, offsets = self.prior.lenses.copy(), self.offsets[self.prior.lens_of_view]
        lenses[:, [FX, FY]] *= np.exp(offsets[:, [LOG_FOCAL]])
        lenses[:, [K1, K2]] += offsets[:, RADIAL_TERMS]
        return lenses

    @property
    def has_distortion(self) -> bool:
        return bool(self.lenses()[self.registered][:, [K1, FISHEYE]].any())

    def cameras(self) -> list[Camera]:
        """One for each view, registered or not."""
        rows = zip(self.prior.cameras, self.lenses(), self.poses.copy(), strict=True)
        return [Camera.of_lens(expected.size, lens, pose) for expected, lens, pose in rows]

    def centres(self) -> Array:
        """[views, 3] the cameras' positions in the world."""
        return -np.einsum("vi,vij->vj", self.poses[:, :3, 3], self.poses[:, :3, :3])

    def on(self, tracks: Tracks) -> SfmState:
        """A copy of the cameras, for other tracks, of which none is triangulated yet."""
        state, empty = self.copy(), SfmState.empty(self.prior, tracks)
        state.points, state.inliers = empty.points, empty.inliers
        return state


@inline
def whitened_residual(
    lenses: Array, view: int, u: float, v: float, pixels: Array, whitening: Array, row: int
) -> tuple[float, float]:
    """The reprojection error of the ray (u, v, 1) at observation `row`, in standard deviations."""
    x, y = project_ray(lens_of(lenses, view), u, v)
    dx, dy = x - pixels[row, 0], y - pixels[row, 1]
    return (
        whitening[row, 0, 0] * dx + whitening[row, 0, 1] * dy,
        whitening[row, 1, 0] * dx + whitening[row, 1, 1] * dy,
    )
