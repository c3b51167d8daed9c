"""Pinhole projection with one radial distortion term, as in COLMAP's SIMPLE_RADIAL camera.

(u, v) = (X / Z, Y / Z) are the normalised coordinates of a point in the camera's frame. It shows at
the pixel (fx s u + cx, fy s v + cy), where s = 1 + k1 (u² + v²). These functions take numbers in
Numba's kernels, and numbers or arrays outside them.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from planish.core.arrays import Array

FX, FY, CX, CY, K1 = range(5)  # the places in a camera's vector of parameters

_LEAST_FACTOR = 2 / 3  # s at the radius where barrel distortion would fold back into the frame
_UNDISTORT_ITERATIONS = 8


@register_jitable(forceinline=True, error_model="numpy")
def radial_factor(k1: float, u: Any, v: Any) -> Any:
    """s, at undistorted normalised coordinates."""
    return np.maximum(1 + k1 * (u * u + v * v), _LEAST_FACTOR)


@register_jitable(forceinline=True, error_model="numpy")
def to_pixel(parameters: Any, u: Any, v: Any) -> tuple[Any, Any]:
    """The pixel (x, y) at which the ray (u, v, 1) shows."""
    s = radial_factor(parameters[K1], u, v)
    return parameters[FX] * (s * u) + parameters[CX], parameters[FY] * (s * v) + parameters[CY]


@register_jitable(forceinline=True, error_model="numpy")
def from_pixel(parameters: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """The inverse of `to_pixel`. Distortion is removed by fixed-point iteration."""
    distorted_u = (x - parameters[CX]) / parameters[FX]
    distorted_v = (y - parameters[CY]) / parameters[FY]
    u, v = distorted_u, distorted_v
    for _ in range(_UNDISTORT_ITERATIONS if parameters[K1] else 0):
        s = radial_factor(parameters[K1], u, v)
        u, v = distorted_u / s, distorted_v / s
    return u, v


@register_jitable(forceinline=True)
def to_camera_frame(
    poses: Array, view: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """R (x, y, z) + t, where [R | t] is the top of `poses[view]`, a world-to-camera matrix."""
    return (
        poses[view, 0, 0] * x + poses[view, 0, 1] * y + poses[view, 0, 2] * z + poses[view, 0, 3],
        poses[view, 1, 0] * x + poses[view, 1, 1] * y + poses[view, 1, 2] * z + poses[view, 1, 3],
        poses[view, 2, 0] * x + poses[view, 2, 1] * y + poses[view, 2, 2] * z + poses[view, 2, 3],
    )


@register_jitable(forceinline=True)
def parameters_of(table: Array, view: int) -> tuple[float, float, float, float, float]:
    """A row of [views, 5] camera parameters. In a kernel, a tuple costs less than a slice."""
    return table[view, FX], table[view, FY], table[view, CX], table[view, CY], table[view, K1]
