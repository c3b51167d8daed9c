"""One training example: a piece of a cloud as measured, and the truth about each point."""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.points.model.prior import LEAST_NOISE, PRIOR
from planish.points.model.sensors import CONTEXT, Sensor, context_of
from planish.points.training.shapes import Surface
from planish.simulation.variates import Rng, log_uniform

COLUMNS = ("noisy", "clean", "normals", "noise", "stray", "in_volume", "context")


@dataclass
class Crop:
    """Rows correspond. All lengths are in one unit, which is arbitrary."""

    noisy: Array
    clean: Array
    normals: Array  # zero off a surface
    noise: Array  # standard deviation across the surface
    stray: Array
    in_volume: Array
    context: Array
    spacing: float | None = None  # of the whole shape, if its clean points are evenly spaced

    @classmethod
    def of(cls, noisy: Array, clean: Array, normals: Array, noise: Array | float) -> "Crop":
        none = np.zeros(len(clean), bool)
        return cls(noisy, clean, normals, noise + none, none, none, np.zeros(len(clean), CONTEXT))

    def plus(
        self,
        noisy: Array,
        clean: Array,
        noise: float = 0,
        stray: bool = False,
        volume: bool = False,
    ) -> "Crop":
        """With more points that belong to no surface."""
        more = Crop.of(noisy, clean, np.zeros_like(clean), noise)
        more.stray, more.in_volume = more.stray | stray, more.in_volume | volume
        joined = {n: np.concatenate([getattr(self, n), getattr(more, n)]) for n in COLUMNS}
        return Crop(**joined, spacing=self.spacing)

    def without(self, rows: Array) -> "Crop":
        kept = {name: np.delete(getattr(self, name), rows, 0) for name in COLUMNS}
        return Crop(**kept, spacing=self.spacing)

    def seen_by(self, sensor: Sensor, directions: Array) -> "Crop":
        """`directions` is one unit vector towards the sensor, or one for each point."""
        directions = np.broadcast_to(directions, self.noisy.shape)
        return replace(self, context=context_of(sensor, directions))

    def prior(self, rng: Rng) -> Array:
        """What a census might say. It may be far off, as where scans overlap or noise varies."""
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
