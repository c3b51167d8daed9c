"""What the network sees of each point's ray, set against the plane that is fitted around it."""

import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.points.kernels.fits import BACK, CENTROID, NEAR_CENTROID

KINDS = 5  # of sensor, numbered from 1
SCALARS = KINDS + 3  # the kind as one-hot, the incidence, and two signed distances along the ray
VECTORS = 4  # the ray, its part across the plane, and the ray scaled by those two distances

_GRAZING = 0.1  # added to the squared cosine of incidence, which bounds a step along the ray
_GAIN = 6  # of the distances, ahead of tanh
_OPPOSED = -0.3  # the cosine between the vertex normals of a wall's two sides is below this


@inline
def _along(covector: Array, vectors: Array, row: int, column: int) -> float:
    distance = 0.0
    for axis in range(3):
        distance += covector[axis] * vectors[row, axis, column]
    return distance


@kernel
def describe(
    kinds: Array,
    rays: Array,
    confined: Array,
    planes: Array,
    fitted: Array,
    scalars: Array,
    vectors: Array,
    projections: Array,
) -> None:
    """Fill the last three arrays. `planes` and `fitted` are those of `fits.describe`.

    With P = n n' + eps I, a step m across the plane equals the step r (r' P m) / (r' P r) along the
    ray r. `projections` [n, 3, 3] is that oblique projection where `confined`, and else identity.
    """
    covector = np.empty(3)
    for row in range(len(kinds)):
        scalars[row], vectors[row], projections[row] = 0, 0, 0
        incidence = 0.0
        for axis in range(3):
            across = 0.0
            for other in range(3):
                across += planes[row, axis, other] * rays[row, other]
            incidence += across * rays[row, axis]
            vectors[row, axis, 0], vectors[row, axis, 1] = rays[row, axis], across
            covector[axis] = across + _GRAZING * rays[row, axis]
        covector /= incidence + _GRAZING
        to_plane = _along(covector, fitted, row, CENTROID)
        to_near_plane = _along(covector, fitted, row, NEAR_CENTROID)
        to_measured = _along(covector, fitted, row, BACK)
        if 0 < kinds[row] <= KINDS:
            scalars[row, kinds[row] - 1] = 1
            scalars[row, KINDS] = 2 * incidence - 1
            scalars[row, KINDS + 1] = np.tanh(_GAIN * to_plane)
            scalars[row, KINDS + 2] = np.tanh(_GAIN * to_measured)
        for axis in range(3):
            vectors[row, axis, 2] = rays[row, axis] * to_plane
            vectors[row, axis, 3] = rays[row, axis] * to_near_plane
            if confined[row]:
                for other in range(3):
                    projections[row, axis, other] = rays[row, axis] * covector[other]
            else:
                projections[row, axis, axis] = 1


@kernel
def drop_opposed(neighbours: Array, normals: Array, first: int) -> None:
    """Unlist the neighbours that face the other way, for the rows from `first` on."""
    for row in range(len(neighbours)):
        for place, other in enumerate(neighbours[row]):
            cosine = 0.0
            for axis in range(3):
                cosine += normals[first + row, axis] * normals[other, axis]
            if cosine < _OPPOSED:
                neighbours[row, place] = -1
