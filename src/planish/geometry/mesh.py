"""A triangle mesh, and points drawn from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry.kernels.matching import thin
from planish.geometry.neighbours import nearest

_DARTS = 12  # thrown for each point kept
_PACKING = 0.77  # the distance that then keeps about one in `_DARTS`, over sqrt(area per point)


@dataclass
class Mesh:
    vertices: Array  # [v, 3] float64
    faces: Array  # [f, 3] rows of `vertices`

    @classmethod
    def join(cls, parts: list["Mesh"]) -> "Mesh":
        starts = np.cumsum([0] + [len(part.vertices) for part in parts])
        faces = [part.faces + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))

    @cached_property
    def triangles(self) -> Array:
        return self.vertices[self.faces]

    @cached_property
    def _crosses(self) -> Array:
        a, b, c = self.triangles.transpose(1, 0, 2)
        return np.cross(b - a, c - a)

    @cached_property
    def areas(self) -> Array:
        return np.linalg.norm(self._crosses, axis=1) / 2

    @cached_property
    def normals(self) -> Array:
        return self._crosses / np.maximum(2 * self.areas, 1e-300)[:, None]

    @cached_property
    def edge_lengths(self) -> Array:
        """Of each face's three sides."""
        return lengths((self.triangles - np.roll(self.triangles, 1, 1)).reshape(-1, 3))

    def vertex_sums(self, values: Array) -> Array:
        """For each vertex, the sum over its faces of `values` [f, c]."""
        corners, count = self.faces.ravel(), len(self.vertices)
        return np.column_stack([np.bincount(corners, c.repeat(3), count) for c in values.T])

    @cached_property
    def vertex_normals(self) -> Array:
        """Weighted by area. A vertex of no face has a zero normal."""
        return unit(self.vertex_sums(self._crosses))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points, uniform by area, and the face of each."""
        ends = np.cumsum(self.areas)
        faces = np.searchsorted(ends, rng.random(count) * ends[-1])
        root, along = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        a, b, c = self.triangles[faces].transpose(1, 0, 2)
        return a + root * (b - a + along * (c - b)), faces

    def sample_evenly(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A Poisson-disk sampling of about `count` points, and the face of each."""
        points, faces = self.sample(_DARTS * count, rng)
        distance = _PACKING * np.sqrt(self.areas.sum() / count)
        taken = thin(points, nearest(points, 64)[0], distance)
        return points[taken], faces[taken]


def unit_frame(points: Array) -> tuple[Array, float]:
    """The centre of the bounding box, and the radius around it that holds all points."""
    centre = np.array([axis.min() + axis.max() for axis in points.T]) / 2
    return centre, float(lengths(points - centre).max())
