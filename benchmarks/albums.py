"""Many views and large photos: time, memory and accuracy on a made-up room."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import PLANISH, SHARED, table
from photos import measured
from PIL import Image

from planish.photos.evaluation.scoring import Outcome, score
from planish.photos.export.scene import Frame, Scene
from planish.photos.simulation.damage import Damage
from planish.photos.training.materials import Materials

RUNS = [(4, (4000, 3000), "sharp"), (4, (4000, 3000), "moderate")]
RUNS += [(20, (640, 480), "moderate"), (200, (640, 480), "moderate")]

workshop = Materials.of([SHARED.parent / "views/train/sceaux_castle", SHARED / "meshes"]).workshop
rows = []
for count, workshop.size, level in RUNS:
    with tempfile.TemporaryDirectory() as folder:
        rng, frames, inputs = np.random.default_rng(1), [], {}
        for index, shot in enumerate(workshop.furnished(np.random.default_rng(5), count)):
            name = f"{index:03}"
            blurred = Damage.of_level(level, workshop.size[0], rng).blur(shot.image)
            Image.fromarray(np.rint(blurred).astype(np.uint8)).save(
                f"{folder}/{name}.jpg", quality=92
            )
            Path(folder, "sharp").mkdir(exist_ok=True)
            frames.append(Frame(Path(folder, "sharp", f"{name}.png"), shot.camera))
            Image.fromarray(shot.image).save(frames[-1].image, compress_level=1)
            inputs[name] = np.asarray(Image.open(f"{folder}/{name}.jpg"))
        printed, cost = measured([*PLANISH, "reconstruct", folder, "-o", f"{folder}/out", "--json"])
        scores = score(Outcome.read(Path(folder, "out")), Scene(Path(folder), frames), inputs)
    figures = (
        cost["seconds"],
        cost["gib"],
        scores["auc30"],
        json.loads(printed)["error"],
        scores["psnr_gain"],
    )
    rows.append([count, "{} x {}".format(*workshop.size), level, *(f"{f:.2f}" for f in figures)])
table(["Views", "Size", "Blur", "Seconds", "Peak GiB", "AUC@30", "Error, px", "PSNR gain"], rows)
