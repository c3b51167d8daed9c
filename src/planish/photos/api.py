"""`planish.reconstruct`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from planish.core.devices import torch_device
from planish.core.errors import InputError, ModelError, ReconstructionError
from planish.core.files import as_path, check_output, writing
from planish.core.progress import Progress, no_progress
from planish.core.threads import one_torch_thread, thread_count
from planish.photos.arguments import check_count
from planish.photos.export.locking import locked
from planish.photos.export.writer import Extras, check_room, holds_model, write_folder, write_images
from planish.photos.features.ransac import poselib
from planish.photos.input.gathering import Album, Source
from planish.photos.input.lenses import checked_intrinsics
from planish.photos.model import PhotoModel
from planish.photos.networks.backbone import load_backbone
from planish.photos.networks.published import DEFAULT
from planish.photos.perception import Perception
from planish.photos.reconstruction import Reconstruction
from planish.photos.report import write_report
from planish.photos.solver import Solver
from planish.report.page import check_page

_MOST_STEPS = 1000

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
    check_count(frames, "frames", 2)
    check_count(threads, "threads", 1)
    if not callable(progress):
        raise InputError(f"progress must be a function, not {progress!r:.80}")
    folder = None if output is None else as_path(output, "the output")
    page = None if report is None else as_path(report, "the report")
    threads, extras = thread_count(threads), Extras(undistort, glb, mesh)
    if not folder and extras.names():
        raise InputError("undistort, glb and mesh need an output folder")
    _check_outputs(folder, page)
    album = Album.of(photos, frames)
    given = checked_intrinsics(intrinsics, album.photos)

    with locked(folder) if folder else nullcontext():
        if folder:
            check_room(folder, album.photos, extras)
        perception = load_perception(model, backbone, steps, device)
        if given and perception.backbone.knows_geometry:
            raise InputError("Depth Anything 3 predicts its own intrinsics, and takes none")
        with one_torch_thread():
            solver = Solver(perception, threads, progress)
            solver.perceive(album)
            result = _solve_into(folder, solver, given, extras)
        if page:
            write_report(page, (folder or page).resolve().stem, result)
    return result


def _check_outputs(folder: Path | None, page: Path | None) -> None:
    if folder:
        check_output(folder, folder=True)
    if page:
        with writing(page):
            check_page(page, folder)
        in_new_folder = not page.parent.is_dir()  # then it is checked as that folder is
        check_output(page, folder=in_new_folder)


def _solve_into(
    folder: Path | None, solver: Solver, intrinsics: Sequence[float], extras: Extras
) -> Reconstruction:
    """If there is no model, the restored photos are written alone, but never over a model."""
    progress = partial(solver.progress, "writing")
    try:
        result = solver.solve(intrinsics)
    except ReconstructionError as error:
        sentences = [str(error), *(f"Skipped: {why}" for why in solver.first_skips())]
        if folder and not holds_model(folder):
            write_images(folder, solver.views, solver.threads, progress)
            sentences.append(f"Restored photos are in {folder / 'images'}")
        raise ReconstructionError(". ".join(sentences)) from None
    if folder:
        result.renewed = write_folder(
            folder, result.views, result.sparse, result.cloud, extras, solver.threads, progress
        )
    return result


def load_perception(
    model: PathLike | None = None,
    backbone: PathLike = DEFAULT,
    steps: int | None = None,
    device: str = "auto",
) -> Perception:
    check_count(steps, "steps", 0, _MOST_STEPS)
    where = torch_device(device)
    with one_torch_thread():
        whole = PhotoModel.load() if model is None else PhotoModel.load(as_path(model, "model"))
        frozen = load_backbone(backbone).to(where)
    if not frozen.knows_geometry:
        poselib()  # its absence is told before the work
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
