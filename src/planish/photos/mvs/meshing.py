"""A coloured mesh from depth maps, by TSDF fusion and marching cubes.

See Curless and Levoy, "A Volumetric Method for Building Complex Models from Range Images" (1996),
and Lorensen and Cline (1987).
"""

from collections.abc import Sequence

import numpy as np
from skimage.measure import marching_cubes

from planish.core.arrays import Array
from planish.core.jit import kernel
from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS
from planish.photos.camera import RgbdImage
from planish.photos.projection import to_camera_frame, to_pixel

_MAX_VOXELS = 16e6
_TRUNCATION = 4  # voxels to each side of a surface


def tsdf_mesh(rgbds: Sequence[RgbdImage], points: Array) -> Cloud:
    """Within the box that holds 99 % of [n, 3] `points` on each axis.

    A voxel is no smaller than a pixel's footprint at the median depth.
    """
    empty = Cloud(np.empty((0, 3)), faces=np.empty((0, 3), int))
    if not len(points):
        return empty
    low, high = np.quantile(points, (0.005, 0.995), axis=0)
    footprint = np.median(
        [
            np.median(rgbd.depth[rgbd.depth > 0]) / rgbd.camera.focal
            for rgbd in rgbds
            if rgbd.depth.any()
        ]
    )
    voxel = max(np.prod(high - low) ** (1 / 3) / _MAX_VOXELS ** (1 / 3), footprint)
    shape = np.ceil((high - low) / voxel).astype(int) + 2 * _TRUNCATION
    low = low - _TRUNCATION * voxel
    sums, counts = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.uint16)
    for rgbd in rgbds:
        camera = rgbd.camera
        to_camera = np.c_[voxel * camera.rotation, camera.rotation @ low + camera.translation]
        _integrate(
            rgbd.depth,
            rgbd.image,
            to_camera[None],
            camera.parameters,
            _TRUNCATION * voxel,
            sums,
            counts,
        )
    seen = counts > 0
    tsdf = np.where(seen, sums[..., 0] / np.maximum(counts, 1), 1)
    if tsdf.min() >= 0:
        return empty
    vertices, faces, _, _ = marching_cubes(tsdf, 0, allow_degenerate=False)
    # A vertex lies between two voxels. If either was never seen, it is the edge of the unknown.
    on_surface = seen[*np.floor(vertices).astype(int).T] & seen[*np.ceil(vertices).astype(int).T]
    used, faces = np.unique(faces[on_surface[faces].all(1)], return_inverse=True)
    nearest_voxel = tuple(np.rint(vertices[used]).astype(int).T)
    colours = (sums[nearest_voxel][:, 1:] / counts[nearest_voxel][:, None]).astype(np.uint8)
    fields = dict(zip(COLOURS, colours.T, strict=True))
    return Cloud(low + voxel * vertices[used], fields, faces=faces.reshape(-1, 3).astype(np.int32))


@kernel
def _integrate(
    depth: Array,
    image: Array,
    to_camera: Array,
    parameters: Array,
    truncation: float,
    sums: Array,
    counts: Array,
) -> None:
    """Add one view to [X, Y, Z, 4] `sums` of the signed distance and RGB, and to their `counts`.

    [1, 3, 4] `to_camera` takes a voxel's indices to the camera's frame. Distances are along z,
    positive in front of the surface, and in units of `truncation`.
    """
    for i, j, k in np.ndindex(counts.shape):
        right, down, z = to_camera_frame(to_camera, 0, i, j, k)
        x, y = to_pixel(parameters, right / z, down / z)
        x, y = x + 0.5, y + 0.5  # so that truncation finds the nearest pixel
        if z > 0 and 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0]:
            surface = depth[int(y), int(x)]
            if surface > 0 and -truncation < surface - z < 2 * truncation:
                counts[i, j, k] += 1
                sums[i, j, k, 0] += min((surface - z) / truncation, 1)
                for c in range(3):
                    sums[i, j, k, 1 + c] += image[int(y), int(x), c]
