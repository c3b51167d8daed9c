"""A triangle mesh, and sampling its surface.

Uniform sampling follows Osada et al., "Shape Distributions" (2002), and Poisson-disk sampling is
dart throwing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.core.errors import InputError
from planish.geometry.cloud import Cloud, check_vertex_indices, triangles
from planish.geometry.kernels.poisson_disk import throw_darts

_OVERSAMPLING = 12  # candidates drawn for each point kept
_DISK_RADIUS = 0.77  # in units of sqrt(area per point): keeps one candidate in `_OVERSAMPLING`


@dataclass
class Mesh:
    vertices: Array  # [v, 3] float64
    faces: Array  # [f, 3] rows of `vertices`

    @classmethod
    def from_cloud(cls, cloud: Cloud) -> Mesh:
        """The triangulated faces of a cloud. An `InputError` if they make no usable surface."""
        faces = triangles(np.empty((0, 3)) if cloud.faces is None else cloud.faces)
        check_vertex_indices(faces, len(cloud))
        mesh = cls(cloud.xyz, faces)
        with np.errstate(all="ignore"):
            area = mesh.areas.sum()
        if not 0 < area < np.inf:
            raise InputError("the faces have no area, or use vertices without coordinates")
        return mesh

    @classmethod
    def join(cls, parts: list[Mesh]) -> Mesh:
        """One mesh of all `parts`, whose vertices stay apart."""
        starts = np.cumsum([0] + [len(part.vertices) for part in parts])
        faces = [part.faces + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))

    @cached_property
    def triangles(self) -> Array:
        """[face, corner, xyz]."""
        return self.vertices[self.faces]

    @cached_property
    def _area_normals(self) -> Array:
        """[f, 3]: the cross product of two edges, whose length is twice the face's area."""
        a, b, c = self.triangles.transpose(1, 0, 2)
        return np.cross(b - a, c - a)

    @cached_property
    def areas(self) -> Array:
        return np.linalg.norm(self._area_normals, axis=1) / 2

    @cached_property
    def normals(self) -> Array:
        """[f, 3] of unit length, by the right-hand rule. Zero for a face without area."""
        return self._area_normals / np.maximum(2 * self.areas, 1e-300)[:, None]

    @cached_property
    def edge_lengths(self) -> Array:
        """[3 f], face by face, so a shared edge counts twice."""
        return lengths((self.triangles - np.roll(self.triangles, 1, 1)).reshape(-1, 3))

    def vertex_sums(self, values: Array) -> Array:
        """[v, c]: for each vertex, the sum of `values` [f, c] over its faces."""
        corners, count = self.faces.ravel(), len(self.vertices)
        return np.column_stack([np.bincount(corners, c.repeat(3), count) for c in values.T])

    @cached_property
    def vertex_normals(self) -> Array:
        """[v, 3], weighted by area. A vertex of no face has a zero normal."""
        return unit(self.vertex_sums(self._area_normals))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points [count, 3], uniform by area, and the face [count] of each."""
        cumulative_area = np.cumsum(self.areas)
        faces = np.searchsorted(cumulative_area, rng.random(count) * cumulative_area[-1])
        sqrt_r1, r2 = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
        a, b, c = self.triangles[faces].transpose(1, 0, 2)
        return a + sqrt_r1 * (b - a + r2 * (c - b)), faces

    def sample_poisson_disk(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A Poisson-disk sampling of about `count` points, and the face of each."""
        points, faces = self.sample(_OVERSAMPLING * count, rng)
        radius = _DISK_RADIUS * np.sqrt(self.areas.sum() / count)
        accepted = throw_darts(points, radius)
        return points[accepted], faces[accepted]


def unit_sphere(points: Array) -> tuple[Array, float]:
    """For normalising `points` [n, 3] to the unit sphere: their box's centre, and their radius."""
    centre = np.array([axis.min() + axis.max() for axis in points.T]) / 2
    return centre, float(lengths(points - centre).max())
