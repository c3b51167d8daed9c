"""Noise left in a simulated tripod scan, beside CGAL's jet smoothing and PCL's MLS."""

from functools import partial

import numpy as np
from common import MODELS, jet, mls, ours, rms, table

from planish.geometry import neighbours
from planish.simulation import tripod

clean, rays = tripod.scan()
spacing = neighbours.spacing(clean)
errors = np.random.default_rng(0).normal(0, spacing, (len(clean), 1))
scans = [clean + level * errors * rays for level in (0.15, 0.5, 1.5, 0)]
methods = {
    **{f"planish, {name}": [partial(ours, model=name)] for name in MODELS},
    "CGAL jet, best k": [lambda p, k=k: jet(p, k) for k in (16, 32, 64, 128)],
    "PCL MLS, best radius": [lambda p, r=r: mls(p, r * spacing) for r in (2, 3, 4, 6, 8, 11)],
}


def left(points, settings):
    before = rms(tripod.distance(points)) if points is not scans[-1] else spacing
    results = (each(points)[0] for each in settings)
    whole = (result for result in results if len(result) > 0.99 * len(points))
    return f"{min(rms(tripod.distance(result)) for result in whole) / before:.3f}"


header = [f"{len(clean):,} points", "0.15 spacings", "0.5", "1.5", "drift without noise"]
table(header, ([name, *(left(p, settings) for p in scans)] for name, settings in methods.items()))
