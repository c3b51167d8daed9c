"""Evidence for and against a model's poses, beyond the matches that it was built from.

A model that takes two look-alike things for one explains more matches than the true one does. What
gives it away is the rest of the picture: points that it says a view should see, where the view
shows something else. See Heinly, Dunn and Frahm, "Correcting for Duplicate Scene Structure in
Sparse 3D Reconstruction" (2014).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from planish.core.arrays import Array, unit
from planish.photos.camera import Camera
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.features.verification import BIN, sampson_errors
from planish.photos.features.view_features import PlainView
from planish.photos.sfm.alignment import patch_warps
from planish.photos.sfm.sparse import SparseModel
from planish.photos.sfm.state import SfmState

_MAX_EPIPOLAR_ERROR = 4.0  # pixels, of a match that the poses explain
# A point is expected in another view if its direction changes by no more than this many degrees,
# and this many times its triangulation angle, and its patch turns and grows by no more than this
# (the modulus of the complex logarithm).
_MAX_ANGLE, _MAX_EXTRAPOLATION, _MAX_WARP = 40, 2.0, 0.5
_OCCLUDING = 0.85  # the share of a point's depth below which something may hide it
_NEAR = 0.8  # the quantile of those changes of direction that stands for the near points
_MARGIN = 8  # pixels from the frame's edge


class Sightings(NamedTuple):
    """Counts of one view's points in another view, with at most one point from each bin."""

    expected: int  # in its frame, and not behind its own points
    missing: int  # of those, where the view plainly shows something else
    independent: int  # of the expected, that are triangulated without the other view too
    found: int  # of those, where the view shows the same
    parallax: float  # degrees by which the direction to the first view's near points changes
    missing_at: Array  # the first view's bins that the missing points are in
    cleared_at: Array  # and those whose points are found, or surely out of the other's sight


@dataclass
class ViewStructure:
    """A posed view, with the best triangulated point of each bin of its image."""

    camera: Camera
    features: PlainView
    observed: Array  # the numbers of all its points
    two_view: Array  # of those that only one more view observes
    numbers: Array  # [n] of the chosen points in the model
    points: Array  # [n, 3]
    pixels: Array  # [n, 2]
    angles: Array  # [n] of triangulation, in degrees
    nearest: Array  # [rows, columns] of bins: the least depth around each, or infinity

    @classmethod
    def of(
        cls, view: int, camera: Camera, features: PlainView, sparse: SparseModel, angles: Array
    ) -> ViewStructure:
        """`angles` has the triangulation angle of each of the model's points."""
        rows = np.flatnonzero(sparse.view == view)
        # A repeated pattern gives false points that fit two views, and seldom three.
        own = sparse.point[rows]
        rows = rows[np.lexsort((-angles[own], sparse.track_lengths[own] == 2))]
        nearest = np.full(np.floor_divide(camera.size[::-1], BIN) + 1, np.inf, np.float32)
        bins = _bins(sparse.pixels[rows], nearest)
        bins, first = np.unique(bins, return_index=True)
        point, pixels = sparse.point[rows[first]], sparse.pixels[rows[first]]
        nearest.flat[bins] = camera.project(sparse.points[point])[1]
        nearest = cv2.erode(nearest, np.ones((3, 3)))
        two_view = own[sparse.track_lengths[own] == 2]
        chosen = (point, sparse.points[point], pixels, angles[point])
        return cls(camera, features, own, two_view, *chosen, nearest)

    def seen_by(self, other: ViewStructure) -> Sightings:
        there, depths = other.camera.project(self.points)
        rays = (unit(self.points - view.camera.centre) for view in (self, other))
        angles = np.degrees(np.arccos(np.clip(np.multiply(*rays).sum(1), -1, 1)))
        warps = patch_warps(self.camera, other.camera, self.pixels, self.points)
        similarity = (warps[:, 0, 0] + warps[:, 1, 1] + 1j * (warps[:, 1, 0] - warps[:, 0, 1])) / 2
        placed = angles < _MAX_EXTRAPOLATION * self.angles
        in_sight = (
            (depths > 0)
            & other.features.holds(there, _MARGIN)
            & (other.nearest.flat[_bins(there, other.nearest)] > _OCCLUDING * depths)
        )
        alike = (angles < _MAX_ANGLE) & (np.abs(np.log(similarity + 1e-9)) < _MAX_WARP)
        expected = placed & in_sight & alike & other.features.is_usable(there)
        found = np.isin(self.numbers[expected], other.observed)
        missing, unseen = np.zeros_like(found), ~found
        rows = np.flatnonzero(expected)[unseen]
        found[unseen], missing[unseen] = self.features.compare(
            self.pixels[rows], other.features, there[rows], warps[rows]
        )
        parallax = float(np.quantile(angles, _NEAR)) if len(angles) else 0
        independent = ~np.isin(self.numbers[expected], other.two_view)
        counts = np.sum([missing, independent, found & independent], 1)
        bins = _bins(self.pixels, self.nearest)
        cleared = np.r_[bins[expected][found], bins[placed & ~in_sight]]
        missing_at = bins[expected][missing]
        return Sightings(len(found), counts[0], counts[1], counts[2], parallax, missing_at, cleared)


def _bins(pixels: Array, grid: Array) -> Array:
    """[n] flat indices into a grid of bins."""
    x, y = np.clip(pixels // BIN, 0, np.subtract(grid.shape[::-1], 1)).astype(int).T
    return y * grid.shape[1] + x


def explained_pairs(state: SfmState, tracks: Tracks, pairs: Sequence[ImagePair]) -> list[ImagePair]:
    """The pairs of registered views whose poses agree with most of their verified matches."""
    cameras, explained = state.cameras(), []
    for pair, rows_a, rows_b in tracks.verified_matches(pairs):
        if state.registered[pair.a] and state.registered[pair.b]:
            a, b = cameras[pair.a], cameras[pair.b]
            relative = b.world_to_camera @ np.linalg.inv(a.world_to_camera)
            essential = np.cross(np.eye(3), relative[:3, 3]) @ relative[:3, :3]
            rays = a.rays(tracks.pixels[rows_a]), b.rays(tracks.pixels[rows_b])
            errors = sampson_errors(essential, *rays) * (a.focal + b.focal) / 2
            if len(errors) and np.median(errors) < _MAX_EPIPOLAR_ERROR / 2:
                explained.append(pair)
    return explained
