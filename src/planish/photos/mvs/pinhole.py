"""Views without lens distortion. In them, a plane is linear in inverse depth for any lens."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.camera import Camera
from planish.photos.features.view_features import CELL, ViewFeatures
from planish.photos.pixels import pixel_grid

_MAX_TANGENT = 2.0  # of a ray's angle from the axis, in x and in y: a field of view of 127 degrees
_SAME = 0.02  # pixels by which two cameras may differ and need no resampling
_PROBES = 9  # rays along each side, which stand for a camera's all


@dataclass
class PinholeView:
    """A view's image and features, each spanning the frame of `camera`."""

    camera: Camera
    image: Array  # [H, W, 3] bytes
    fine: Array  # [H / 4, W / 4, channels] unit descriptors
    semantic: Array  # [rows, columns, channels] the encoder's last level
    points: Array  # [n, 3] the sparse points that it observes

    @classmethod
    def of(cls, view: ViewFeatures, camera: Camera, points: Array) -> PinholeView:
        pinhole, (rows, columns) = covering_pinhole(camera), view.fine.shape[:2]
        whole_cells = replace(camera, width=CELL * columns, height=CELL * rows)
        fine = resampled(view.fine, whole_cells, pinhole)
        if fine is not view.fine:
            fine /= np.linalg.norm(fine, axis=2, keepdims=True) + 1e-9
        semantic = resampled(view.semantic.permute(1, 2, 0).float().numpy(), camera, pinhole)
        image = resampled(view.image, camera, pinhole, cv2.INTER_CUBIC)
        return cls(pinhole, image, fine, semantic.astype(np.float16), points)

    @property
    def inverse_depth_range(self) -> tuple[float, float]:
        """From far to near: that of 99 % of the sparse points, with a margin."""
        far, near = np.quantile(1 / self.camera.project(self.points)[1], (0.005, 0.995))
        margin = 0.3 * (near - far) + 0.03 * near
        return max(far - margin, 0.2 * far), near + margin


def covering_pinhole(camera: Camera) -> Camera:
    """The pinhole of the same size and pose whose frame just holds the whole photo."""
    rays = np.nan_to_num(camera.rays(_probes(camera))[..., :2]).clip(-_MAX_TANGENT, _MAX_TANGENT)
    low, high = rays.min((0, 1)), rays.max((0, 1))
    (fx, fy), (left, top) = np.subtract(camera.size, 1) / (high - low), low
    matrix = np.array([[fx, 0, -left * fx], [0, fy, -top * fy], [0, 0, 1]])
    return replace(camera.pinhole(), K=matrix)


def resampled(
    values: Array,
    source: Camera,
    target: Camera,
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_REPLICATE,
) -> Array:
    """[H, W, ...] `values` over the frame of `source`, over that of `target`, at the same size.

    The two cameras have one pose. If they also have one lens, this is `values` itself.
    """
    size = values.shape[1], values.shape[0]
    source, target = source.resized(*size), target.resized(*size)

    def in_source(pixels: Array) -> Array:
        return source.project(target.lift(np.ones(pixels.shape[:2]), pixels))[0]

    probes = _probes(target)
    if np.abs(in_source(probes) - probes).max() < _SAME:
        return values
    x, y = np.nan_to_num(in_source(pixel_grid(*size)), nan=-1).astype("f4").transpose(2, 0, 1)
    channels = values.reshape(*x.shape, -1)
    groups = [  # OpenCV takes four channels at a time
        cv2.remap(channels[..., start : start + 4], x, y, interpolation, borderMode=border)
        for start in range(0, channels.shape[2], 4)
    ]
    return np.dstack(groups).reshape(values.shape)


def _probes(camera: Camera) -> Array:
    """[n, n, 2] pixels on a grid from corner to corner."""
    return pixel_grid(_PROBES, _PROBES) * np.subtract(camera.size, 1) / (_PROBES - 1)
