"""Camera shake, defocus, sensor noise and JPEG, applied to sharp 8-bit photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array

# Kernel sizes, as shares of GARD's. A severe streak averages 9 % of the image's longer side.
LEVELS = {"sharp": 0.0, "moderate": 1 / 3, "severe": 1.0}
_PAPER_WIDTH = 1024  # of the images that GARD's kernel sizes are meant for
_SAMPLES = 400  # along a path


@dataclass
class Damage:
    """What spreads each point of light: a path, a Gaussian and a disk. Lengths are in pixels."""

    path: Array  # [n, 2] x and y, evenly spaced in time and centred on their mean
    sigma: float = 0
    radius: float = 0

    @classmethod
    def none(cls) -> "Damage":
        return cls(np.zeros((1, 2)))

    @classmethod
    def shake(cls, rng: np.random.Generator, scale: float, bend: float = 0.3) -> "Damage":
        """GARD's motion blur, with its kernel size multiplied by `scale`."""
        size = np.clip(rng.normal(175, 63.8), 50, 300) * scale
        intensity, diagonal = rng.uniform(0, bend), np.sqrt(2) * size
        length = 0.75 * diagonal * (rng.random() + rng.uniform(0, intensity**2))
        steps = rng.beta(1, 30, 400) * (1.1 - intensity) * diagonal
        steps = np.append(steps[steps < length], length)
        steps = steps[: np.searchsorted(np.cumsum(steps), length) + 1]
        widest = rng.uniform(0, intensity * np.pi)
        angles = rng.triangular(0, intensity * widest, widest + 0.1, len(steps))
        angles[0] = rng.uniform(-widest, widest)
        flips = np.where(rng.random(len(steps)) < rng.beta(2, 20), -1, 1)
        angles[1:] *= np.sign(angles[0]) * np.cumprod(flips[1:])
        corners = np.cumsum(steps * np.exp(1j * (angles + rng.uniform(0, np.pi))))
        corners = corners[np.abs((corners - corners.mean()).view("2f8")).max(1) < size / 2]
        sigma = np.hypot(diagonal / 100, diagonal / 150 / 12**0.5)
        if len(corners) < 2:
            return cls(np.zeros((1, 2)), sigma)
        along = np.r_[0, np.cumsum(np.abs(np.diff(corners)))]
        path = np.interp(np.linspace(0, along[-1], _SAMPLES), along, corners)
        return cls((path - path.mean()).view("2f8"), sigma)

    @classmethod
    def of_level(cls, level: str, longer_side: int, rng: np.random.Generator) -> "Damage":
        scale = LEVELS[level] * longer_side / _PAPER_WIDTH
        return cls.shake(rng, scale) if scale else cls.none()

    @classmethod
    def any(cls, rng: np.random.Generator) -> "Damage":
        """The mix that training sees, for photos of 640 pixels."""
        kind = rng.random()
        if kind < 0.1:
            return cls.none()
        if kind < 0.18:
            return cls(np.zeros((1, 2)), rng.uniform(0, 1), np.exp(rng.uniform(0.3, 2)))
        scale = rng.choice([0.21, 0.625, rng.uniform(0.05, 0.6)], p=[0.3, 0.45, 0.25])
        damage = cls.shake(rng, scale, bend=0.3 if kind < 0.85 else 0.8)
        if kind > 0.8:  # a hand that speeds up or slows down, and a lens that owes it nothing
            pace = np.linspace(0, 1, len(damage.path)) ** rng.uniform(0.7, 1.5)
            path = damage.path[np.rint(pace * (len(pace) - 1)).astype(int)]
            damage = cls(path - path.mean(0), rng.uniform(0, 1.3))
        return damage

    @property
    def streak(self) -> Array:
        """From the start of the path to its end."""
        return self.path[-1] - self.path[0]

    @property
    def softness(self) -> float:
        """The standard deviation of the spread around the path."""
        return float(np.hypot(self.sigma, self.radius / 2))

    def kernel(self) -> Array:
        reach = np.ceil(np.abs(self.path).max(0) + 3 * self.sigma + self.radius).astype(int) + 1
        kernel = np.zeros(2 * reach[::-1] + 1, np.float32)
        low, share = np.floor(self.path).astype(int) + reach, self.path % 1
        for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
            x, y = (low + corner).T
            np.add.at(kernel, (y, x), np.where(corner, share, 1 - share).prod(1))
        if self.radius:
            line = np.arange(-np.ceil(self.radius), np.ceil(self.radius) + 1)
            disk = np.clip(self.radius + 0.5 - np.hypot(line, line[:, None]), 0, 1)
            kernel = cv2.filter2D(kernel, -1, disk, borderType=cv2.BORDER_CONSTANT).astype("f4")
        if self.sigma:
            kernel = cv2.GaussianBlur(kernel, (0, 0), self.sigma).astype("f4")
        return kernel / kernel.sum()

    def blur(self, image: Array) -> Array:
        """As float32. The scene is taken to go on, mirrored, beyond the frame."""
        return cv2.filter2D(image.astype(np.float32), -1, self.kernel()[::-1, ::-1].copy())


def compressed(image: Array, quality: int) -> Array:
    pixels = np.ascontiguousarray(np.clip(np.rint(image), 0, 255).astype(np.uint8)[..., ::-1])
    _, content = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def photographed(image: Array, damage: Damage, rng: np.random.Generator) -> Array:
    """`image` under `damage`, and at random under what else real photos suffer."""
    kind = rng.random()
    if kind < 0.1:  # light adds up before the tone curve
        out = 255 * np.maximum(damage.blur((image / np.float32(255)) ** 2.2), 0) ** (1 / 2.2)
    else:
        out = damage.blur(image)
    if kind > (0.5 if damage.radius else 0.92):  # blur that changes over the frame
        share = rng.uniform(0.5, 1)
        other = image if damage.radius else Damage(share * damage.path, damage.sigma).blur(image)
        mask = cv2.resize(rng.normal(0.3, 1, (3, 3)).astype("f4"), image.shape[1::-1])
        out += np.clip(mask, 0, 1)[..., None] * (other - out)
    if rng.random() < 0.25:
        noise = rng.standard_normal((*image.shape[:2], rng.choice([1, 3])), np.float32)
        out += noise * np.float32(np.exp(rng.uniform(-0.7, 1.6)))
    return compressed(out, int(rng.choice([rng.integers(70, 100), rng.integers(88, 96)])))
