"""`planish evaluate points`."""

import argparse
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, show_json, show_table
from planish.core.errors import InputError

_EXAMPLES = """\
  planish evaluate points clean.ply --reference truth.ply --reference surface.off
  planish evaluate points --punet punet/ --model light.ckpt
  planish evaluate points --punet punet/ --results my-method/ --json"""

_COLUMNS = ["Chamfer", "P2M published", "P2M exact", "uniformity 0.4 %", "0.6", "0.8", "1.0", "1.2"]


def add(kinds: Any) -> None:
    parser = options.command(kinds, "points", "score a cloud, a model or a method", _EXAMPLES)
    parser.set_defaults(run=run)
    subject = parser.add_mutually_exclusive_group(required=True).add_argument
    subject("cloud", nargs="?", type=Path, help="a point file to score")
    subject(
        "--punet", type=Path, metavar="FOLDER", help="the PU-Net benchmark, to score a model on"
    )
    add = parser.add_argument
    add("--reference", type=Path, action="append", default=[], help="the clean cloud or the mesh")
    add("--results", type=Path, metavar="FOLDER", help="score these in place of a model's")
    add("--cells", nargs="+", metavar="CELL", help="such as 10k_noise_1 (default: all six)")
    options.add_model(parser)


def run(arguments: argparse.Namespace) -> int:
    results = _benchmark(arguments) if arguments.punet else _cloud(arguments)
    if arguments.json:
        show_json(results if arguments.punet else next(iter(results.values())))
        return 0
    rows: list[list[str]] = [["", *_COLUMNS]]
    for name, scores in results.items():
        distances = (f"{scores[key]:.2f}" for key in ("chamfer", "p2m_published", "p2m_exact"))
        cells = [*distances, *(f"{value:.3f}" for value in scores["uniformity"])]
        rows.append([name, *(cell.replace("nan", "-") for cell in cells)])
    show_table(rows)
    print("Distances are squared, in the unit sphere, times 1e5. Uniformity is times 10.")
    if "rms" in scores:
        print(f"RMS distance to the reference, in the files' units: {scores['rms']:.4g}")
    return 0


def _cloud(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    from planish.core.threads import ThreadPool, thread_count
    from planish.geometry.mesh import Mesh
    from planish.geometry.neighbours import to_cloud
    from planish.io.references import read_points, read_shape
    from planish.points.evaluation.measures import OnMesh, Scores

    if arguments.model or arguments.results or arguments.cells:
        raise InputError(
            "--model, --results and --cells go with --punet. A cloud is scored as it is"
        )
    shapes = [read_shape(path) for path in arguments.reference]
    meshes, clouds = (
        [s for s in shapes if isinstance(s, Mesh)],
        [s for s in shapes if not isinstance(s, Mesh)],
    )
    if not shapes or meshes[1:] or clouds[1:]:
        raise InputError("give --reference a clean cloud, a mesh, or one of each")
    points = read_points(arguments.cloud)
    with ThreadPool(thread_count(arguments.threads)) as pool:
        on_mesh = OnMesh(points, meshes[0], pool) if meshes else None
        gaps = on_mesh.distances() if on_mesh else to_cloud(points, clouds[0], pool)
        scores = Scores.of(points, next(iter(clouds), None), on_mesh, pool)
    return {arguments.cloud.name: {**asdict(scores), "rms": float((gaps**2).mean() ** 0.5)}}


def _benchmark(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    from planish.core.threads import thread_count
    from planish.points.api import denoise
    from planish.points.evaluation import punet
    from planish.points.loading import load_model

    if arguments.reference or (arguments.results and arguments.model):
        raise InputError("--punet scores either --model or --results, against its own references")
    model = load_model(arguments.model, arguments.device)
    method: punet.Method = lambda cell, name, noisy: denoise(noisy, model, threads=1)  # noqa: E731
    method = punet.from_folder(arguments.results) if arguments.results else method
    with closing(Progress(arguments, " shapes")) as progress:
        cells, threads = arguments.cells or punet.CELLS, thread_count(arguments.threads)
        return {
            c: asdict(s)
            for c, s in punet.evaluate(arguments.punet, method, cells, threads, progress)
        }
