"""`planish.reconstruct`."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from planish.devices import torch_device
from planish.errors import InputError, ModelError, ReconstructionError
from planish.progress import Progress, no_progress
from planish.report.page import check_page
from planish.report.photos import write_report
from planish.threads import one_torch_thread, thread_count
from planish.views.folders.writer import Extras, check_room, write_folder, write_images
from planish.views.model import PhotoModel
from planish.views.networks.backbone import DEFAULT, load_backbone
from planish.views.perception import Perception
from planish.views.photos.gathering import Album, Source
from planish.views.photos.lenses import checked_intrinsics
from planish.views.reconstruction import Reconstruction
from planish.views.solver import Solver

PathLike = str | os.PathLike[str]


def reconstruct(
    photos: Source | Iterable[Source],
    output: PathLike | None = None,
    *,
    intrinsics: float | Sequence[float] | None = None,
    frames: int | None = None,
    undistort: bool = False,
    glb: bool = False,
    mesh: bool = False,
    report: PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike = DEFAULT,
    steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Reconstruction:
    """Cameras, depth, a cloud and sharper photos, from a folder, a video, files or arrays."""
    threads, extras = thread_count(threads), Extras(undistort, glb, mesh)
    if output is None and extras != Extras():
        raise InputError("undistort, glb and mesh need an output folder")
    if report is not None:
        check_page(Path(report), None if output is None else Path(output))
    album = Album.of(photos, frames)
    given = checked_intrinsics(intrinsics, album.photos)
    if output is not None:
        check_room(Path(output), album.photos, extras)
    perception = load_perception(model, backbone, steps, device)
    if given and perception.backbone.knows_geometry:
        raise InputError("Depth Anything 3 predicts its own intrinsics, and takes none")

    solver, writing = Solver(perception, threads, progress), partial(progress, "writing")
    with one_torch_thread():
        solver.perceive(album)
        try:
            result = solver.solve(given)
        except ReconstructionError as error:
            said = ". ".join([str(error), *(f"Skipped: {why}" for why in solver.skipped[:5])])
            if output is None or (Path(output) / "cameras.json").exists():
                raise ReconstructionError(said) from None
            write_images(Path(output), solver.views, threads, writing)
            raise ReconstructionError(
                f"{said}. Restored photos are in {Path(output) / 'images'}"
            ) from None
        if output is not None:
            write_folder(
                Path(output), result.views, result.sparse, result.cloud, extras, threads, writing
            )
    if report is not None:
        write_report(Path(report), Path(output or report).resolve().stem, result)
    return result


def load_perception(
    model: PathLike | None = None,
    backbone: PathLike = DEFAULT,
    steps: int | None = None,
    device: str = "auto",
) -> Perception:
    if steps is not None and not 0 <= steps <= 1000:
        raise InputError(f"steps must be from 0 to 1000, not {steps}")
    where = torch_device(device)
    with one_torch_thread():
        whole = PhotoModel.load() if model is None else PhotoModel.load(model)
        frozen = load_backbone(backbone).to(where)
    suited = whole.suited_to(frozen)
    foreign = [p.backbone for n, p in whole.parts.items() if p.backbone and n not in suited.parts]
    if foreign and (model is not None or not frozen.knows_geometry):
        raise ModelError(
            f"{model or 'the shipped model'} was trained on the backbone {foreign[0]['name']}, "
            f"and the weights of {frozen.name} differ from that one's"
        )
    needed = ["gauge", "deblurrer"] + ["tracker", "matcher"] * (not frozen.knows_geometry)
    if missing := [name for name in needed if name not in suited.parts]:
        raise ModelError(f"{model} has no {missing[0]}")
    return Perception(suited.to(where), frozen, steps)
