"""The simplest point spread function: a straight streak and a Gaussian."""

from dataclasses import dataclass

import numpy as np

NO_BLUR = "left: no blur found"  # the outcome for a photo whose PSF `is_sharp`

_LEAST_STREAK, _LEAST_SOFTNESS = 3.5, 1.0  # pixels


@dataclass(frozen=True)
class Psf:
    """Linear motion blur, whose streak is the vector (x, y), and a Gaussian. In pixels."""

    x: float = 0
    y: float = 0
    softness: float = 0  # the Gaussian's standard deviation

    @property
    def length(self) -> float:
        return float(np.hypot(self.x, self.y))

    @property
    def spread(self) -> float:
        """The standard deviation along the streak."""
        return float(np.hypot(self.length / 12**0.5, self.softness))

    def scaled(self, factor: float) -> Psf:
        return Psf(self.x * factor, self.y * factor, self.softness * factor)

    def distance(self, other: Psf) -> float:
        """Between the two streaks, each of which is also its reverse."""
        return float(min(np.hypot(self.x - s * other.x, self.y - s * other.y) for s in (1, -1)))

    @property
    def is_sharp(self) -> bool:
        """Whether it is too small to be told from a soft lens or a smooth scene."""
        return self.length < _LEAST_STREAK and self.softness < _LEAST_SOFTNESS
