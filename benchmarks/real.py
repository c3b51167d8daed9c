"""Harm and gain on real captures and fine relief, beside the classical filters.

    python benchmarks/real.py [MODEL ...] [--only relief,meshes] [--no-peers] [--sections DIR]

"Left" is the RMS distance to the true surface after a run, over that before it.
"""

import argparse
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from common import MODELS, SHARED, jet, mls, rms, table
from reliefs import SIDE, reliefs
from scipy.interpolate import LinearNDInterpolator

import planish
from planish.geometry import neighbours
from planish.geometry.mesh import Mesh
from planish.points.evaluation.measures import OnMesh
from planish.simulation.scanner import directions

SURVEYS = {  # with the metres in their unit
    "Autzen": ("scans/airborne_autzen_trim.laz", 0.3048),
    "Topography": ("real/airborne_topography.laz", 1),
    "Mixed conifer": ("scans/airborne_mixed_conifer.laz", 1),
}
FRAMES = {"Kinect": "scans/kinect_capture0001.pcd", "stereo": "scans/stereo_table_scene_mug.pcd"}
# Of the scanned and sculpted meshes, those that training leaves out, and the mug.
MESH_KINDS, MUG = ("organic", "object_ycb"), "object_ycb_mug"


@cache
def read(name):
    return planish.read(SHARED / name)


def mesh_of(cloud):
    return Mesh(cloud.xyz, cloud.faces.astype(np.int64))


def left(after, before, truth):
    return rms(OnMesh(after, truth).distances()) / rms(OnMesh(before, truth).distances())


# Each method takes a Cloud and gives its points, or None if it does not apply.


def ours(model, cloud):
    return planish.denoise(cloud, model).xyz


def on_finite(smooth, cloud):
    """In a frame near the origin, since PCL holds float32. Points that it drops stay."""
    rows = np.isfinite(cloud.xyz).all(1)
    result, centre = cloud.xyz.copy(), cloud.xyz[rows].mean(0)
    points = cloud.xyz[rows] - centre
    smoothed = smooth(points)[0]
    if len(smoothed) < len(points):
        nearest = smoothed[neighbours.closest(smoothed, points)]
        dropped = neighbours.nearest(points, 2)[1] > radius_of(points)
        smoothed = np.where(dropped[:, None], points, nearest)
    result[rows] = smoothed + centre
    return result


def radius_of(points):
    return np.median(neighbours.nearest(points, 24)[1])


def bilateral(cloud):
    """OpenCV's, on inverse depth: 15 pixels, 0.01 per metre, 4 pixels."""
    if not (cloud.origin and cloud.origin.organised):
        return None
    inverse = (1 / cloud.xyz[:, 2]).reshape(cloud.origin.grid[::-1])
    smooth = cv2.bilateralFilter(np.nan_to_num(inverse).astype("f4"), 15, 0.01, 4)
    return cloud.xyz * (inverse / smooth).reshape(-1, 1)


def taubin(cloud, rounds):
    if cloud.faces is None:
        return None
    import open3d

    vectors = open3d.utility.Vector3dVector(cloud.xyz), open3d.utility.Vector3iVector(cloud.faces)
    smoothed = np.asarray(
        open3d.geometry.TriangleMesh(*vectors).filter_smooth_taubin(rounds).vertices
    )
    return np.where(np.isfinite(smoothed), smoothed, cloud.xyz)


PEERS = {
    "jet, k = 24": partial(on_finite, partial(jet, k=24)),
    "MLS, 24 neighbours": partial(on_finite, lambda points: mls(points, radius_of(points))),
    "bilateral": bilateral,
    "Taubin x 1": partial(taubin, rounds=1),
    "Taubin x 5": partial(taubin, rounds=5),
}

# Each case yields a name, a Cloud, and a function from the denoised points to named figures.


def survey_harm(cloud, metres, after):
    before, after = (metres * (xyz - cloud.xyz.min(0)) for xyz in (cloud.xyz, after))
    ground = cloud.fields["classification"] == 2
    grid = np.mgrid[: before[:, 0].max(), : before[:, 1].max()].reshape(2, -1).T
    old, new = (LinearNDInterpolator(p[ground, :2], p[ground, 2]) for p in (before, after))
    change = new(grid) - old(grid)
    by_height = np.argsort(-before[:, 2])
    tops = by_height[np.unique(before[by_height, :2] // 5, axis=0, return_index=True)[1]]
    tops = tops[before[tops, 2] - old(before[tops, :2]) > 5]
    return {
        "lift of the ground, cm": 100 * (after - before)[ground, 2].mean(),
        "change of the terrain model, cm": 100 * rms(change[np.isfinite(change)]),
        "tree tops sunk, %": 100 * np.mean(before[tops, 2] - after[tops, 2] > 0.25),
    }


def airborne():
    for name, (path, metres) in SURVEYS.items():
        harm = partial(survey_harm, read(path), metres)
        yield name, read(path), harm
        yield f"{name}, coordinates alone", planish.Cloud(read(path).xyz), harm
    cloud = read(SURVEYS["Autzen"][0])
    ground = cloud.fields["classification"] == 2
    noisy = cloud.xyz + np.random.default_rng(0).normal(0, (0, 0, 0.1 / 0.3048), cloud.xyz.shape)

    def figures(after):
        return {"left": rms((after - cloud.xyz)[ground, 2]) / rms((noisy - cloud.xyz)[ground, 2])}

    yield "Autzen with 10 cm of noise", replace(cloud, xyz=noisy), figures


def relief():
    rng = np.random.default_rng(0)
    for name, (height, sigma) in reliefs(rng).items():
        raster = np.indices((SIDE, SIDE)).reshape(2, -1).T.astype(float)
        for sampling, xy in {"raster": raster, "random": SIDE * rng.random(raster.shape)}.items():
            noise = rng.normal(0, sigma, len(xy))

            def figures(after, height=height, noise=noise):
                """The least distance to the surface is sought within half a pitch."""
                x, y = np.mgrid[-0.5:0.51:0.05, -0.5:0.51:0.05].reshape(2, 1, -1)

                def distances(p):
                    rise = p[:, 2:] - height(p[:, :1] + x, p[:, 1:2] + y)
                    return np.sqrt((x**2 + y**2 + rise**2).min(1))

                return {"left": rms(distances(after)) / rms(distances(figures.before))}

            figures.before = np.column_stack([xy, height(*xy.T) + noise])
            yield f"{name}, {sampling}", planish.Cloud(figures.before), figures


def scans():
    pyramid, truth = read("real/kinect_pyramid.ply"), mesh_of(read("real/kinect_pyramid_truth.ply"))
    yield "Kinect pyramid", pyramid, lambda after: {"left": left(after, pyramid.xyz, truth)}
    bunny = mesh_of(read("real/bunny_truth.ply"))
    for angle in ("000", "045", "090", "180"):
        scan = read(f"real/bunny_{angle}.ply")
        near = OnMesh(scan.xyz, bunny).distances() < 1

        def figures(after, before=scan.xyz, near=near):
            return {"left": left(after[near], before[near], bunny)}

        yield f"bunny {angle}", scan, figures


def flatness(cloud, after):
    """Of the flattest third of the 40-pixel blocks that have nine tenths of their points."""

    def residuals(xyz):
        blocks = xyz.reshape(12, 40, 16, 40, 3).swapaxes(1, 2).reshape(-1, 1600, 3)
        blocks = (block[np.isfinite(block).all(1)] for block in blocks)
        covariances = [np.cov(block.T) for block in blocks if len(block) > 1440]
        return np.sqrt(np.linalg.eigvalsh(covariances)[:, 0])

    before, rows = residuals(cloud.xyz), np.isfinite(cloud.xyz).all(1)
    flat = np.argsort(before)[: len(before) // 3]
    pixels = np.abs(after[rows, :2] / after[rows, 2:] - cloud.xyz[rows, :2] / cloud.xyz[rows, 2:])
    return {
        "plane residual left": np.median(residuals(after)[flat] / before[flat]),
        "off the ray, mrad": 1000 * pixels.max(),
    }


def frames():
    for name, path in FRAMES.items():
        yield f"{name} frame", read(path), partial(flatness, read(path))


def meshes():
    from planish.points.training.shapes import Shape

    rng = np.random.default_rng(0)
    for path in sorted((SHARED / "meshes").glob("*.ply")):
        if path.stem != MUG and not (
            Shape(path.stem).held_out and path.stem.startswith(MESH_KINDS)
        ):
            continue
        cloud = read(path)
        truth = mesh_of(cloud)
        edge = np.median(truth.edge_lengths)
        noise = rng.normal(0, 0.2 * edge, (len(cloud), 1)) * truth.vertex_normals

        def drift(after, cloud=cloud, edge=edge):
            return {"clean: drift, edges": rms(np.linalg.norm(after - cloud.xyz, axis=1)) / edge}

        def figures(after, truth=truth, noisy=cloud.xyz + noise):
            before, now = (
                (np.einsum("ij,ij->i", Mesh(xyz, truth.faces).normals, truth.normals) < 0).sum()
                for xyz in (noisy, after)
            )
            return {"noisy: left": left(after, noisy, truth), "noisy: flipped, more": now - before}

        yield path.stem, cloud, drift
        yield path.stem, replace(cloud, xyz=cloud.xyz + noise), figures


def outliers_of(method, cloud):
    """By a model's name, or by Open3D's statistical filter at its usual settings."""
    if method:
        return planish.estimate(cloud, method)["stray"] > 0.5
    import open3d

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.xyz - cloud.xyz[0]))
    return ~np.isin(np.arange(len(cloud)), points.remove_statistical_outlier(20, 2)[1])


def flying_pixels(step, sensor, rng):
    """A disc and a square at 2.5 m, `step` before a wall. Returns the points, and which fly."""
    u, v = (np.indices((120, 160)).reshape(2, -1) - [[60], [80]]) * 0.002
    disc = np.hypot(u, v - 0.07) - 0.06
    square = np.maximum(np.abs(u), np.abs(v + 0.08)) - 0.0503
    behind = np.clip(np.minimum(disc, square) / 0.002 + 0.5, 0, 1)  # the share of the beam
    flying = (behind > 0) & (behind < 1)
    depth = 2.5 + step * np.where(flying, rng.uniform(0.1, 0.9, len(u)), behind)
    rays = np.column_stack([u, v, np.ones(len(u))])
    if sensor != "depth camera":
        rays = directions(v + 0.2, u + 0.1)
        rays /= rays @ directions(np.array(0.2), np.array(0.1)).T
    points = rays * rng.normal(depth, 0.001)[:, None]
    return points + (sensor == "unknown") * np.array([10, 20, 1.5]), flying


def outlier_rows(models):
    def row(name, cloud, measure):
        return [name, *(f"{measure(outliers_of(model, cloud)):.2f}" for model in models)]

    for path in sorted(SHARED.glob("real/snow_*.bin")):
        snow = np.isin(np.arange(len(read(path))), np.load(path.with_name(f"{path.stem}_rows.npy")))
        yield row(f"{path.stem}: IoU", read(path), lambda m, t=snow: (m & t).sum() / (m | t).sum())
    clear = read("scans/restricted/automotive_kitti_000000.bin")
    yield row("KITTI in clear weather: % marked", clear, lambda marked: 100 * marked.mean())
    for name, (path, _) in SURVEYS.items():
        ground = read(path).fields["classification"] == 2
        yield row(f"{name}: class 2 marked", read(path), lambda m, g=ground: m[g].sum())
    for sensor in ("depth camera", "scanner", "unknown"):
        for step in (0.05, 0.15, 0.5):
            points, flying = flying_pixels(step, sensor, np.random.default_rng(0))
            title = f"flying pixels, {sensor}, {100 * step:.0f} cm: F1"
            yield row(
                title,
                planish.Cloud(points),
                lambda m, t=flying: 2 * (m & t).sum() / (m.sum() + t.sum()),
            )


CASES = {each.__name__: each for each in (airborne, relief, scans, frames, meshes)}


def draw_sections(path, name, cloud, results):
    """A slice along x through the middle, at full density, with heights to their own scale."""
    import matplotlib.pyplot as plt

    rows = np.flatnonzero(np.isfinite(cloud.xyz).all(1))
    points = cloud.xyz[rows]
    middle = points[neighbours.closest(points, np.median(points, axis=0)[None])[0]]
    rows = rows[np.argsort(np.linalg.norm(points - middle, axis=1))[:6000]]
    axes = np.linalg.svd(cloud.xyz[rows] - cloud.xyz[rows].mean(0), full_matrices=False)[2]
    rows = rows[np.argsort(np.abs((cloud.xyz[rows] - middle) @ axes[1]))[:200]]
    figure, plots = plt.subplots(len(results), figsize=(12, 2.5 * len(results)), squeeze=False)
    for (plot,), (method, after) in zip(plots, results.items(), strict=True):
        for xyz, colour in ((cloud.xyz, "0.7"), (after, "C3")):
            plot.plot(*((xyz[rows] - middle) @ axes[::2].T).T, ".", color=colour, markersize=4)
        plot.set_title(f"{name}: {method}", loc="left")
    figure.tight_layout()
    figure.savefig(path, dpi=70)
    plt.close(figure)


def compare(case, methods, sections):
    rows = {}
    for number, (name, cloud, figures) in enumerate(CASES[case]()):
        results = {title: method(cloud) for title, method in methods.items()}
        results = {title: after for title, after in results.items() if after is not None}
        for title, after in results.items():
            for measure, value in figures(after).items():
                rows.setdefault((name, measure), {})[title] = value
        if sections:
            draw_sections(sections / f"{case}-{number}.png", name, cloud, results)
    titles = [title for title in methods if any(title in row for row in rows.values())]
    for measure in dict.fromkeys(measure for _, measure in rows) if case != "airborne" else ():
        values = [
            [row.get(t, np.nan) for t in titles] for k, row in rows.items() if k[1] == measure
        ]
        for name, summary in (("mean", np.mean), ("worst", np.max)):
            rows[name, measure + " "] = dict(zip(titles, summary(values, axis=0), strict=True))
    cells = ([*key, *(f"{row.get(t, np.nan):.2f}" for t in titles)] for key, row in rows.items())
    table([case, "", *titles], cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--only", type=lambda text: text.split(","), default=[*CASES, "outliers"])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--sections", type=Path, help="a folder for pictures before and after")
    asked = parser.parse_args()
    chosen = {Path(model).name: partial(ours, model) for model in asked.models}
    if asked.sections:
        asked.sections.mkdir(exist_ok=True)
    for case in asked.only:
        if case == "outliers":
            peer = {} if asked.no_peers else {"Open3D": None}
            table([case, *chosen, *peer], outlier_rows([*asked.models, *peer.values()]))
        else:
            compare(case, chosen | ({} if asked.no_peers else PEERS), asked.sections)
