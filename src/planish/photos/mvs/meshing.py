"""A coloured mesh from the views' depth maps, through a truncated signed distance field."""

from collections.abc import Sequence

import numpy as np
from skimage.measure import marching_cubes

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS
from planish.photos.camera import Shot

_VOXELS = 16e6  # at most
_BAND = 4  # voxels to each side of a surface


def mesh_of(shots: Sequence[Shot], points: Array) -> Cloud:
    """Within the box that holds 99 % of `points` on each axis."""
    none = Cloud(np.empty((0, 3)), faces=np.empty((0, 3), int))
    if not len(points):
        return none
    low, high = np.quantile(points, (0.005, 0.995), axis=0)
    pixel = np.median(
        [np.median(s.depth[s.depth > 0]) / s.camera.focal for s in shots if s.depth.any()]
    )
    step = max(np.prod(high - low) ** (1 / 3) / _VOXELS ** (1 / 3), pixel)
    low, shape = low - _BAND * step, np.ceil((high - low) / step).astype(int) + 2 * _BAND
    sums, counts = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.uint16)
    for shot in shots:
        camera = shot.camera
        to_camera = np.c_[step * camera.rotation, camera.rotation @ low + camera.translation]
        _integrate(
            shot.depth, shot.image, to_camera, camera.K, camera.k1, _BAND * step, sums, counts
        )
    seen = counts > 0
    field = np.where(seen, sums[..., 0] / np.maximum(counts, 1), 1)
    if field.min() >= 0:
        return none
    vertices, faces, _, _ = marching_cubes(field, 0, allow_degenerate=False)
    # A vertex lies between two voxels. If either was never seen, it is the edge of the unknown.
    real = seen[*np.floor(vertices).astype(int).T] & seen[*np.ceil(vertices).astype(int).T]
    used, faces = np.unique(faces[real[faces].all(1)], return_inverse=True)
    at = tuple(np.rint(vertices[used]).astype(int).T)
    colours = (sums[at][:, 1:] / counts[at][:, None]).astype(np.uint8)
    fields = dict(zip(COLOURS, colours.T, strict=True))
    return Cloud(low + step * vertices[used], fields, faces=faces.reshape(-1, 3).astype(np.int32))


@kernel
def _integrate(
    depth: Array,
    image: Array,
    m: Array,
    matrix: Array,
    k1: float,
    band: float,
    sums: Array,
    counts: Array,
) -> None:
    for i, j, k in np.ndindex(counts.shape):
        z = m[2, 0] * i + m[2, 1] * j + m[2, 2] * k + m[2, 3]
        u = (m[0, 0] * i + m[0, 1] * j + m[0, 2] * k + m[0, 3]) / z
        v = (m[1, 0] * i + m[1, 1] * j + m[1, 2] * k + m[1, 3]) / z
        stretch = max(1 + k1 * (u * u + v * v), 2 / 3)
        x = matrix[0, 0] * stretch * u + matrix[0, 2] + 0.5
        y = matrix[1, 1] * stretch * v + matrix[1, 2] + 0.5
        if z > 0 and 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0]:
            surface = depth[int(y), int(x)]
            if surface > 0 and -band < surface - z < 2 * band:
                counts[i, j, k] += 1
                sums[i, j, k, 0] += min((surface - z) / band, 1)
                for c in range(3):
                    sums[i, j, k, 1 + c] += image[int(y), int(x), c]
