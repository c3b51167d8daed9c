"""Reading what is scored, and what it is scored against."""

from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.geometry.cloud import triangles
from planish.geometry.mesh import Mesh
from planish.io.output import finite
from planish.io.reading import read


def read_shape(path: Path) -> Array | Mesh:
    """A mesh if the file has faces, or else its points."""
    cloud = read(path)
    points = cloud.xyz[finite(cloud.xyz)]
    if not len(points) or not np.ptp(points, axis=0).any():
        raise InputError(f"{path} has too few points to measure")
    if cloud.faces is None:
        return points
    mesh = Mesh(cloud.xyz, triangles(cloud.faces))
    if len(points) < len(cloud) or not mesh.areas.sum() > 0:
        raise InputError(f"{path} has missing vertices, or faces without area")
    return mesh


def read_points(path: Path) -> Array:
    shape = read_shape(path)
    return shape.vertices if isinstance(shape, Mesh) else shape
