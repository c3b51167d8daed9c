"""The sparse model: 3D points with their observations, as in COLMAP's `points3D`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from planish.core.arrays import Array, lengths
from planish.photos.camera import Camera
from planish.photos.pixels import rescale_pixels


@dataclass
class SparseModel:
    """Observations are sorted by point, and each point has at least two."""

    points: Array  # [p, 3] in the world
    point: Array  # [n] for each observation, its row in `points`
    view: Array  # [n]
    pixels: Array  # [n, 2]

    @cached_property
    def track_lengths(self) -> Array:
        """[p] each point's number of observations."""
        return np.bincount(self.point)

    def seen_by(self, view: int) -> Array:
        """[m, 3] the points of that view's observations."""
        return self.points[self.point[self.view == view]]

    def only(self, observations: Array) -> SparseModel:
        """With the observations of an [n] mask, less points that keep fewer than two."""
        counts = np.bincount(self.point, observations, len(self.points))
        rows = observations & (counts[self.point] > 1)
        kept, point = np.unique(self.point[rows], return_inverse=True)
        return SparseModel(self.points[kept], point, self.view[rows], self.pixels[rows])

    def errors(self, cameras: Mapping[int, Camera]) -> Array:
        """[n] the reprojection error of each observation, in pixels."""
        errors = np.empty(len(self.view))
        for view, camera in cameras.items():
            rows = self.view == view
            errors[rows] = lengths(camera.project(self.seen_by(view))[0] - self.pixels[rows])
        return errors

    def median_depth(self, cameras: Mapping[int, Camera]) -> float:
        """Over all observations."""
        depths = [camera.project(self.seen_by(view))[1] for view, camera in cameras.items()]
        return float(np.median(np.concatenate(depths)))

    def triangulation_angles(self, cameras: Mapping[int, Camera]) -> Array:
        """[p] twice the widest angle of a point's rays from their mean, in degrees.

        The chord between two unit rays stands in for their angle.
        """
        rays = self.points[self.point]
        for view, camera in cameras.items():
            rays[self.view == view] -= camera.centre
        rays /= lengths(rays)[:, None]
        starts = np.searchsorted(self.point, np.arange(len(self.points)))
        means = np.add.reduceat(rays, starts)
        chords = lengths(rays - (means / lengths(means)[:, None])[self.point])
        return 2 * np.degrees(np.maximum.reduceat(chords, starts))

    def covisibility(self, views: int) -> Array:
        """[views, views]: the number of points that two different views share."""
        ones, shape = np.ones(len(self.view), int), (views, self.point.max(initial=0) + 1)
        seen = scipy.sparse.csr_array((ones, (self.view, self.point)), shape)
        shared = (seen @ seen.T).toarray()
        np.fill_diagonal(shared, 0)
        return shared

    def weakest_link(self) -> tuple[int, list[int]]:
        """The bottleneck of the covisibility graph: its maximum spanning tree's lightest edge.

        Gives the number of points on that edge, and the views on its smaller side.
        """
        views = np.unique(self.view)
        covisibility = self.covisibility(views[-1] + 1)[np.ix_(views, views)]
        in_tree, cuts = np.arange(len(views)) == 0, []
        while not in_tree.all():  # Prim's algorithm
            strength = covisibility[in_tree].max(0) * ~in_tree
            smaller_side = ~in_tree if in_tree.mean() > 0.5 else in_tree
            cuts.append((int(strength.max()), views[smaller_side].tolist()))
            in_tree[np.where(in_tree, -1, strength).argmax()] = True
        return min(cuts)

    def rescaled(self, factors: Array) -> SparseModel:
        """For images that are larger by [views, 2] factors."""
        return replace(self, pixels=rescale_pixels(self.pixels, factors[self.view]))
