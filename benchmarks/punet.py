"""The PU-Net benchmark: published figures, PD-LTS Light as run here, and the shipped models."""

import json
import subprocess

import numpy as np
from common import MODELS, PLANISH, SHARED, table, timed

import planish

LIGHT = SHARED / "pdlts" / "Denoiseflow-light-FBM.ckpt"

# Mao, Yan, Ma and He, CVPR 2024. Uniformity is for disks of 0.4 % of the area.
PUBLISHED = {
    "chamfer": {
        "Heavy": [17.81, 24.41, 26.99, 4.70, 6.46, 8.63],
        "Light": [18.25, 25.67, 28.49, 4.96, 7.06, 9.18],
    },
    "p2m_published": {
        "Heavy": [4.65, 7.58, 9.67, 2.95, 4.25, 5.81],
        "Light": [4.96, 8.24, 10.34, 3.06, 4.47, 5.92],
    },
    "p2m_exact": {},
    "uniformity": {"Heavy": [0.129, 0.214, 0.208, "-", "-", "-"]},
}


def scores(model):
    command = [
        *PLANISH,
        "evaluate",
        "points",
        "--punet",
        SHARED / "punet",
        "--model",
        model,
        "--json",
    ]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def rows(measured):
    for measure, published in PUBLISHED.items():
        yield from ([measure, f"{name}, published", *row] for name, row in published.items())
        for name, cells in measured.items():
            values = [cell[measure] for cell in cells.values()]
            if measure == "uniformity":  # published for 10,000 points alone
                yield [measure, name, *(f"{v[0]:.4f}" for v in values[:3]), "-", "-", "-"]
            else:
                yield [measure, name, *(f"{v:.2f}" for v in values)]


if __name__ == "__main__":
    measured = {"Light, run here": scores(LIGHT)}
    measured |= {f"planish, {name}": scores(name) for name in MODELS}
    table(["measure", "model", *measured["planish, default"]], rows(measured))
    noisy, light = np.load(SHARED / "punet/test/50k_noise_1.npz")["cow"], planish.load_model(LIGHT)
    seconds = timed(planish.denoise, noisy, light, threads=1)[1]
    print(f"\nPD-LTS Light as run here: {len(noisy) / seconds:,.0f} points per CPU-second")
