"""The points that cameras were solved from, with where each is seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array, lengths
from planish.photos.camera import Camera


@dataclass
class Sparse:
    """Sightings are sorted by point, and each point has at least two."""

    points: Array  # [p, 3]
    point: Array  # [n]
    view: Array  # [n]
    pixels: Array  # [n, 2]

    def seen_by(self, view: int) -> Array:
        return self.points[self.point[self.view == view]]

    def only(self, sightings: Array) -> "Sparse":
        """With those sightings, less the points that are left with fewer than two."""
        counts = np.bincount(self.point, sightings, len(self.points))
        rows = sightings & (counts[self.point] > 1)
        kept, point = np.unique(self.point[rows], return_inverse=True)
        return Sparse(self.points[kept], point, self.view[rows], self.pixels[rows])

    def errors(self, cameras: Mapping[int, Camera]) -> Array:
        """Of each sighting, in pixels."""
        errors = np.empty(len(self.view))
        for view, camera in cameras.items():
            rows = self.view == view
            errors[rows] = lengths(camera.project(self.seen_by(view))[0] - self.pixels[rows])
        return errors

    def parallax(self, cameras: Mapping[int, Camera]) -> Array:
        """For each point, twice the widest angle of a ray from the mean of its rays, in degrees."""
        rays = self.points[self.point]
        for view, camera in cameras.items():
            rays[self.view == view] -= camera.centre
        rays /= lengths(rays)[:, None]
        starts = np.searchsorted(self.point, np.arange(len(self.points)))
        means = np.add.reduceat(rays, starts)
        gaps = lengths(rays - (means / lengths(means)[:, None])[self.point])
        return 2 * np.degrees(np.maximum.reduceat(gaps, starts))

    def weakest_tie(self) -> tuple[int, list[int]]:
        """The views beyond the model's weakest link, and how many points span that link."""
        views, view = np.unique(self.view, return_inverse=True)
        shared = np.zeros((len(views), len(views)), int)
        for gap in range(1, np.bincount(self.point).max()):
            same = self.point[gap:] == self.point[:-gap]
            np.add.at(shared, (view[gap:][same], view[:-gap][same]), 1)
        shared += shared.T
        joined, cuts = np.arange(len(views)) == 0, []
        while not joined.all():  # along the strongest spanning tree
            across = shared[joined].max(0) * ~joined
            cuts.append(
                (int(across.max()), views[~joined if joined.mean() > 0.5 else joined].tolist())
            )
            joined[np.where(joined, -1, across).argmax()] = True
        return min(cuts)

    def rescaled(self, factors: Array) -> "Sparse":
        """For images that are larger by [views, 2] factors."""
        return replace(self, pixels=(self.pixels + 0.5) * factors[self.view] - 0.5)
