"""Many views and large photos: time, memory and accuracy on a made-up room."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import PLANISH, SHARED, table
from photos import measured
from PIL import Image

from planish.photos.evaluation.scoring import Estimate, score
from planish.photos.export.dataset import Dataset, DatasetView
from planish.photos.simulation.degradation import SimulatedPsf
from planish.photos.training.data import TrainingData

RUNS = [(4, (4000, 3000), "sharp"), (4, (4000, 3000), "moderate")]
RUNS += [(20, (640, 480), "moderate"), (200, (640, 480), "moderate")]

generator = TrainingData.of(
    [SHARED.parent / "views/train/sceaux_castle", SHARED / "meshes"]
).generator
rows = []
for count, generator.size, level in RUNS:
    with tempfile.TemporaryDirectory() as folder:
        rng, views, inputs = np.random.default_rng(1), [], {}
        for index, rgbd in enumerate(generator.rendered_views(np.random.default_rng(5), count)):
            name = f"{index:03}"
            blurred = SimulatedPsf.of_level(level, generator.size[0], rng).blur(rgbd.image)
            Image.fromarray(np.rint(blurred).astype(np.uint8)).save(
                f"{folder}/{name}.jpg", quality=92
            )
            Path(folder, "sharp").mkdir(exist_ok=True)
            views.append(DatasetView(Path(folder, "sharp", f"{name}.png"), rgbd.camera))
            Image.fromarray(rgbd.image).save(views[-1].image, compress_level=1)
            inputs[name] = np.asarray(Image.open(f"{folder}/{name}.jpg"))
        printed, cost = measured([*PLANISH, "reconstruct", folder, "-o", f"{folder}/out", "--json"])
        scores = score(Estimate.read(Path(folder, "out")), Dataset(Path(folder), views), inputs)
    figures = (
        cost["seconds"],
        cost["gib"],
        scores["auc30"],
        json.loads(printed)["error"],
        scores["psnr_gain"],
    )
    rows.append([count, "{} x {}".format(*generator.size), level, *(f"{f:.2f}" for f in figures)])
table(["Views", "Size", "Blur", "Seconds", "Peak GiB", "AUC@30", "Error, px", "PSNR gain"], rows)
