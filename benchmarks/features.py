"""Seconds for each feature on points, on two threads, beside a peer or a plain baseline."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import open3d
import scipy.spatial
import torch
from common import PLANISH, command, survey, table, wall

import planish
from planish.core.arrays import unit
from planish.core.threads import ThreadPool, one_torch_thread
from planish.geometry import neighbours
from planish.points.backends.tensors import TensorBackend
from planish.points.evaluation import measures
from planish.points.model.network import with_rotations
from planish.points.training.backend import GradientBackend
from planish.points.training.crops import Crops
from planish.points.training.graph import GraphLearner, batch_for
from planish.points.training.recipe import Recipe
from planish.points.training.targets import by_kernels
from planish.simulation import solids, tripod


def commands(cloud, folder):
    source, result, page = (Path(folder, name) for name in ("in.laz", "out.laz", "page.html"))
    planish.write(source, cloud)
    denoise = partial(command, *PLANISH, "denoise", source, "-o", result, "--overwrite")
    pdal = partial(command, "pdal", "translate", source, result)
    yield "`denoise`", denoise(), "PDAL, copying", pdal()
    yield "`denoise --model fast`", denoise("--model", "fast"), "", None
    yield "`--outliers mark`", denoise("--outliers", "mark"), "", None
    yield "`--add normals`", denoise("--add", "normals"), "", None
    for name, stage in (("outliers", "outlier"), ("normals", "normal")):
        alone = command(*PLANISH, name, source, "-o", result, "--overwrite")
        yield f"`{name}`", alone, "PDAL", pdal(stage)
    yield "`--report`", denoise("--report", page), "", None
    yield "`info`", command(*PLANISH, "info", source), "PDAL", command("pdal", "info", source)


def in_open3d(points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def estimates(points):
    def normals():
        in_open3d(points).estimate_normals()

    def outliers():
        in_open3d(points).remove_statistical_outlier(20, 2)

    yield "`estimate_normals`", partial(planish.estimate_normals, points), "Open3D", normals
    yield "`find_outliers`", partial(planish.find_outliers, points), "Open3D", outliers
    for model in ("default", "fast"):
        yield f"`estimate`, {model}", partial(planish.estimate, points, model), "", None


def normal_errors():
    """The mean angle in degrees on the simulated scan, against the gradient of its distance."""
    clean, rays = tripod.scan(40_000)
    outside, spacing = clean - 1e-5 * rays, neighbours.spacing(clean)
    rises = [
        tripod.distance(outside + step) - tripod.distance(outside) for step in 1e-8 * np.eye(3)
    ]
    truth, rng = unit(np.column_stack(rises)), np.random.default_rng(0)
    for noise in (0, 0.2, 0.5, 1):
        points = clean + rays * rng.normal(0, noise * spacing, (len(clean), 1))
        (peer := in_open3d(points)).estimate_normals()
        found = planish.estimate_normals(points), planish.estimate(points)["normal"], peer.normals
        cosines = (np.abs((truth * normals).sum(1)).clip(0, 1) for normals in found)
        yield [noise, *(f"{np.degrees(np.arccos(each)).mean():.2f}" for each in cosines)]


def scores(count):
    rng = np.random.default_rng(0)
    mesh = solids.random_site(rng)
    clean = mesh.sample(count, rng)[0]
    noisy = clean + rng.normal(0, 0.002, clean.shape)
    on_mesh = partial(measures.OnMesh, noisy, mesh, pool := ThreadPool(2))

    def chamfer():
        for a, b in ((clean, noisy), (noisy, clean)):
            scipy.spatial.KDTree(a).query(b, workers=-1)

    def distance():
        scene = open3d.t.geometry.RaycastingScene()
        scene.add_triangles(mesh.vertices.astype("f4"), mesh.faces.astype("u4"))
        scene.compute_distance(noisy.astype("f4"))

    yield "Chamfer", partial(measures.chamfer, noisy, clean, pool), "SciPy", chamfer
    yield "distance to a mesh", lambda: on_mesh().distances(), "Open3D", distance
    yield "P2M exact", lambda: on_mesh().point_to_mesh(published=False), "", None
    yield "uniformity", lambda: on_mesh().uniformity(), "", None


def training():
    model, rng, source = planish.load_model(), np.random.default_rng(0), Crops([], 768)
    crops = [source.draw(rng) for _ in range(3)]
    learner = GraphLearner(Recipe(), model, "cpu", resumed=False)
    batch = batch_for(learner.architecture, crops, rng)

    def step(ops):
        weights = with_rotations(learner.weights, torch)
        learner.loss_on(ops, by_kernels, weights, batch, len(crops), skip=True).backward()

    with one_torch_thread():
        return [wall(step, ops) for ops in (GradientBackend(), TensorBackend("cpu"))]


def column(count, folder):
    cloud = survey(count)
    for name, ours, peer, theirs in (
        *commands(cloud, folder),
        *estimates(cloud.xyz),
        *scores(count),
    ):
        runs = (run for run in (ours, theirs) if run)
        yield name, peer, " / ".join(f"{wall(run, repeats=2):.3g}" for run in runs)


with tempfile.TemporaryDirectory() as folder:
    small, large = list(column(10_000, folder)), column(500_000, folder)
    rows = ([*a, b[2]] for a, b in zip(small, large, strict=True))
    table(["planish / peer", "peer", "10,000 points", "500,000"], rows)
table(["noise, spacings", "`estimate_normals`", "`estimate`", "Open3D"], normal_errors())
print("\nThe gradient of three crops: {:.3f} s, or {:.3f} s in plain PyTorch".format(*training()))
