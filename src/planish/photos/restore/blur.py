"""What blurred a photo: a motion density function over the camera's rotations, and a Gaussian.

See Gupta et al., "Single Image Deblurring Using Motion Density Functions" (2010). A pose is given
by what it does to the image, in pixels: a shift in x and in y, as a mean over the frame, and how
far its roll moves the frame's corners. Places are measured from the centre, in half diagonals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.fft import rfft2

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.photos.bilinear import bilinear
from planish.photos.restore.psf import Psf

_SPLAT_VARIANCE = 1 / 12  # in pixels², the mean over both axes that splatting a line adds


@dataclass(frozen=True, eq=False)
class Blur:
    """The default is no blur."""

    size: tuple[int, int]  # the frame's width and height
    poses: Array = field(default_factory=lambda: np.zeros((1, 3)))  # [n, 3]
    weights: Array = field(default_factory=lambda: np.ones(1))  # [n] shares of the exposure
    softness: float = 0  # the Gaussian's standard deviation
    perspective: float = 0  # (half diagonal / focal length)², by which shifts grow outwards
    gamma: float = 1  # the power of the pixel values in which light adds up
    origin: Array = field(default_factory=lambda: np.zeros(3))  # the pose of the sharp image

    @classmethod
    def of_streak(cls, psf: Psf, size: tuple[int, int]) -> Blur:
        count = int(3 * psf.length) + 1
        poses = ((np.arange(count) + 0.5) / count - 0.5)[:, None] * (psf.x, psf.y, 0)
        softness = max(psf.softness**2 - _SPLAT_VARIANCE, 0) ** 0.5
        return cls(size, poses, np.full(count, 1 / count), softness)

    def packed(self) -> Array:
        """All but its size, as one vector."""
        scalars = self.softness, self.perspective, self.gamma
        return np.concatenate([scalars, self.origin, self.weights, self.poses.ravel()])

    @classmethod
    def unpacked(cls, vector: Array, size: tuple[int, int]) -> Blur:
        scalars, origin, weights, poses = np.split(vector, [3, 6, 6 + (len(vector) - 6) // 4])
        softness, perspective, gamma = scalars.tolist()
        return cls(size, poses.reshape(-1, 3), weights, softness, perspective, gamma, origin)

    def centred(self) -> Blur:
        """With the sharp image at the mean pose."""
        return replace(self, origin=self.weights @ self.poses)

    def resized(self, size: tuple[int, int]) -> Blur:
        """In the photo scaled to `size`. To enlarge, each pose is split in four."""
        factor = max(size) / max(self.size)
        poses, weights = factor * self.poses, self.weights
        if factor > 1:
            quarters = factor / 4 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
            poses, weights = (poses[:, None] + quarters).reshape(-1, 3), weights.repeat(4) / 4
        softness, origin = factor * self.softness, factor * self.origin
        return Blur(size, poses, weights, softness, self.perspective, self.gamma, origin)

    def jacobians(self, places: Array) -> Array:
        """[places, 2, 3] the matrices that take a pose to the shift of each of [places, 2]."""
        extent = np.divide(self.size, np.hypot(*self.size))
        stretch = places[:, :, None] * places[:, None] - np.diag(extent**2 / 3)
        roll = places[:, ::-1, None] * [[-1], [1]]
        return np.concatenate([np.eye(2) + self.perspective * stretch, roll], 2)

    def shifts(self, places: Array, poses: Array | None = None) -> Array:
        """[places, poses, 2] how far each pose, of its own or of those given, moves each place."""
        return (self.poses if poses is None else poses) @ self.jacobians(places).transpose(0, 2, 1)

    @property
    def corners(self) -> Array:
        """[4, 2] the places of the frame's corners."""
        return np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * self.size / np.hypot(*self.size)

    @cached_property
    def reach(self) -> Array:
        """[2] the farthest that light is spread, in x and in y."""
        return np.abs(self.shifts(self.corners)).max((0, 1)) + 2 * self.softness

    @property
    def variation(self) -> Array:
        """[2] the RMS change of the shifts from left to right, and from top to bottom."""
        shifts = self.shifts(self.corners, self.poses - self.weights @ self.poses)
        changes = shifts[[[1, 3], [2, 3]]] - shifts[[[0, 2], [0, 1]]]
        return np.sqrt((changes**2).sum(-1).mean(1) @ self.weights)

    def equivalent(self, places: Array | None = None) -> Psf:
        """The streak and Gaussian with the same second moments, over `places` or the frame."""
        places = self.corners / 3**0.5 if places is None else places
        shifts = self.shifts(places, self.poses - self.weights @ self.poses)
        covariance = np.einsum("pni,n,pnj->ij", shifts, self.weights, shifts) / len(places)
        (across, along), axes = np.linalg.eigh(covariance)
        x, y = axes[:, 1] * np.sqrt(12 * (along - across))
        return Psf(float(x), float(y), float(np.sqrt(max(across, 0) + self.softness**2)))

    def otfs(self, places: Array, shape: Sequence[int]) -> Tensor:
        """[places, ...] the optical transfer functions there, on the grid of `rfft2`."""
        psfs = splat(self.jacobians(places), self.poses, self.weights, *shape)
        otfs = rfft2(torch.from_numpy(psfs))
        fx, fy = frequencies(shape)
        if self.origin.any():
            shifts = torch.from_numpy(self.shifts(places, self.origin[None])).float()
            x, y = 2j * torch.pi * shifts.permute(2, 0, 1)[..., None]
            otfs.mul_(torch.exp(x * fx)).mul_(torch.exp(y * fy))
        return otfs * gaussian_otf(self.softness, fx**2 + fy**2) if self.softness else otfs


@kernel
def splat(jacobians: Array, poses: Array, weights: Array, height: int, width: int) -> Array:
    """[places, height, width] periodic PSFs: each pose's weight, spread bilinearly at its shift."""
    psfs = np.zeros((len(jacobians), height, width), np.float32)
    for place in range(len(jacobians)):
        for pose in range(len(poses)):
            weight = weights[pose]
            if weight:
                left, right, s = _around(jacobians, place, 0, poses, pose, width)
                top, bottom, t = _around(jacobians, place, 1, poses, pose, height)
                psfs[place, top, left] += weight * (1 - s) * (1 - t)
                psfs[place, top, right] += weight * s * (1 - t)
                psfs[place, bottom, left] += weight * (1 - s) * t
                psfs[place, bottom, right] += weight * s * t
    return psfs


@kernel
def sample(jacobians: Array, poses: Array, psfs: Array) -> Array:
    """[poses] the adjoint of `splat`: the sum over the places of `psfs` at each pose's shift."""
    sums = np.zeros(len(poses))
    for place in range(len(jacobians)):
        own = psfs[place]
        for pose in range(len(poses)):
            left, right, s = _around(jacobians, place, 0, poses, pose, own.shape[1])
            top, bottom, t = _around(jacobians, place, 1, poses, pose, own.shape[0])
            corners = own[top, left], own[top, right], own[bottom, left], own[bottom, right]
            sums[pose] += bilinear(corners[0], corners[1], corners[2], corners[3], s, t)
    return sums


@inline
def _around(
    jacobians: Array, place: int, axis: int, poses: Array, pose: int, period: int
) -> tuple[int, int, float]:
    """The samples on either side of a shift along `axis`, and how far it is from the first."""
    shift = 0.0
    for freedom in range(3):
        shift += jacobians[place, axis, freedom] * poses[pose, freedom]
    whole = np.floor(shift)
    first = int(whole) + (period if whole < 0 else 0)
    if not 0 <= first < period:
        first %= period
    return first, first + 1 if first + 1 < period else 0, shift - whole


def gaussian_otf(sigma: float, squared_frequency: Tensor) -> Tensor:
    """The Fourier transform of a Gaussian of `sigma` pixels, kept clear of denormal numbers."""
    return torch.exp(-(2 * (torch.pi * sigma) ** 2 * squared_frequency).clamp(max=20))


def frequencies(shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Cycles per pixel in x and y, on the grid of `rfft2`."""
    return torch.fft.rfftfreq(shape[-1]), torch.fft.fftfreq(shape[-2])[:, None]
