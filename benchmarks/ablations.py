"""PD-LTS and its ablations, each trained from scratch on one small budget of points."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import SHARED, table

import planish
from planish.points.evaluation.measures import chamfer
from planish.points.training.loop import train
from planish.points.training.recipe import Recipe
from planish.points.training.shapes import load_shapes

POINTS = int(float(sys.argv[1])) if sys.argv[1:] else 150_000
RUNS = {
    "Light": ("pdlts-light", {}),
    "Heavy": ("pdlts-heavy", {}),
    "Light, no graph features": ("pdlts-light", {"graph_stages": 0}),
    "Light, no second graph stage": ("pdlts-light", {"graph_stages": 1}),
    "Light, one invertible layer": ("pdlts-light", {"invertible_layers": 1}),
    "Light, 8 augmented channels": ("pdlts-light", {"augmented": 8}),
}

shapes = load_shapes([SHARED / "punet/train/10k.npz"])
rng = np.random.default_rng(0)
levels = [
    [(s.cloud + rng.normal(0, sigma, s.cloud.shape), s.cloud) for s in shapes if s.held_out]
    for sigma in (0.01, 0.02)
]


def scores(method):
    return [f"{np.mean([chamfer(method(a), b) for a, b in pairs]):.1f}" for pairs in levels]


def rows():
    yield ["noisy input", *scores(np.asarray)]
    for name, (network, sizes) in RUNS.items():
        recipe = Recipe(network, POINTS, crop=512, batch=1, rate=2e-3, sizes=sizes)
        with tempfile.TemporaryDirectory() as folder:
            train([s for s in shapes if not s.held_out], path := Path(folder, "model"), recipe)
            yield [name, *scores(lambda points, path=path: planish.denoise(points, path))]


table([f"Chamfer after {POINTS:,} points", "1 % noise", "2 %"], rows())
