"""Photos that deconvolution cannot restore: a long bent shake, a part of the scene that moves on
its own, the noise of low light, and heavy compression, all at once.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.photos.simulation.degradation import SimulatedPsf
from planish.photos.simulation.sensor import Sensor
from planish.photos.simulation.shake import Shake

# The ranges that each photo draws from.
_SPAN, _TRAVEL = (0.03, 0.07), (0.04, 0.1)  # of the shake and of the moving part, in longer sides
_MOVING_SHARE = (0.1, 0.3)  # of the frame
_LOG_SHOT_NOISE = (-2.8, -2.0)  # to base 10: from 5 to 12 grey levels in the middle tones
_QUALITY = (15, 45)  # of JPEG or WebP
OUTLINE_KNOTS = (5, 4)


@dataclass
class Hardship:
    shake: Shake
    sensor: Sensor
    travel: Array  # [2] of the moving part, in longer sides
    outline: Array  # [5, 4] the knots of a smooth field over the frame. Where it is positive moves

    @classmethod
    def random(cls, rng: np.random.Generator, strength: float = 1) -> Hardship:
        """`strength` multiplies the lengths of the blur."""
        shot_noise = 10 ** rng.uniform(*_LOG_SHOT_NOISE)
        sensor = Sensor(
            headroom=rng.uniform(1, 4),
            shot_noise=shot_noise,
            read_noise=rng.uniform(0, 2) * shot_noise,
            grain=rng.uniform(0.4, 0.9),
            quality=int(rng.integers(*_QUALITY)),
            codec="jpeg" if rng.random() < 0.5 else "webp",
        )
        heading = rng.uniform(0, np.pi)
        travel = strength * rng.uniform(*_TRAVEL) * np.array([np.cos(heading), np.sin(heading)])
        knots = rng.standard_normal(OUTLINE_KNOTS, np.float32)
        level = np.quantile(_field(knots, (16, 16)), 1 - rng.uniform(*_MOVING_SHARE))
        return cls(Shake.random(rng, strength * rng.uniform(*_SPAN)), sensor, travel, knots - level)

    def photo(self, sharp: Array, rng: np.random.Generator) -> Array:
        """[H, W, 3] bytes from the same, which show the middle of the exposure."""
        return self.sensor.photo(sharp, lambda light: self.shake.blur(self._moved(light)), rng)

    def _moved(self, light: Array) -> Array:
        """[H, W, 3] float32 light, in which the moving part streaks before the rest."""
        moving = (_field(self.outline, light.shape[1::-1]) > 0)[..., None]
        travel = self.travel * max(light.shape)
        count = int(2 * np.hypot(*travel)) + 2
        streak = SimulatedPsf(np.linspace(-0.5, 0.5, count)[:, None] * travel)
        return streak.blur(light * moving) + (1 - streak.blur(moving)[..., None]) * light


def _field(knots: Array, size: tuple[int, ...]) -> Array:
    return cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
