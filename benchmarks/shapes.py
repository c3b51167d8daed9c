"""Noise left at sharp edges, in thin walls and in sparse clouds, on shapes not trained on."""

from functools import partial

import numpy as np
from common import MODELS, SHARED, jet, mls, ours, rms, table

from planish.geometry import neighbours
from planish.points.evaluation.measures import OnMesh
from planish.points.training.shapes import load_shapes
from planish.simulation import solids

rng = np.random.default_rng(0)
shapes = [shape for shape in load_shapes([SHARED / "meshes"]) if shape.held_out]


def edges(mesh):
    """Only points with a face at over 45 degrees among their eight nearest count."""
    points, faces = mesh.sample_poisson_disk(12_000, rng)
    normals = mesh.normals[faces]
    turns = np.einsum("ia,ika->ik", normals, normals[neighbours.nearest(points, 8)[0]])
    near = np.abs(turns).min(1) < 0.5**0.5
    return mesh, points + rng.normal(0, 0.5 * neighbours.spacing(points), points.shape), near


def wall(thickness):
    """A cup whose wall is that many times the noise, which is about one spacing."""
    inner = 0.5 - 0.015 * thickness
    mesh = solids.lathe([0, 0.5, 0.5, inner, inner, 0], [0, 0, 1, 1, 0.2, 0.2], 96)
    points = mesh.sample_poisson_disk(20_000, rng)[0]
    return mesh, points + rng.normal(0, 0.015, points.shape), points[:, 2] > 0.25


def sparse(mesh):
    return mesh, mesh.sample(2000, rng)[0] + rng.normal(0, 0.015, (2000, 3)), slice(None)


def left(method, case):
    """MLS drops points, so each result is matched to the point that it came from or lies by."""
    mesh, noisy, counted = case
    result = method(noisy)[0]
    if len(result) < len(noisy):
        result = result[neighbours.closest(result, noisy)]
    return rms(OnMesh(result[counted], mesh).distances()) / rms(
        OnMesh(noisy[counted], mesh).distances()
    )


def smoothed(points, k):
    return mls(points, np.median(neighbours.nearest(points, k)[1]))


columns = {
    "CAD edges": [edges(shape.mesh) for shape in shapes if shape.name.startswith("cad")],
    "wall of 3 x noise": [wall(3)],
    "of 5 x": [wall(5)],
    "sparse": [sparse(shape.mesh) for shape in shapes],
}
methods = {f"planish, {name}": [partial(ours, model=name)] for name in MODELS}
methods["CGAL jet, best k"] = [partial(jet, k=k) for k in (8, 16, 32, 64)]
methods["PCL MLS, best radius"] = [partial(smoothed, k=k) for k in (8, 16, 32, 64)]


def least(settings, cases):
    return f"{min(np.mean([left(method, case) for case in cases]) for method in settings):.2f}"


table(
    ["", *columns],
    ([name, *(least(each, cases) for cases in columns.values())] for name, each in methods.items()),
)
