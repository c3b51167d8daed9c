"""The README's picture: the simulated scan of `planish sample`, shaded, before and after."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import planish
from planish.geometry import neighbours
from planish.simulation import tripod

clean, rays = tripod.scan(60_000)
noisy = clean + rays * np.random.default_rng(0).normal(0, 0.01, (len(clean), 1))
across, up = -np.arctan2(rays[:, 1], rays[:, 0]), np.arcsin(rays[:, 2])

figure, panels = plt.subplots(1, 2, figsize=(10, 3.05), layout="constrained")
for panel, title, points in zip(
    panels, ("before", "after"), (noisy, planish.denoise(noisy)), strict=True
):
    normals = neighbours.normals(points)
    normals *= -np.sign(np.einsum("ij,ij->i", normals, rays))[:, None]
    shade = normals @ [-0.55, 0.45, 0.7]
    panel.scatter(across, up, s=2.2, c=shade, marker="s", lw=0, cmap="bone", vmin=-0.8, vmax=1.1)
    panel.set(title=title, aspect="equal", xmargin=0, ymargin=0)
    panel.axis("off")
figure.savefig(Path(__file__).parents[1] / "docs" / "before-after.jpg", dpi=110)
