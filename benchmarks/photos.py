"""Reconstruction beside COLMAP, both as a user would run them, on the ten benchmark scenes.

`--levels sharp --cameras-only` times the same job for both.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LEVELS = ("sharp", "moderate", "severe", "hard")
MEASURES = {
    "auc30": ("Pose AUC@30", 1),
    "auc5": ("Pose AUC@5", 1),
    "paper_auc30": ("GARD's AUC@30", 1),
    "posed": ("Views posed, %", 0),
    "wrong": ("Of those, over 15 degrees off, %", 0),
    "seconds": ("Seconds a scene", 1),
    "cpu": ("CPU-seconds a scene", 1),
    "gib": ("Peak GiB", 1),
    "reprojection": ("Reprojection error, px", 2),
    "psnr": ("PSNR, dB", 2),
    "psnr_gain": ("PSNR gain, dB", 2),
    "ssim": ("SSIM", 3),
    "absrel": ("Depth AbsRel", 3),
    "delta1": ("Depth δ1, %", 1),
    "coverage": ("Depth coverage, %", 1),
    "accuracy": ("Cloud accuracy, m", 3),
    "completeness": ("Cloud completeness, m", 3),
    "fscore": ("Cloud F-score", 1),
}


def colmap(photos, output, finished=lambda stage: None):
    """Its defaults, with one camera for all photos. The largest model is kept."""
    import pycolmap

    database = output / "database.db"
    pycolmap.extract_features(database, photos, camera_mode=pycolmap.CameraMode.SINGLE)
    finished("encoding")
    pycolmap.match_exhaustive(database)
    finished("matching")
    if models := pycolmap.incremental_mapping(database, photos, output).values():
        (output / "sparse/0").mkdir(parents=True)
        max(models, key=lambda model: model.num_reg_images()).write(output / "sparse/0")
    finished("placing cameras")


# A child's peak memory starts at its parent's, so a small process stands between.
GO_BETWEEN = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, file=sys.stderr)
"""


def measured(command):
    """A command's standard output, seconds, CPU-seconds and peak memory."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", GO_BETWEEN, *command], capture_output=True)
    cpu, gib = map(float, done.stderr.split())
    return done.stdout, {"seconds": time.perf_counter() - start, "cpu": cpu, "gib": gib}


def trial(method, scene, level, options):
    from common import PLANISH
    from PIL import Image

    from planish.photos.evaluation.benchmark import degraded
    from planish.photos.evaluation.scoring import Estimate, score
    from planish.photos.export.dataset import Dataset

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as made:
        photos, inputs = scene.folder / level, degraded(scene, level)
        if not photos.is_dir():
            photos = Path(made)
            for name, image in inputs.items():
                Image.fromarray(image).save(photos / f"{name}.png")
        ours = [*PLANISH, "reconstruct", photos, *options, "--json", "-o"]
        theirs = [sys.executable, __file__, "--colmap", photos]
        printed, cost = measured([*(ours if method == "planish" else theirs), folder])
        cost |= (
            {"reprojection": json.loads(printed)["error"]}
            if method == "planish" and printed
            else {}
        )
        estimate = Estimate.read(Path(folder)) if Dataset.exists_in(Path(folder)) else Estimate()
        scores = score(estimate, scene, inputs) | cost
    print(json.dumps([method, scene.folder.name, level, scores]), file=sys.stderr)
    return scores


def main(levels, options):
    from common import SHARED, table  # not at the top, where COLMAP's run would import it too

    from planish.photos.evaluation.benchmark import scenes_in
    from planish.photos.evaluation.scoring import mean

    scenes = scenes_in(SHARED.parent / "views/benchmark")
    columns = [(method, level) for method in ("planish", "COLMAP") for level in levels]
    results = {column: [] for column in columns}
    for scene in scenes:  # in turns, so that both meet the same load
        for method, level in columns:
            results[method, level].append(trial(method, scene, level, options))
    means, headings = [mean(own) for own in results.values()], [", ".join(c) for c in columns]
    table(
        ["", *headings],
        (
            [name, *(f"{m[key]:.{digits}f}" if key in m else "-" for m in means)]
            for key, (name, digits) in MEASURES.items()
        ),
    )
    for key in ("auc30", "cpu"):
        table(
            [MEASURES[key][0].removesuffix(" a scene"), *headings],
            (
                [scene.folder.name, *(f"{own[index][key]:.1f}" for own in results.values())]
                for index, scene in enumerate(scenes)
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=LEVELS[:3])
    parser.add_argument("--cameras-only", action="store_true")
    parser.add_argument("--colmap", nargs=2, type=Path, help="only run that, on PHOTOS into OUTPUT")
    asked = parser.parse_args()
    if asked.colmap:
        colmap(*asked.colmap)
    else:
        main(asked.levels, ["--cameras-only"] * asked.cameras_only)
