"""What a mesh's faces say: the side that each vertex faces, whether it is noisy, and its folds."""

from functools import cached_property

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry.kernels.order import distinct
from planish.geometry.mesh import Mesh
from planish.io.output import finite
from planish.points.capture.noise import LONGEST_MOVE
from planish.points.model.estimate import Held, hold

_COPLANAR = 1e-4  # radians between the normals of two faces, which noise seldom leaves
_MODELLED = 0.05  # the share of such pairs from which a mesh is taken as free of noise
_RELAXATIONS = 8


class WeldedMesh:
    """A mesh whose equal vertices are joined, as those of a triangle soup must be."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._firsts, self._places = distinct(vertices)
        faces = self._places.astype(np.int64)[faces]
        whole = finite(vertices[self._firsts])[faces].all(1)
        faces = faces[whole & (faces != np.roll(faces, 1, 1)).all(1)]
        self.mesh = Mesh(vertices[self._firsts], faces)

    @property
    def normals(self) -> Array:
        """For each vertex as it was given. Zero where it has no face."""
        return self.mesh.vertex_normals[self._places]

    @cached_property
    def is_modelled(self) -> bool:
        """Whether many adjacent faces are exactly coplanar, as in CAD and in no measurement."""
        ends = np.sort(np.stack([self.mesh.faces, np.roll(self.mesh.faces, 1, 1)], 2), axis=2)
        edges = ends.reshape(-1, 2) @ [len(self.mesh.vertices), 1]
        order = np.argsort(edges)
        shared = np.flatnonzero(np.diff(edges[order]) == 0)
        first, second = (self.mesh.normals[order[at] // 3] for at in (shared, shared + 1))
        coplanar = lengths(np.cross(first, second)) < _COPLANAR
        return bool(coplanar.sum() > _MODELLED * len(shared))

    def revise(self, points: Array, context: Array, estimates: Array) -> None:
        """Leave a modelled mesh as it is. In any other, undo the folds of the denoised one."""
        if self.is_modelled:
            return hold(estimates, ~np.isnan(estimates["noise"]), Held.CLEAN_MESH)
        own = estimates[self._firsts]
        vertices = self.mesh.vertices + own["move"]
        reach = LONGEST_MOVE * np.nan_to_num(own["noise"]) * (own["held"] == Held.NO)
        own["move"] += _unfolding(Mesh(vertices, self.mesh.faces), reach)
        estimates["move"] = own["move"][self._places]
        return None


def _unfolding(mesh: Mesh, reach: Array) -> Array:
    """Moves of at most `reach` that turn flipped faces back, by Laplacian smoothing of them alone.

    A face is flipped if it faces against the mean normal of its corners.
    """
    start, count = mesh.vertices, len(mesh.vertices)
    valence = np.maximum(np.bincount(mesh.faces.ravel(), minlength=count), 1)[:, None]
    around = unit(mesh.vertex_normals[mesh.faces].sum(1))
    moves = np.zeros_like(start)
    for _ in range(_RELAXATIONS):
        flipped = np.einsum("ij,ij->i", mesh.normals, around) < 0
        corners = np.unique(mesh.faces[flipped])
        if not len(corners):
            break
        pull = (mesh.vertex_sums(mesh.triangles.mean(1)) / valence - mesh.vertices)[corners]
        normals = mesh.vertex_normals[corners]
        moves[corners] += 0.5 * (pull - normals * np.einsum("ij,ij->i", pull, normals)[:, None])
        moves *= np.minimum(reach / (lengths(moves) + 1e-300), 1)[:, None]
        mesh = Mesh(start + moves, mesh.faces)
    return moves
