"""Seconds in each stage of `reconstruct`, beside COLMAP's on the same sharp photos."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import SHARED, table
from photos import colmap

import planish

SCENES = sorted((SHARED.parent / "views/benchmark").glob("*/sharp"))[::4]


def ours(photos, output, finished):
    planish.reconstruct(photos, output, progress=lambda stage, *_: finished(stage))


def stages(method, photos):
    ends = {"start": time.perf_counter()}
    with tempfile.TemporaryDirectory() as folder:
        method(photos, Path(folder), lambda stage: ends.update({stage: time.perf_counter()}))
    return dict(zip(list(ends)[1:], np.diff(list(ends.values())), strict=True))


stages(ours, SCENES[0])  # imports and kernels
columns = [
    [stages(method, scene.with_name(level)) for scene in SCENES]
    for method, level in ((ours, "sharp"), (ours, "severe"), (colmap, "sharp"))
]
table(
    [f"mean of {len(SCENES)} scenes", "planish, sharp", "severe", "COLMAP, sharp"],
    (
        [
            stage,
            *(f"{np.mean([r[stage] for r in c]):.1f}" if stage in c[0] else "" for c in columns),
        ]
        for stage in columns[0][0]
    ),
)
