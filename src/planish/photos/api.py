"""`planish.reconstruct`: checking its arguments, running the method, and writing the result."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from planish.core.errors import InputError, ReconstructionError
from planish.core.files import as_path, check_output, writing
from planish.core.progress import Progress, no_progress
from planish.core.threads import one_torch_thread, thread_count
from planish.photos.arguments import check_count
from planish.photos.export.locking import locked
from planish.photos.export.writer import Extras, check_room, holds_model, write_folder, write_images
from planish.photos.frontend import Frontend, run_frontend
from planish.photos.inference import load_inference
from planish.photos.input.intrinsics import checked_intrinsics
from planish.photos.input.photo_set import PhotoSet, Source, first_skips
from planish.photos.networks.published import DEFAULT
from planish.photos.pipeline import solve
from planish.photos.reconstruction import Reconstruction
from planish.photos.report import write_report
from planish.report.page import check_page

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
    photo_set = PhotoSet.of(photos, frames)
    given = checked_intrinsics(intrinsics, photo_set.photos)

    with locked(folder) if folder else nullcontext():
        if folder:
            check_room(folder, photo_set.photos, extras)
        inference = load_inference(model, backbone, steps, device)
        if given and inference.backbone.predicts_geometry:
            raise InputError("Depth Anything 3 predicts its own intrinsics, and takes none")
        with one_torch_thread():
            frontend = run_frontend(photo_set, inference, threads, progress)
            on_written = partial(progress, "writing")
            try:
                result = solve(frontend, inference, threads, given, progress)
            except ReconstructionError as error:
                raise _without_model(error, frontend, folder, threads, on_written) from None
            if folder:
                result.renewed = write_folder(
                    folder, result.views, result.sparse, result.cloud, extras, threads, on_written
                )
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


def _without_model(
    error: ReconstructionError,
    frontend: Frontend,
    folder: Path | None,
    threads: int,
    progress: Callable[[int, int], None],
) -> ReconstructionError:
    """Write the restored photos alone, but never over a model, and give the error to raise."""
    sentences = [str(error), *(f"Skipped: {why}" for why in first_skips(frontend.skips))]
    if folder and not holds_model(folder):
        write_images(folder, frontend.views, threads, progress)
        sentences.append(f"Restored photos are in {folder / 'images'}")
    return ReconstructionError(". ".join(sentences))
