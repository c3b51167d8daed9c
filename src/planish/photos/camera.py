"""A camera. Axes are OpenCV's, and pixel centres lie at whole numbers."""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array


@dataclass(frozen=True)
class Camera:
    """A point at (x, y, 1) in the camera's frame shows at K (s x, s y, 1), s = 1 + k1 (x² + y²)."""

    width: int
    height: int
    K: Array  # [3, 3]
    world_to_camera: Array  # [4, 4]
    k1: float = 0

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
        return -self.translation @ self.rotation

    @property
    def focal(self) -> float:
        return float(self.K[0, 0] + self.K[1, 1]) / 2

    def resized(self, width: int, height: int) -> "Camera":
        """For the image scaled to that size."""
        x, y = width / self.width, height / self.height
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return replace(self, width=width, height=height, K=scaling @ self.K)

    def rays(self, pixels: Array | None = None) -> Array:
        """(x, y, 1) in the camera's frame for [..., 2] pixels, or for all as [H, W, 3]."""
        pixels = pixel_grid(self.width, self.height) if pixels is None else pixels
        plane = seen = (pixels - self.K[:2, 2]) / self.K.diagonal()[:2]
        for _ in range(8 if self.k1 else 0):
            plane = seen / np.maximum(1 + self.k1 * (plane**2).sum(-1, keepdims=True), 0.5)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], -1)

    def lift(self, depth: Array, pixels: Array | None = None) -> Array:
        """The points of the world at `depth` behind `pixels`."""
        return (self.rays(pixels) * depth[..., None] - self.translation) @ self.rotation

    def project(self, points: Array) -> tuple[Array, Array]:
        """The pixels and depths of [..., 3] points of the world."""
        local = points @ self.rotation.T + self.translation
        plane = local[..., :2] / np.maximum(local[..., 2:], 1e-9)
        if self.k1:  # far outside the frame the polynomial would fold back
            squared = (plane**2).sum(-1, keepdims=True)
            plane *= np.maximum(1 + self.k1 * squared, 2 / 3)
        return plane * self.K.diagonal()[:2] + self.K[:2, 2], local[..., 2]

    def sees(self, points: Array, depth: Array, tolerance: float) -> tuple[Array, Array]:
        """The pixels of `points`, and whether `depth` there agrees to a share of `tolerance`."""
        pixels, z = self.project(points)
        nearest = np.rint(np.clip(pixels, -1, 1e6)).astype(np.int32)
        inside = np.clip(nearest, 0, np.array(self.size, np.int32) - 1)
        x, y = inside[..., 0], inside[..., 1]
        framed = (x == nearest[..., 0]) & (y == nearest[..., 1])
        return pixels, framed & (np.abs(depth[y, x] - z) < tolerance * z)

    def outline(self, depth: float = 0.06) -> Array:
        """One line through all edges of a small pyramid that shows the camera."""
        corners = self.lift(
            np.full(4, depth), np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size
        )
        return np.vstack([corners, self.centre])[[4, 0, 1, 4, 2, 3, 4, 1, 2, 3, 0]]

    def pinhole(self) -> "Camera":
        """Without distortion and centred, with the widest view that the photo fills."""
        edge = np.linspace(0, 1, 17)[:, None]
        sides = [
            (0, 0) + edge * (0, 1),
            (1, 0) + edge * (0, 1),
            edge * (1, 0),
            (0, 1) + edge * (1, 0),
        ]
        last = np.subtract(self.size, 1)
        rays = self.rays(np.array(sides) * last)
        reach = np.abs(rays[:2, :, 0]).min(), np.abs(rays[2:, :, 1]).min()
        return replace(self, K=intrinsics(max(last / 2 / reach), *self.size), k1=0)


def pixel_grid(width: int, height: int) -> Array:
    """[H, W, 2] x and y."""
    return np.stack(np.meshgrid(np.arange(width, dtype="f4"), np.arange(height, dtype="f4")), -1)


def intrinsics(focal: float, width: int, height: int) -> Array:
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def best_turn(a: Array, b: Array) -> Array:
    """The rotation that takes the rows of `a` closest to those of `b` (Kabsch)."""
    u, _, vt = np.linalg.svd(b.T @ a)
    return u * [1, 1, np.linalg.det(u @ vt)] @ vt


def rigid(rotation: Array, translation: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


@dataclass
class Shot:
    """A photo with its camera, and z for each pixel where that is known (else 0)."""

    image: Array  # [H, W, 3] bytes
    camera: Camera
    depth: Array
