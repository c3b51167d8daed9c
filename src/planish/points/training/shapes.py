"""The clean shapes that training draws from."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.geometry import neighbours
from planish.geometry.cloud import Cloud
from planish.geometry.kernels.order import distinct
from planish.geometry.mesh import Mesh, unit_sphere
from planish.io.output import finite
from planish.io.reading import point_files, read, read_archive
from planish.simulation.scanner import Scene

EVEN_COUNTS = (8_000, 24_000)
_FEWEST = 256


@dataclass
class Surface:
    """Clean points and their normals."""

    points: Array
    normals: Array

    @cached_property
    def spacing(self) -> float:
        """As if the points were even, which for a random sampling is twice the nearest distance."""
        return float(np.median(neighbours.nearest(self.points, 5)[1])) / 1.65

    def around(self, centre: Array, count: int) -> Surface:
        """The `count` points nearest to `centre`."""
        offsets = self.points - centre
        squared = np.einsum("ij,ij->i", offsets, offsets)
        rows = np.argpartition(squared, min(count, len(squared)) - 1)[:count]
        return Surface(self.points[rows], self.normals[rows])


@dataclass
class Shape:
    """A mesh or a clean cloud, moved into the unit sphere. What derives from it is made once."""

    name: str
    mesh: Mesh | None = None
    cloud: Array | None = None
    _even: dict[int, Surface] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, points: Array, faces: Array | None = None) -> Shape:
        centre, radius = unit_sphere(points)
        points = (points.astype(np.float64) - centre) / radius
        return cls(name, cloud=points) if faces is None else cls(name, Mesh(points, faces))

    def __reduce__(self) -> tuple[type[Shape], tuple[object, ...]]:
        """For another process. A scene cannot be pickled."""
        return Shape, (self.name, self.mesh, self.cloud)

    @property
    def held_out(self) -> bool:
        """One name in eight is for validation, whatever else is trained on."""
        return zlib.crc32(self.name.encode()) % 8 == 0

    @cached_property
    def scene(self) -> Scene:
        assert self.mesh is not None
        return Scene(self.mesh)

    def even(self, count: int) -> Surface:
        """The cloud as it is, or about `count` evenly spaced points of the mesh."""
        key = count if self.mesh else 0
        if key not in self._even:
            if self.mesh:
                points, faces = self.mesh.sample_poisson_disk(count, np.random.default_rng(count))
                self._even[key] = Surface(points, self.mesh.normals[faces])
            else:
                assert self.cloud is not None
                self._even[key] = Surface(self.cloud, neighbours.normals(self.cloud))
        return self._even[key]


def load_shapes(paths: Sequence[Path]) -> list[Shape]:
    """From mesh and point files, NumPy archives of clouds, and folders of those."""
    shapes = []
    for path in point_files(paths, also=(".npz",)):
        if path.suffix.lower() == ".npz":
            found = [(name, Cloud(points)) for name, points in read_archive(path).items()]
        else:
            found = [(path.stem, read(path))]
        shapes += [_shape(name, cloud, path) for name, cloud in found]
    return shapes


def _shape(name: str, cloud: Cloud, path: Path) -> Shape:
    if cloud.faces is not None:
        try:
            mesh = Mesh.from_cloud(cloud)
        except InputError as error:
            raise InputError(f"cannot train on {path}: {error}") from error
        return Shape.of(name, mesh.vertices, mesh.faces)
    points = cloud.xyz[finite(cloud.xyz)]
    points = points[distinct(points)[0]]
    if len(points) < _FEWEST:
        raise InputError(f"cannot train on {path}: a cloud needs {_FEWEST} distinct points")
    return Shape.of(name, points)
