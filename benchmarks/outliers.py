"""F1 for planted outliers, beside Open3D's statistical filter at its best for each cloud."""

import numpy as np
import open3d
from common import SHARED, table

import planish
from planish.geometry import neighbours
from planish.simulation import tripod

rng = np.random.default_rng(0)


def planted(points, near):
    """With 2 % outliers, in the box or near the surfaces, each five local spacings clear."""
    local = neighbours.nearest(points, 5)[1] / 1.65
    rows = rng.integers(len(points), size=len(points) // 4)
    outliers = points[rows] + rng.normal(0, 12, (len(rows), 3)) * local[rows, None]
    outliers = outliers if near else rng.uniform(points.min(0), points.max(0), outliers.shape)
    closest = neighbours.closest(points, outliers)
    clear = np.linalg.norm(outliers - points[closest], axis=1) > 5 * local[closest]
    outliers = outliers[clear][: len(points) // 50]
    return np.vstack([points, outliers]), np.arange(len(points) + len(outliers)) >= len(points)


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def best_open3d(points, truth):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    best = 0
    for k in (3, 5, 10, 20, 50):
        for ratio in (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4):
            found = np.ones(len(points), bool)
            found[cloud.remove_statistical_outlier(k, ratio)[1]] = False
            best = max(best, f1(found, truth))
    return best


def clouds():
    clean, rays = tripod.scan(40_000)
    sigma = 0.5 * neighbours.spacing(clean)
    yield "simulated tripod", clean + rays * rng.normal(0, sigma, (len(clean), 1))
    for name in ("terrestrial_room.pcd", "terrestrial_pump.e57", "airborne_autzen_trim.laz"):
        if (SHARED / "scans" / name).exists():
            points = planish.read(SHARED / "scans" / name).xyz
            yield name, np.unique(points[np.isfinite(points).all(1)], axis=0)


def row(name, points):
    cells = [name]
    for near in (False, True):
        noisy, truth = planted(points - points.mean(0), near)
        ours = f1(planish.estimate(noisy)["stray"] > 0.5, truth)
        cells += [f"{ours:.3f}", f"{best_open3d(noisy, truth):.3f}"]
    return cells


header = ["", "in the box: planish", "Open3D", "near surfaces: planish", "Open3D"]
table(header, (row(*cloud) for cloud in clouds()))
