"""One plot of error against speed, for every model and for each peer's settings."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import MODELS, SHARED, jet, mls, ours, rms

import planish
from planish.geometry import neighbours
from planish.simulation import tripod

clean, rays = tripod.scan()
spacing = neighbours.spacing(clean)
noisy = clean + rays * np.random.default_rng(0).normal(0, 0.5 * spacing, (len(clean), 1))
light = planish.load_model(SHARED / "pdlts" / "Denoiseflow-light-FBM.ckpt")
curves = {
    "planish": (ours, {name: name for name in MODELS}),
    "PD-LTS": (ours, {"Light": light}),
    "CGAL jet, by k": (jet, {str(k): k for k in (16, 32, 64, 128)}),
    "PCL MLS, by radius in spacings": (mls, {str(r): r * spacing for r in (3, 4, 6, 8)}),
}

figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
for name, (method, settings) in curves.items():
    places = []
    for label, setting in settings.items():
        points, seconds = min((method(noisy, setting) for _ in range(2)), key=lambda run: run[1])
        places.append(
            (len(noisy) / seconds, rms(tripod.distance(points)) / rms(tripod.distance(noisy)))
        )
        axes.annotate(label, places[-1], (5, 5), textcoords="offset points")
    axes.plot(*zip(*places, strict=True), "o-", label=name)
axes.set(
    xscale="log", xlabel="points per CPU-second", ylabel="share of the noise left", ylim=(0, None)
)
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(Path(__file__).parents[1] / "docs" / "error-speed.png", dpi=100)
