"""Keeping moves within what the sensor's noise explains.

Where points scatter by s about their surface and the sensor errs by sigma, the rest is roughness
that was truly measured. The Wiener filter then takes the share sigma^2 / s^2 of the model's move.
"""

from collections.abc import Iterable

import numpy as np

from planish.arrays import Array, lengths
from planish.points.capture.classes import GROUND
from planish.points.estimate import FEWEST, Held, hold
from planish.points.sampling import Sample

LONGEST_MOVE = 3  # sigmas
_SLACK = 1.5  # sigmas of scatter that count as noise, since both figures are estimates
_LEAST_SHARE = 0.1  # of a move, below which the point stays
_SMOOTHEST = 25  # the percentile of the scatter that is taken for the sensor's own


def sensor_noise(chunks: Iterable[tuple[Array, Array, Array]]) -> float:
    """The noise of a sensor that errs alike everywhere: the scatter of its smoothest surfaces.

    `chunks` are points, context and estimates. The ground serves if it is classified.
    """
    surfaces, ground = Sample(100_000), Sample(100_000)
    for _, context, estimates in chunks:
        free = estimates["held"] == Held.NO
        surfaces.add(estimates["noise"], free)
        ground.add(estimates["noise"], free & (context["group"] == GROUND))
    scatter = ground.rows if len(ground.rows) >= FEWEST else surfaces.rows
    return float(np.percentile(scatter, _SMOOTHEST)) if len(scatter) else 0.0


def bound_moves(sigma: float, points: Array, context: Array, estimates: Array) -> None:
    """A `Revision`, once given the sensor's standard deviation."""
    share = np.fmin(1, np.square(_SLACK * sigma / (estimates["noise"].astype(float) + 1e-30)))
    length = lengths(estimates["move"]).astype(float) + 1e-30
    estimates["move"] *= np.minimum(share, LONGEST_MOVE * sigma / length)[:, None]
    hold(estimates, (share < _LEAST_SHARE) & (estimates["held"] == Held.NO), Held.ROUGH)
