"""Chamfer distance, point-to-mesh distance and uniformity, scaled as the papers print them."""

from dataclasses import dataclass

import numpy as np

from planish.arrays import Array
from planish.kernels import triangles
from planish.kernels.order import distinct, spatial_order
from planish.points import neighbours
from planish.points.mesh import Mesh, unit_frame

# The published figures come from PyTorch3D, where a smaller triangle counts as its edges alone.
_PUBLISHED_LEAST_AREA = 5e-3
DISK_SHARES = (0.004, 0.006, 0.008, 0.010, 0.012)
_DISKS = 1000


def to_cloud(points: Array, reference: Array) -> Array:
    """Each point's distance to the nearest of `reference`."""
    return np.linalg.norm(points - reference[neighbours.closest(reference, points)], axis=1)


def chamfer(points: Array, clean: Array) -> float:
    """Mean squared distances both ways, with `clean` in the unit sphere, times 1e5."""
    both = np.square(to_cloud(points, clean)).mean() + np.square(to_cloud(clean, points)).mean()
    return float(1e5 * both / unit_frame(clean)[1] ** 2)


def _balls(corners: Array, size: int) -> Array:
    """Centre and radius around each run of `size` items."""
    padded = np.concatenate([corners, corners[-1:].repeat(-len(corners) % size, 0)])
    runs = padded.reshape(-1, size * corners.shape[1], 3)
    centres = (runs.min(1) + runs.max(1)) / 2
    return np.column_stack([centres, np.linalg.norm(runs - centres[:, None], axis=2).max(1)])


def _closest(queries: Array, items: Array, least_area: float = 0.0) -> tuple[Array, Array, Array]:
    """`triangles.closest` in the callers' order."""
    asked, order = spatial_order(queries.mean(1)), spatial_order(items.mean(1))
    queries, items, back = queries[asked], items[order], np.argsort(asked)
    small, medium, large = (_balls(items, triangles.GROUP**level) for level in range(3))
    found = triangles.closest(
        queries, _balls(queries, 1), items, (small, medium, large), least_area
    )
    return order[found[0]][back], found[1][back], found[2][back]


def to_mesh(points: Array, mesh: Mesh) -> Array:
    """Each point's exact distance to the surface."""
    return _closest(points[:, None], mesh.triangles)[1]


def _in_unit_sphere(points: Array, mesh: Mesh) -> tuple[Array, Mesh]:
    centre, radius = unit_frame(mesh.vertices)
    return (points - centre) / radius, Mesh((mesh.vertices - centre) / radius, mesh.faces)


def point_to_mesh(points: Array, mesh: Mesh, published: bool) -> float:
    """Mean squared distances from points and faces, with `mesh` in the unit sphere, times 1e5."""
    points, mesh = _in_unit_sphere(points, mesh)
    pair, least_area = (points[:, None], mesh.triangles), _PUBLISHED_LEAST_AREA * published
    return float(
        1e5 * sum(np.square(_closest(a, b, least_area)[1]).mean() for a, b in (pair, pair[::-1]))
    )


def connected(mesh: Mesh) -> tuple[Array, Array, Array, Array]:
    """A mesh as `triangles.geodesic` takes it, with equal vertices joined."""
    faces = distinct(mesh.vertices)[1].astype(np.int64)[mesh.faces]
    corners = np.argsort(faces, axis=None)
    starts = np.searchsorted(faces.ravel()[corners], np.arange(len(mesh.vertices) + 1))
    return mesh.triangles, faces, corners, starts


def uniformity(points: Array, mesh: Mesh) -> list[float]:
    """PU-GAN's measure times 10, on geodesic disks of each of the `DISK_SHARES` of the area."""
    points, mesh = _in_unit_sphere(points, mesh)
    faces, _, spots = _closest(points[:, None], mesh.triangles)
    radii, joined = np.sqrt(np.array(DISK_SHARES) * mesh.areas.sum() / np.pi), connected(mesh)
    around = neighbours.nearest(spots, 8)[0]
    scores: list[list[float]] = [[] for _ in radii]
    for seed, face in zip(*mesh.sample(_DISKS, np.random.default_rng(0)), strict=True):
        along = np.append(triangles.geodesic(joined, seed, face, radii[-1], spots, faces), np.inf)
        rows = np.flatnonzero(along < radii[-1])
        gaps = np.linalg.norm(spots[around[rows]] - spots[rows, None], axis=2)
        for share, radius, kept in zip(DISK_SHARES, radii, scores, strict=True):
            inside = along[rows] < radius
            if (count := int(inside.sum())) < 5:
                continue
            nearest = np.where(along[around[rows]] < radius, gaps, np.inf).min(1)[inside]
            members = spots[rows[inside]]
            for lone in np.flatnonzero(np.isinf(nearest)):
                nearest[lone] = np.sort(np.linalg.norm(members - members[lone], axis=1))[1]
            expected, ideal = share * len(points), np.sqrt(2 * np.pi * radius**2 / (3**0.5 * count))
            kept.append(
                (count - expected) ** 2 / expected * np.square(nearest - ideal).mean() / ideal
            )
    return [10 * float(np.mean(kept)) if kept else np.nan for kept in scores]


@dataclass
class Scores:
    """NaN for a measure whose reference is not given."""

    chamfer: float = np.nan
    p2m_published: float = np.nan
    p2m_exact: float = np.nan
    uniformity: tuple[float, ...] = (np.nan,) * len(DISK_SHARES)

    @classmethod
    def of(cls, points: Array, clean: Array | None, mesh: Mesh | None) -> "Scores":
        scores = cls() if clean is None else cls(chamfer(points, clean))
        if mesh is not None:
            scores.p2m_published = point_to_mesh(points, mesh, published=True)
            scores.p2m_exact = point_to_mesh(points, mesh, published=False)
            scores.uniformity = tuple(uniformity(points, mesh))
        return scores

    @classmethod
    def mean(cls, many: list["Scores"]) -> "Scores":
        table = [[s.chamfer, s.p2m_published, s.p2m_exact, *s.uniformity] for s in many]
        chamfer, published, exact, *even = np.mean(table, axis=0).tolist()
        return cls(chamfer, published, exact, tuple(even))
