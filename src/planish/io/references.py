"""Reading the clouds and meshes that evaluation compares."""

from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.geometry.mesh import Mesh
from planish.io.output import finite
from planish.io.reading import read


def read_shape(path: Path) -> Array | Mesh:
    """A mesh if the file has faces, or else its finite points [n, 3]."""
    cloud = read(path)
    points = cloud.xyz[finite(cloud.xyz)]
    if not len(points) or not np.ptp(points, axis=0).any():
        raise InputError(f"{path} has too few points to measure")
    if cloud.faces is None:
        return points
    if len(points) < len(cloud):
        raise InputError(f"{path} has missing vertices")
    try:
        return Mesh.from_cloud(cloud)
    except InputError as error:
        raise InputError(f"cannot measure {path}: {error}") from error


def read_points(path: Path) -> Array:
    """A file's finite points [n, 3], which for a mesh are its vertices."""
    shape = read_shape(path)
    return shape.vertices if isinstance(shape, Mesh) else shape
