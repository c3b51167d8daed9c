"""One training example: a piece of a cloud as measured, and the truth about each point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.points.model.prior import LEAST_NOISE, PRIOR
from planish.points.model.sensors import CONTEXT, Sensor, context_of
from planish.points.training.shapes import Surface
from planish.simulation.variates import Rng, log_uniform

_COLUMNS = ("noisy", "clean", "normals", "noise", "outlier", "in_volume", "context")


@dataclass
class Crop:
    """Rows correspond. All lengths are in one unit, which is arbitrary."""

    noisy: Array
    clean: Array
    normals: Array  # zero off a surface
    noise: Array  # standard deviation across the surface
    outlier: Array
    in_volume: Array
    context: Array
    spacing: float | None = None  # of the whole shape, if its clean points are evenly spaced

    @classmethod
    def of(cls, noisy: Array, clean: Array, normals: Array, noise: Array | float) -> Crop:
        none = np.zeros(len(clean), bool)
        return cls(noisy, clean, normals, noise + none, none, none, np.zeros(len(clean), CONTEXT))

    def plus(
        self,
        noisy: Array,
        clean: Array,
        noise: float = 0,
        outlier: bool = False,
        volume: bool = False,
    ) -> Crop:
        """With more points that belong to no surface."""
        more = Crop.of(noisy, clean, np.zeros_like(clean), noise)
        more.outlier, more.in_volume = more.outlier | outlier, more.in_volume | volume
        return Crop.join([self, more])

    @classmethod
    def join(cls, crops: Sequence[Crop]) -> Crop:
        """With the first one's `spacing`."""
        columns = {name: np.concatenate([getattr(c, name) for c in crops]) for name in _COLUMNS}
        return cls(**columns, spacing=crops[0].spacing)

    def take(self, rows: Array) -> Crop:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def without(self, rows: Array) -> Crop:
        return self.take(np.delete(np.arange(len(self.noisy)), rows))

    def seen_by(self, sensor: Sensor, directions: Array) -> Crop:
        """`directions` is one unit vector towards the sensor, or one for each point."""
        directions = np.broadcast_to(directions, self.noisy.shape)
        return replace(self, context=context_of(sensor, directions))

    def prior(self, rng: Rng) -> Array:
        """A `PRIOR` as a first pass might give it: at times far off, as where scans overlap."""
        spacing = self.spacing or Surface(self.clean, self.normals).spacing
        noise = np.median(self.noise) + LEAST_NOISE * spacing
        if self.in_volume.mean() > 0.5:
            noise = log_uniform(rng, 0.01, 2) * spacing
        if self.spacing:
            errors, trust = rng.normal((0.03, 0.005), (0.06, 0.02)), rng.uniform(-3, 20)
            errors += rng.uniform((-0.7, -0.1), (0.15, 0.55)) * (rng.random(2) < (0.06, 0.1))
        else:
            errors, trust = rng.normal((-0.1, 0.1), 0.2), rng.uniform(-10, 7)
        if self.context["sensor"].any():  # a known sensor gets no second pass
            trust = 0
        return np.array((*np.exp(errors) * (noise, spacing), np.clip(trust, 0, 1)), PRIOR)
