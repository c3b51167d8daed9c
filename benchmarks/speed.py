"""Points per CPU-second beside the peers, the gain from threads, and the command's start-up."""

import os
import subprocess
import tempfile
from functools import partial

import numpy as np
from common import MODELS, PLANISH, jet, mls, ours, table, wall

import planish
from planish.geometry import neighbours
from planish.simulation import solids, tripod

clean, rays = tripod.scan(200_000)
noise = np.random.default_rng(0).normal(0, 0.5 * neighbours.spacing(clean), (len(clean), 1))
points = clean + noise * rays
radius = np.median(neighbours.nearest(points, 30)[1])
rng = np.random.default_rng(0)
even = solids.ball(1).sample_poisson_disk(len(points) * 11 // 10, rng)[0]
even = rng.normal(even[np.argsort(even[:, 2])[: len(points)]], 0.005)  # `best` takes two passes
planish.denoise(points[:5000])

methods = {
    **{f"planish, {name}": partial(ours, model=name) for name in MODELS},
    "planish, best, on an even cloud": lambda _: ours(even, "best"),
    "CGAL jet, k = 64": jet,
    "PCL MLS, about 30 neighbours": lambda p: mls(p, radius),
}
table(
    [f"{len(points):,} points, best of 3", "points per CPU-second"],
    (
        [name, f"{len(points) / min(method(points)[1] for _ in range(3)):,.0f}"]
        for name, method in methods.items()
    ),
)


def threads(name, cloud, model, rounds):
    """One and two threads take turns, so that both meet the machine's changes of speed."""
    run = partial(wall, planish.denoise, cloud, model, repeats=1)
    one, two = np.median([[run(threads=1), run(threads=2)] for _ in range(rounds)], axis=0)
    return [name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"]


tiled = np.concatenate([points + shift * np.ptp(points, axis=0) for shift in range(5)])
cases = [
    ("those points", points, "default", 9),
    ("with `fast`", points, "fast", 9),
    ("five times as many, in tiles", tiled, "default", 3),
]
table(["median seconds", "1 thread", "2 threads", "gain"], (threads(*case) for case in cases))

with tempfile.TemporaryDirectory() as folder:
    planish.write(f"{folder}/in.laz", points[:10_000])
    command = [*PLANISH, "denoise", f"{folder}/in.laz", "-o", f"{folder}/out.laz", "-q"]
    fresh = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "check": True}
    rows = [
        ["the command on 10,000, first run", wall(subprocess.run, command, repeats=1, **fresh)],
        ["the command on 10,000, later runs", wall(subprocess.run, command, **fresh)],
    ]
table(["", "seconds"], ([name, f"{seconds:.2f}"] for name, seconds in rows))
