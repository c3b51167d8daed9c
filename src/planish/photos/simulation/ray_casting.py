"""Ray casting without Embree: every ray against every triangle (Möller and Trumbore, 1997)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.geometry.mesh import Mesh


class RayCaster(Protocol):
    mesh: Mesh

    def hits(self, origin: Array, rays: Array) -> dict[str, Array]:
        """The first hit of [n, 3] rays: `primID`, its face or -1; barycentric `u`, `v`; `tfar`."""


@dataclass
class BruteForceCaster:
    """For meshes of some dozens of faces."""

    mesh: Mesh

    def hits(self, origin: Array, rays: Array) -> dict[str, Array]:
        a, b, c = self.mesh.triangles.transpose(1, 0, 2)
        ab, ac, to_origin = b - a, c - a, origin - a
        # With one origin, each determinant of Cramer's rule is a dot product with the ray.
        vectors = np.stack([np.cross(ac, ab), np.cross(ac, to_origin), np.cross(to_origin, ab)], 1)
        distances = (ac * vectors[:, 2]).sum(1)
        faces, (u, v, t) = np.full(len(rays), -1), np.full((3, len(rays)), np.inf, np.float32)
        _first_hits(vectors, distances, rays.astype(float), faces, u, v, t)
        return {"primID": faces, "u": u, "v": v, "tfar": t}


@inline
def _dot(vectors: Array, face: int, row: int, ray: tuple[float, float, float]) -> float:
    return (
        vectors[face, row, 0] * ray[0]
        + vectors[face, row, 1] * ray[1]
        + vectors[face, row, 2] * ray[2]
    )


@kernel
def _first_hits(
    vectors: Array, distances: Array, rays: Array, faces: Array, us: Array, vs: Array, ts: Array
) -> None:
    """[faces, 3, 3] `vectors` give the determinant d, u d and v d, and `distances` are t d."""
    for n in range(len(rays)):
        ray = rays[n, 0], rays[n, 1], rays[n, 2]
        for face in range(len(vectors)):
            inverse = 1 / _dot(vectors, face, 0, ray)
            u, v = _dot(vectors, face, 1, ray) * inverse, _dot(vectors, face, 2, ray) * inverse
            t = distances[face] * inverse
            if u >= 0 and v >= 0 and u + v <= 1 and 0 < t < ts[n]:
                faces[n], us[n], vs[n], ts[n] = face, u, v, t
