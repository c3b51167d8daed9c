"""Range scanners: rays cast against a mesh."""

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import require
from planish.geometry.mesh import Mesh


class Scene:
    """A mesh that rays can hit."""

    def __init__(self, mesh: Mesh) -> None:
        scenes = require("embreex.rtcore_scene", "train", "Casting rays")
        meshes = require("embreex.mesh_construction", "train", "Casting rays")
        self.mesh = mesh
        self._scene = scenes.EmbreeScene()
        meshes.TriangleMesh(self._scene, mesh.vertices.astype("f4"), mesh.faces.astype("i4"))
        self.cast(np.zeros(3), np.eye(3))  # builds the scene, which threads must not race to do

    def hits(self, origin: Array, rays: Array) -> dict[str, Array]:
        """Embree's record of each ray: `primID` (-1 for a miss), `u`, `v` and `tfar`.

        The [n, 3] rays have one `origin`, or one each.
        """
        origins = np.broadcast_to(origin, rays.shape).astype("f4", order="C")
        return dict(self._scene.run(origins, rays.astype("f4"), output=1))

    def cast(self, origin: Array, rays: Array) -> tuple[Array, Array, Array]:
        """The points that unit `rays` hit, their normals, and the rays that made them."""
        origins = np.tile(origin.astype("f4"), (len(rays), 1))
        faces = self._scene.run(origins, rays.astype("f4"))
        rays, faces = rays[faces >= 0], faces[faces >= 0]
        normals = self.mesh.normals[faces]
        # The range again in float64, so that a noise-free point lies exactly on its face.
        facing = np.einsum("ij,ij->i", normals, rays)
        depth = np.einsum("ij,ij->i", normals, self.mesh.triangles[faces, 0] - origin)
        seen = np.abs(facing) > 0.03  # no return at a grazing angle
        rays = rays[seen]
        return origin + rays * (depth[seen] / facing[seen])[:, None], normals[seen], rays


def directions(azimuth: Array, elevation: Array) -> Array:
    """Unit rays, as rows."""
    flat = np.cos(elevation)
    rays = np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], -1)
    return rays.reshape(-1, 3)
