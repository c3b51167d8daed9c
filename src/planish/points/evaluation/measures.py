"""Chamfer distance, point-to-mesh distance and uniformity, scaled as the papers print them."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry import neighbours
from planish.geometry.kernels import triangles
from planish.geometry.kernels.boxes import boxes_around
from planish.geometry.kernels.geodesics import disk_gaps, geodesic
from planish.geometry.kernels.order import distinct, in_order, spatial_order
from planish.geometry.mesh import Mesh, unit_sphere

# The published figures come from PyTorch3D, where a smaller triangle counts as its edges alone.
_PUBLISHED_LEAST_AREA = 5e-3
DISK_SHARES = (0.004, 0.006, 0.008, 0.010, 0.012)
_DISKS = 1000


def chamfer(points: Array, clean: Array, pool: ThreadPool = SERIAL) -> float:
    """Mean squared distances both ways, with `clean` in the unit sphere, times 1e5."""
    both = sum(
        np.square(neighbours.to_cloud(a, b, pool)).mean() for a, b in permutations((points, clean))
    )
    return float(1e5 * both / unit_sphere(clean)[1] ** 2)


def connected(mesh: Mesh) -> tuple[Array, Array, Array, Array]:
    """A mesh as `geodesic` takes it, with equal vertices joined."""
    faces = distinct(mesh.vertices)[1].astype(np.int64)[mesh.faces]
    corners = np.argsort(faces, axis=None)
    starts = np.searchsorted(faces.ravel()[corners], np.arange(len(mesh.vertices) + 1))
    return mesh.triangles, faces, corners, starts


class OnMesh:
    """Points set against a mesh. Both are held in spatial order, in the mesh's unit sphere."""

    def __init__(self, points: Array, mesh: Mesh, pool: ThreadPool = SERIAL) -> None:
        centre, self._radius = unit_sphere(mesh.vertices)
        self._order, points = in_order(points, pool)
        self._points, self._pool = (points[:, None] - centre) / self._radius, pool
        self._mesh = Mesh((mesh.vertices - centre) / self._radius, mesh.faces)
        self._faces = spatial_order(self._mesh.triangles.mean(1), pool)
        self._triangles = self._mesh.triangles.take(self._faces, 0)
        self._projected = self._closest(self._points, self._triangles)

    def _closest(self, queries: Array, items: Array, least_area: float = 0.0) -> list[Array]:
        tree = boxes_around(items.transpose(0, 2, 1).copy(), items.size // 3)
        parts = self._pool.map_slices(
            lambda rows: triangles.closest(queries[rows], items, *tree, least_area), len(queries)
        )
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def distances(self) -> Array:
        """Each point's exact distance to the surface, in the order and the unit that they had."""
        distances = np.empty(len(self._order))
        distances[self._order] = np.sqrt(self._projected[1]) * self._radius
        return distances

    def point_to_mesh(self, published: bool) -> float:
        """Mean squared distances from the points and from the faces, times 1e5."""
        points, faces, area = self._points, self._triangles, _PUBLISHED_LEAST_AREA * published
        there = self._closest(points, faces, area) if published else self._projected
        return float(1e5 * (there[1].mean() + self._closest(faces, points, area)[1].mean()))

    def uniformity(self) -> list[float]:
        """PU-GAN's measure times 10, on geodesic disks of each of the `DISK_SHARES` of the area.

        A disk of n points where m are expected scores (n - m)^2 / m times its clutter: the mean of
        (d - ideal)^2 / ideal over nearest-neighbour distances d, for a hexagonal lattice's ideal.
        """
        mesh, shares, (faces, _, spots) = self._mesh, np.array(DISK_SHARES), self._projected
        radii, expected = np.sqrt(shares * mesh.areas.sum() / np.pi), shares * len(spots)
        faces, joined = self._faces.take(faces), connected(mesh)
        around = neighbours.nearest(spots, 8, pool=self._pool)[0]

        def disks(seed: tuple[Array, int]) -> Array:
            along = geodesic(joined, *seed, radii[-1], spots, faces)
            gaps = disk_gaps(along, radii, spots, around)
            counts = np.maximum(np.count_nonzero(~np.isnan(gaps), axis=1), 1)
            ideal = np.sqrt(2 * np.pi * radii**2 / (3**0.5 * counts))
            clutter = np.nansum(np.square(gaps - ideal[:, None]), axis=1) / counts / ideal
            return np.where(counts < 5, np.nan, clutter) * (counts - expected) ** 2 / expected

        seeds = zip(*mesh.sample(_DISKS, np.random.default_rng(0)), strict=True)
        kept = (row[~np.isnan(row)] for row in np.transpose(self._pool.map_items(disks, seeds)))
        return [10 * float(row.mean()) if len(row) else np.nan for row in kept]


@dataclass
class Scores:
    """NaN for a measure whose reference is not given."""

    chamfer: float = np.nan
    p2m_published: float = np.nan
    p2m_exact: float = np.nan
    uniformity: tuple[float, ...] = (np.nan,) * len(DISK_SHARES)

    @classmethod
    def of(
        cls, points: Array, clean: Array | None, on_mesh: OnMesh | None, pool: ThreadPool = SERIAL
    ) -> Scores:
        scores = cls() if clean is None else cls(chamfer(points, clean, pool))
        if on_mesh is not None:
            scores.p2m_published = on_mesh.point_to_mesh(published=True)
            scores.p2m_exact = on_mesh.point_to_mesh(published=False)
            scores.uniformity = tuple(on_mesh.uniformity())
        return scores

    @classmethod
    def mean(cls, many: list[Scores]) -> Scores:
        table = [[s.chamfer, s.p2m_published, s.p2m_exact, *s.uniformity] for s in many]
        chamfer, published, exact, *even = np.mean(table, axis=0).tolist()
        return cls(chamfer, published, exact, tuple(even))
