"""Camera shake, defocus, sensor noise and JPEG, applied to sharp 8-bit photos.

Shake follows the random trajectories that GARD takes from LeviBorodenko's `motionblur`.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.bilinear import bilinear_weights
from planish.simulation.variates import pick

# Kernel sizes, as shares of GARD's. A severe streak averages 9 % of the image's longer side.
LEVELS = {"sharp": 0.0, "moderate": 1 / 3, "severe": 1.0}
_PAPER_WIDTH = 1024  # of the images that GARD's kernel sizes are meant for
_PATH_SAMPLES = 400  # along a path


@dataclass
class SimulatedPsf:
    """A point spread function: a trajectory, convolved with a Gaussian and a disk. In pixels."""

    path: Array  # [n, 2] x and y, evenly spaced in time and centred on their mean
    sigma: float = 0
    defocus: float = 0  # the disk's radius

    @classmethod
    def identity(cls) -> SimulatedPsf:
        return cls(np.zeros((1, 2)))

    @classmethod
    def shake(
        cls, rng: np.random.Generator, scale: float, max_intensity: float = 0.3
    ) -> SimulatedPsf:
        """GARD's motion blur, with its kernel size multiplied by `scale`.

        The trajectory is a polyline in the complex plane, of random steps and headings. The larger
        its random intensity, the more it bends. What leaves the kernel is cut off.
        """
        size = np.clip(rng.normal(175, 63.8), 50, 300) * scale
        intensity, diagonal = rng.uniform(0, max_intensity), np.sqrt(2) * size
        length = 0.75 * diagonal * (rng.random() + rng.uniform(0, intensity**2))

        # Step lengths, until they add up to that length.
        steps = rng.beta(1, 30, 400) * (1.1 - intensity) * diagonal
        steps = np.append(steps[steps < length], length)
        steps = steps[: np.searchsorted(np.cumsum(steps), length) + 1]

        # Headings, which mostly keep to one side of the main direction.
        max_angle = rng.uniform(0, intensity * np.pi)
        angles = rng.triangular(0, intensity * max_angle, max_angle + 0.1, len(steps))
        angles[0] = rng.uniform(-max_angle, max_angle)
        flips = np.where(rng.random(len(steps)) < rng.beta(2, 20), -1, 1)
        angles[1:] *= np.sign(angles[0]) * np.cumprod(flips[1:])

        vertices = np.cumsum(steps * np.exp(1j * (angles + rng.uniform(0, np.pi))))
        in_kernel = np.abs(_as_xy(vertices - vertices.mean())).max(1) < size / 2
        vertices = vertices[in_kernel]
        line_width = diagonal / 150  # a box of that width has the variance width² / 12
        sigma = np.hypot(diagonal / 100, line_width / 12**0.5)
        if len(vertices) < 2:
            return cls(np.zeros((1, 2)), sigma)
        arc_length = np.r_[0, np.cumsum(np.abs(np.diff(vertices)))]
        path = np.interp(np.linspace(0, arc_length[-1], _PATH_SAMPLES), arc_length, vertices)
        return cls(_as_xy(path - path.mean()), sigma)

    @classmethod
    def of_level(cls, level: str, longer_side: int, rng: np.random.Generator) -> SimulatedPsf:
        scale = LEVELS[level] * longer_side / _PAPER_WIDTH
        return cls.shake(rng, scale) if scale else cls.identity()

    @classmethod
    def training_mix(cls, rng: np.random.Generator) -> SimulatedPsf:
        """For photos of 640 pixels: 10 % sharp, 8 % defocused, and the rest shaken."""
        kind = rng.random()
        if kind < 0.1:
            return cls.identity()
        if kind < 0.18:
            return cls(np.zeros((1, 2)), rng.uniform(0, 1), np.exp(rng.uniform(0.3, 2)))
        scale = pick(rng, [0.21, 0.625, rng.uniform(0.05, 0.6)], p=[0.3, 0.45, 0.25])
        psf = cls.shake(rng, scale, max_intensity=0.3 if kind < 0.85 else 0.8)
        if kind > 0.8:  # an uneven speed along the path, and a Gaussian of any size
            pace = np.linspace(0, 1, len(psf.path)) ** rng.uniform(0.7, 1.5)
            path = psf.path[np.rint(pace * (len(pace) - 1)).astype(int)]
            psf = cls(path - path.mean(0), rng.uniform(0, 1.3))
        return psf

    @property
    def streak(self) -> Array:
        """From the start of the path to its end."""
        return self.path[-1] - self.path[0]

    @property
    def softness(self) -> float:
        """The standard deviation of the spread around the path."""
        return float(np.hypot(self.sigma, self.defocus / 2))

    def kernel(self) -> Array:
        """The PSF on an odd grid of pixels, with a sum of 1."""
        support = np.abs(self.path).max(0) + 3 * self.sigma + self.defocus
        half_size = np.ceil(support).astype(int) + 1
        kernel = np.zeros(2 * half_size[::-1] + 1, np.float32)
        neighbours, weights = bilinear_weights(self.path)
        x, y = (neighbours + half_size).T
        np.add.at(kernel, (y, x), weights.T)
        if self.defocus:
            line = np.arange(-np.ceil(self.defocus), np.ceil(self.defocus) + 1)
            disk = np.clip(self.defocus + 0.5 - np.hypot(line, line[:, None]), 0, 1)
            kernel = cv2.filter2D(kernel, -1, disk, borderType=cv2.BORDER_CONSTANT).astype("f4")
        if self.sigma:
            kernel = cv2.GaussianBlur(kernel, (0, 0), self.sigma).astype("f4")
        return kernel / kernel.sum()

    def blur(self, image: Array) -> Array:
        """Convolve [H, W, 3], to float32. The scene goes on, mirrored, beyond the frame."""
        return cv2.filter2D(image.astype(np.float32), -1, self.kernel()[::-1, ::-1].copy())


def _as_xy(points: Array) -> Array:
    """[n, 2] from [n] complex numbers."""
    return np.column_stack([points.real, points.imag])


def compressed(image: Array, quality: int, codec: str = "jpeg") -> Array:
    """[H, W, 3] RGB as bytes, after a round trip through JPEG or WebP.

    WebP is a video codec's key frame: predicted blocks, and a deblocking filter, as in H.264.
    """
    pixels = np.ascontiguousarray(np.clip(np.rint(image), 0, 255).astype(np.uint8)[..., ::-1])
    setting = cv2.IMWRITE_JPEG_QUALITY if codec == "jpeg" else cv2.IMWRITE_WEBP_QUALITY
    _, content = cv2.imencode(f".{codec}", pixels, [setting, quality])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def degrade(image: Array, psf: SimulatedPsf, rng: np.random.Generator) -> Array:
    """[H, W, 3] bytes under `psf`, perhaps in linear light or unevenly, with noise and JPEG."""
    kind = rng.random()
    if kind < 0.1:  # light adds up before the tone curve
        out = 255 * np.maximum(psf.blur((image / np.float32(255)) ** 2.2), 0) ** (1 / 2.2)
    else:
        out = psf.blur(image)
    if kind > (0.5 if psf.defocus else 0.92):  # blur that changes over the frame
        share = rng.uniform(0.5, 1)
        other = image if psf.defocus else SimulatedPsf(share * psf.path, psf.sigma).blur(image)
        mask = cv2.resize(rng.normal(0.3, 1, (3, 3)).astype("f4"), image.shape[1::-1])
        out += np.clip(mask, 0, 1)[..., None] * (other - out)
    if rng.random() < 0.25:
        noise = rng.standard_normal((*image.shape[:2], rng.choice([1, 3])), np.float32)
        out += noise * np.float32(np.exp(rng.uniform(-0.7, 1.6)))
    return compressed(out, int(rng.choice([rng.integers(70, 100), rng.integers(88, 96)])))
