"""A calibrated, posed camera. Its axes are OpenCV's: x right, y down and z forward."""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.photos.pixels import pixel_grid, rescale_pixels
from planish.photos.projection import MAX_FIELD_ANGLE, project_ray, ray_through

DISTORTION_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
_MAX_PINHOLE_SLOPE = np.tan(np.radians(60))  # of an undistorted photo's edge, or it is mostly rim


@dataclass(frozen=True)
class Camera:
    """The model is that of `projection.py`. Depth is z in the camera's frame."""

    width: int
    height: int
    K: Array  # [3, 3]
    world_to_camera: Array  # [4, 4]
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    p1: float = 0
    p2: float = 0
    fisheye: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def rotation(self) -> Array:
        return self.world_to_camera[:3, :3]

    @property
    def translation(self) -> Array:
        return self.world_to_camera[:3, 3]

    @property
    def centre(self) -> Array:
        """[3] the camera's position in the world: -Rᵀ t."""
        return -self.translation @ self.rotation

    @property
    def focal(self) -> float:
        """The mean of fx and fy, in pixels."""
        return float(self.K[0, 0] + self.K[1, 1]) / 2

    @property
    def distortion(self) -> dict[str, float]:
        """The radial and tangential terms, by name."""
        return {term: float(getattr(self, term)) for term in DISTORTION_TERMS}

    @property
    def is_pinhole(self) -> bool:
        return not (self.fisheye or any(self.distortion.values()))

    @property
    def lens(self) -> Array:
        """[11] fx, fy, cx, cy, the distortion terms, and 1 for a fisheye."""
        matrix = (*self.K.diagonal()[:2], *self.K[:2, 2])
        return np.array([*matrix, *self.distortion.values(), self.fisheye], float)

    @classmethod
    def of_lens(cls, size: tuple[int, int], lens: Array, world_to_camera: Array) -> Camera:
        fx, fy, cx, cy, k1, k2, k3, k4, p1, p2, fisheye = map(float, lens)
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return cls(*size, matrix, world_to_camera, k1, k2, k3, k4, p1, p2, bool(fisheye))

    def resized(self, width: int, height: int) -> Camera:
        """The camera of the image scaled to that size."""
        scale = np.divide((width, height), self.size)
        scaling = np.diag([*scale, 1])
        scaling[:2, 2] = rescale_pixels(0, scale)
        return replace(self, width=width, height=height, K=scaling @ self.K)

    def rays(self, pixels: Array | None = None) -> Array:
        """The rays (u, v, 1) in the camera's frame through [..., 2] pixels, or all as [H, W, 3]."""
        pixels = pixel_grid(self.width, self.height) if pixels is None else pixels
        u, v = ray_through(self.lens, pixels[..., 0], pixels[..., 1])
        return np.stack([u, v, np.ones_like(u)], -1)

    def in_field(self) -> Array:
        """[H, W] whether each pixel has a ray. Those at the rim of a fisheye may have none."""
        slopes = np.linalg.norm(self.rays()[..., :2], axis=-1)
        return slopes < 0.999 * np.tan(MAX_FIELD_ANGLE)

    def lift(self, depth: Array, pixels: Array | None = None) -> Array:
        """Back-project [..., 2] pixels, or all, at their [...] depth to [..., 3] world points."""
        return (self.rays(pixels) * depth[..., None] - self.translation) @ self.rotation

    def project(self, points: Array) -> tuple[Array, Array]:
        """The [..., 2] pixels and the [...] depths of [..., 3] world points."""
        local = points @ self.rotation.T + self.translation
        ahead = np.maximum(local[..., 2], 1e-9)
        x, y = project_ray(self.lens, local[..., 0] / ahead, local[..., 1] / ahead)
        return np.stack([x, y], -1), local[..., 2]

    def visible(self, points: Array, depth: Array, tolerance: float) -> tuple[Array, Array]:
        """A depth test of [..., 3] world points against this camera's [H, W] depth map.

        Gives their pixels, and whether each is in the frame with a relative depth error below
        `tolerance`.
        """
        pixels, z = self.project(points)
        nearest = np.rint(np.clip(pixels, -1, 1e6)).astype(np.int32)
        inside = np.clip(nearest, 0, np.array(self.size, np.int32) - 1)
        x, y = inside[..., 0], inside[..., 1]
        framed = (x == nearest[..., 0]) & (y == nearest[..., 1])
        return pixels, framed & (np.abs(depth[y, x] - z) < tolerance * z)

    def frustum(self, depth: float = 0.06) -> Array:
        """[11, 3] world points: one polyline along all edges of the viewing pyramid, to `depth`."""
        pixels = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size
        (a, b, c, d), apex = self.lift(np.full(4, depth), pixels), self.centre
        return np.array([apex, a, b, apex, c, d, apex, b, c, d, a])

    def pinhole(self) -> Camera:
        """The undistorted, centred camera with the widest field of view that the photo fills.

        A fisheye's is cut to 120 degrees along the longer side.
        """
        along = np.linspace(0, 1, 17)[:, None]
        left, top = along * (0, 1), along * (1, 0)
        right, bottom = np.add(left, (1, 0)), np.add(top, (0, 1))
        last_pixel = np.subtract(self.size, 1)
        rays = self.rays(np.array([left, right, top, bottom]) * last_pixel)
        half_extent = np.abs(rays[:2, :, 0]).min(), np.abs(rays[2:, :, 1]).min()
        focal = max(last_pixel / 2 / half_extent)
        if self.fisheye:
            focal = max(focal, max(last_pixel) / 2 / _MAX_PINHOLE_SLOPE)
        return Camera(*self.size, intrinsics(focal, *self.size), self.world_to_camera)


def intrinsics(focal: float, width: int, height: int) -> Array:
    """[3, 3] K, with square pixels and the principal point at the image's centre."""
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def kabsch(a: Array, b: Array) -> Array:
    """The [3, 3] rotation that takes [n, 3] vectors `a` closest to `b` (Kabsch, 1976)."""
    u, _, vt = np.linalg.svd(b.T @ a)
    return u * [1, 1, np.linalg.det(u @ vt)] @ vt


def rigid(rotation: Array, translation: Array) -> Array:
    """The [4, 4] matrix of x -> R x + t."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


@dataclass
class RgbdImage:
    """A photo with its camera, and z for each pixel where that is known (else 0)."""

    image: Array  # [H, W, 3] bytes
    camera: Camera
    depth: Array  # [H, W]
