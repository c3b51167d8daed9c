"""Ambient occlusion (Zhukov, Iones and Kronin, 1998), by interleaved sampling (Keller and
Heidrich, 2001): neighbouring pixels cast different rays, and those on one surface are averaged.
"""

import numpy as np

from planish.core.arrays import Array, unit
from planish.core.jit import kernel
from planish.photos.simulation.ray_casting import RayCaster

_PERIOD, _RAYS = 4, 3  # pixels after which the directions repeat, and the rays of each pixel
_SAME_SURFACE = 0.2  # the sine of the angle by which a neighbour may leave a pixel's tangent plane

# A Fibonacci sphere, shuffled. Added to a normal, it gives cosine-weighted directions.
_INDICES = np.random.default_rng(0).permutation(_RAYS * _PERIOD**2)
_HEIGHTS = 2 * (_INDICES + 0.5) / len(_INDICES) - 1
_AROUND = np.sqrt(1 - _HEIGHTS**2) * np.exp(1j * np.pi * (3 - 5**0.5) * _INDICES)
_SPHERE = np.column_stack([_AROUND.real, _AROUND.imag, _HEIGHTS]).reshape(_RAYS, -1, 3)


def ambient_occlusion(caster: RayCaster, points: Array, normals: Array, reach: float) -> Array:
    """[H, W] the open share of the hemisphere over [H, W, 3] points with unit normals.

    A surface blocks less the farther it is, and nothing beyond `reach`.
    """
    y, x = np.indices(points.shape[:2]) % _PERIOD
    rays = unit((normals + _SPHERE[:, _PERIOD * y + x]).reshape(-1, 3))
    distances = caster.hits(np.tile(points.reshape(-1, 3), (_RAYS, 1)), rays)["tfar"]
    samples = np.minimum(distances / reach, 1).reshape(_RAYS, *x.shape).mean(0)
    return _averaged(samples, points, normals)


@kernel
def _averaged(samples: Array, points: Array, normals: Array) -> Array:
    """Under a tent that weighs every place in the period alike, and only along each surface."""
    height, width = samples.shape
    result = np.empty_like(samples)
    for y, x in np.ndindex(height, width):
        total = weights = 0.0
        for v in range(max(y + 1 - _PERIOD, 0), min(y + _PERIOD, height)):
            for u in range(max(x + 1 - _PERIOD, 0), min(x + _PERIOD, width)):
                rise = squared = 0.0
                for a in range(3):
                    step = points[v, u, a] - points[y, x, a]
                    rise, squared = rise + step * normals[y, x, a], squared + step * step
                if rise * rise <= _SAME_SURFACE**2 * squared:
                    weight = (_PERIOD - abs(v - y)) * (_PERIOD - abs(u - x))
                    total, weights = total + weight * samples[v, u], weights + weight
        result[y, x] = total / weights
    return result
