"""Keeping moves within what the sensor's noise explains.

Where points scatter by s about their surface and the sensor errs by sigma, the rest is roughness
that was truly measured. The Wiener filter then takes the share sigma^2 / s^2 of the model's move.
"""

from collections.abc import Iterable

import numpy as np

from planish.core.arrays import Array, lengths
from planish.geometry.sampling import StreamSample
from planish.points.capture.classes import GROUND
from planish.points.model.estimate import FEWEST, Held, hold
from planish.points.model.sensors import Sensor

LONGEST_MOVE = 3  # sigmas
_SLACK = 1.5  # sigmas of scatter that count as noise, since both figures are estimates
_BARE = 0.05  # the greatest thickness of a surface without vegetation
_LEAST_SHARE = 0.1  # of a move, below which the point stays
# The sensors that err alike everywhere, and the percentile of the scatter that is their own. Most
# of a sweep meets the road at a grazing angle, where little of the error in range shows.
UNIFORM = {Sensor.AIRBORNE: 10, Sensor.MESH: 25, Sensor.SPINNING: 50}


def scatter(sensor: Sensor, points: Array, context: Array, estimates: Array) -> tuple[Array, Array]:
    """The noise at those points that lie on surfaces, and at the ground among them."""
    free = estimates["held"] == Held.NO
    if sensor == Sensor.AIRBORNE:  # among plants, the model's estimate falls towards zero
        free &= estimates["thickness"] < _BARE
    noise = estimates["noise"][free]
    return noise, noise[context["group"][free] == GROUND]


def sensor_noise(sensor: Sensor, chunks: Iterable[tuple[Array, Array]]) -> float:
    """The noise of a `UNIFORM` sensor, from the `scatter` of each chunk's smoother surfaces.

    Classified ground serves, unless it scatters twice as much as all surfaces do, as sparse ground
    under forest does by its roughness.
    """
    surfaces, ground = StreamSample(100_000), StreamSample(100_000)
    for on_surfaces, on_ground in chunks:
        surfaces.add(on_surfaces)
        ground.add(on_ground)
    sigma = np.percentile(surfaces.rows, UNIFORM[sensor]) if len(surfaces.rows) else 0
    if sensor == Sensor.AIRBORNE and len(ground.rows) >= FEWEST:
        sigma = min(np.percentile(ground.rows, UNIFORM[sensor]), 2 * sigma)
    return float(sigma)


def bound_moves(sigma: float, points: Array, context: Array, estimates: Array) -> None:
    """A `Revision`, once given the sensor's standard deviation."""
    share = np.fmin(1, np.square(_SLACK * sigma / (estimates["noise"].astype(float) + 1e-30)))
    length = lengths(estimates["move"]).astype(float) + 1e-30
    estimates["move"] *= np.minimum(share, LONGEST_MOVE * sigma / length)[:, None]
    hold(estimates, (share < _LEAST_SHARE) & (estimates["held"] == Held.NO), Held.ROUGH)
