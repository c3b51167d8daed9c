"""What the network sees of each point's ray, set against the plane that is fitted around it."""

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES
from planish.points.kernels import blocks, fits
from planish.points.kernels.formulas import (
    Value,
    Values,
    apply,
    dot,
    minimum,
    scaled,
    tanh,
    tent,
)

KINDS = 5  # of sensor, numbered from 1
SCALARS = KINDS + 3  # the kind as one-hot, the incidence, and two signed distances along the ray
VECTORS = 4  # the ray, its part across the plane, and the ray scaled by those two distances
KNOWN = 5  # the columns of `describe`'s rays
OPPOSED = -0.3  # the cosine between the vertex normals of a wall's two sides is below this

_DROPPED = -2  # among the neighbours, where -1 is a tie
_GRAZING = 0.1  # added to the squared cosine of incidence, which bounds a step along the ray
_GAIN = 6  # of the distances, ahead of tanh


@inline
def _is(kind: Value, number: int) -> Value:
    return tent(kind, number, 1)


@inline
def point_inputs(
    ray: Values, kind: Value, confined: Value, plane: Values, fitted: Values
) -> Values:
    """The scalars, the vectors, and the columns of the matrix that turns a move into a step.

    With P = n n' + eps I, a step m across the plane equals the step r (r' P m) / (r' P r) along the
    ray r. The matrix is that oblique projection where `confined` is 1, and where it is 0, identity.
    `fitted` are the offsets to the wide and near centroids, and to where the point was measured.
    """
    across = apply(plane, ray)
    incidence = dot(across, ray)
    x, y, z = scaled(ray, _GRAZING)
    covector = scaled((across[0] + x, across[1] + y, across[2] + z), 1 / (incidence + _GRAZING))
    to_plane, to_near_plane = dot(covector, fitted[0]), dot(covector, fitted[1])
    kinds = _is(kind, 1), _is(kind, 2), _is(kind, 3), _is(kind, 4), _is(kind, 5)
    distances = 2 * incidence - 1, tanh(_GAIN * to_plane), tanh(_GAIN * dot(covector, fitted[2]))
    vectors = ray, across, scaled(ray, to_plane), scaled(ray, to_near_plane)
    x, y, z = scaled(covector, confined)
    a, b, c, free = scaled(ray, x), scaled(ray, y), scaled(ray, z), 1 - confined
    projection = (a[0] + free, a[1], a[2]), (b[0], b[1] + free, b[2]), (c[0], c[1], c[2] + free)
    return kinds + scaled(distances, minimum(kind, 1)), vectors, projection


@kernel
def describe(
    rays: Array,
    planes: Array,
    fitted: Array,
    scalars: Array,
    vectors: Array,
    projections: Array,
    block: Array,
) -> None:
    """Fill `scalars` to `projections`. `planes` and `fitted` are those of `fits.describe`.

    `rays` [m, KNOWN] are each point's direction, its kind of sensor, and whether it is confined.
    """
    for first in range(0, len(rays), LANES):
        blocks.read_rows(planes, first, block)
        plane = blocks.six(block, 0)
        blocks.read_rows(fitted, first, block)
        offsets = (
            blocks.triple(block, fits.CENTROID, fits.VECTORS),
            blocks.triple(block, fits.NEAR_CENTROID, fits.VECTORS),
            blocks.triple(block, fits.BACK, fits.VECTORS),
        )
        blocks.read_rows(rays, first, block)
        kind, confined = blocks.column(block, 3), blocks.column(block, 4)
        found = point_inputs(blocks.triple(block, 0, 1), kind, confined, plane, offsets)
        blocks.write_scalars(found[0], block, scalars, first)
        blocks.write_vectors(found[1], block, vectors, first)
        blocks.write_vectors(found[2], block, projections, first)


@kernel
def drop_opposed(neighbours: Array, normals: Array, rows: Array) -> None:
    """Unlist the neighbours of those `rows` that face the other way."""
    for row in range(len(neighbours)):
        for place, other in enumerate(neighbours[row]):
            cosine = 0.0
            for axis in range(3):
                cosine += normals[rows[row], axis] * normals[other, axis]
            if other >= 0 and cosine < OPPOSED:
                neighbours[row, place] = _DROPPED
