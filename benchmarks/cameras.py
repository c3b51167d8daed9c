"""How many written cameras are wrong, on hard scenes and subsets of them, and what grades say.

`python benchmarks/cameras.py SCENE...` runs on other scene folders.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import SHARED, table

import planish
from planish.photos.evaluation import measures
from planish.photos.export.dataset import Dataset

HARD = (
    *("benchmark/mipnerf360_kitchen", "benchmark/strecha_castle"),
    *("train/alicevision_buddha", "train/hololens_room"),
)
MOST_VIEWS = 24  # of a scene, evenly spaced
GRADES = ("good", "fair", "weak")


def subsets(count):
    """All views, each other one, and two thirds of them in a random order."""
    shuffled = np.random.default_rng(0).permutation(count)[: 2 * count // 3]
    return {"all": range(count), "each other": range(0, count, 2), "shuffled": shuffled}


def trial(scene):
    """The grade and the true error in degrees of each camera, for each model from the largest."""
    try:
        result = planish.reconstruct([view.image for view in scene.views], cameras_only=True)
    except planish.ReconstructionError:
        return [[]]
    return [
        graded(cameras, result, scene)
        for cameras in (result.cameras, *(other.cameras for other in result.others))
    ]


def graded(cameras, result, scene):
    poses = [(c.world_to_camera, scene.views[i].camera.world_to_camera) for i, c in cameras.items()]
    errors = measures.camera_errors(*zip(*poses, strict=True))
    return list(zip((result.views[i].grade for i in cameras), errors, strict=True))


def main():
    rows, written = [], []
    for folder in map(Path, sys.argv[1:] or (SHARED.parent / "views" / name for name in HARD)):
        scene = Dataset.read(folder)
        scene.views = scene.views[:: -(-len(scene.views) // MOST_VIEWS)]
        for name, chosen in subsets(len(scene.views)).items():
            own, *others = trial(replace(scene, views=[scene.views[index] for index in chosen]))
            further = [camera for model in others for camera in model]
            right = [sum(e <= measures.WRONG_CAMERA for _, e in each) for each in (own, further)]
            wrong = len(own + further) - sum(right)
            rows.append([f"{folder.name}, {name}", len(chosen), *right, wrong])
            print(*rows[-1], file=sys.stderr)
            written += own
    total = np.sum([row[1:] for row in rows], 0)
    table(
        ["", "Views", "Right, in the largest model", "In further models", "Wrong"],
        [*rows, ["all", *total]],
    )
    by_grade = {grade: [error for own, error in written if own == grade] for grade in GRADES}
    table(
        ["Grade", "Cameras", "Median error, degrees", "90th percentile"],
        ([g, len(e), *np.quantile(e, (0.5, 0.9)).round(1)] for g, e in by_grade.items() if e),
    )


if __name__ == "__main__":
    main()
