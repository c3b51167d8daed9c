"""From light to a stored photo: clipping, noise, the tone curve, sharpening and compression."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.simulation.degradation import compressed

_NEAR_WHITE = 235  # the byte from which a pixel of a sharp photo may have been clipped


@dataclass
class Sensor:
    """The defaults are those of a good camera by day."""

    gamma: float = 2.2
    contrast: float = 0  # how far the tone curve bends into an S, from 0 to 1
    headroom: float = 1  # how many times brighter than white the clipped parts really were
    shot_noise: float = 1e-4  # the variance, as a share of the light
    read_noise: float = 0  # the standard deviation, as a share of white
    grain: float = 0  # the sigma in pixels over which demosaicing spreads the noise
    sharpening: float = 0  # the amount of an unsharp mask
    quality: int = 92
    codec: str = "jpeg"

    @classmethod
    def random(cls, rng: np.random.Generator) -> Sensor:
        def sometimes(share: float, low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < share)

        gamma = float(rng.choice([1, 2.2, rng.uniform(1.3, 2.5)], p=[0.25, 0.45, 0.3]))
        shot_noise = 10 ** rng.triangular(-5.5, -4.5, -2.8)
        codec = "webp" if rng.random() < 0.15 else "jpeg"
        return cls(
            gamma,
            contrast=sometimes(0.3 * (gamma > 1), 0, 0.6),
            headroom=np.exp(sometimes(0.6 * (gamma > 1), 0, 3)),
            shot_noise=shot_noise,
            read_noise=sometimes(0.4, 0, 3) * shot_noise,
            grain=sometimes(0.4, 0.4, 0.9),
            sharpening=sometimes(0.25, 0.2, 0.9),
            quality=int(rng.triangular(55, 95, 101)),
            codec=codec,
        )

    def photo(
        self, sharp: Array, blur: Callable[[Array], Array], rng: np.random.Generator
    ) -> Array:
        """The [H, W, 3] bytes stored when the light of the `sharp` ones goes through `blur`."""
        levels = np.arange(256, dtype=np.float32)
        light_of = np.interp(levels / 255, self._toned(levels / 255), levels / 255) ** self.gamma
        light_of *= self.headroom ** np.clip((levels - _NEAR_WHITE) / (255 - _NEAR_WHITE), 0, 1)
        light = np.maximum(blur(cv2.LUT(sharp, light_of.astype(np.float32))), 0)

        noise: Array = rng.standard_normal(light.shape, np.float32)
        if self.grain:
            noise = cv2.GaussianBlur(noise, (0, 0), self.grain)
            noise = noise / noise[::4, ::4].std()
        light += noise * np.sqrt(
            np.float32(self.shot_noise) * light + np.float32(self.read_noise**2)
        )
        values = self._toned(cv2.pow(light.clip(0, 1), 1 / self.gamma))
        if self.sharpening:
            values += np.float32(self.sharpening) * (values - cv2.GaussianBlur(values, (0, 0), 1))
        return compressed(255 * values, self.quality, self.codec)

    def _toned(self, values: Array) -> Array:
        if not self.contrast:
            return values
        return values + np.float32(self.contrast) * (values**2 * (3 - 2 * values) - values)
