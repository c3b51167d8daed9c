"""`planish.reconstruct`: checking its arguments, running the method, and writing the result."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from planish.core.errors import InputError, ReconstructionError
from planish.core.files import as_path, check_output
from planish.core.progress import Progress, check_progress, no_progress
from planish.core.threads import one_torch_thread, thread_count
from planish.photos.arguments import check_count, check_flags, listed_names
from planish.photos.assembly import assembled
from planish.photos.classical import NOT_EXAMINED, classical_cameras, plain_views
from planish.photos.editing import place_of
from planish.photos.export.locking import locked
from planish.photos.export.writer import Extras, check_room, holds_model, write_images
from planish.photos.features.ransac import poselib
from planish.photos.input.intrinsics import checked_intrinsics
from planish.photos.input.masks import Mask, masks_of
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import PhotoSet, Source, first_skips
from planish.photos.known import KnownCameras
from planish.photos.loading import Stages, load_photos
from planish.photos.mesh.options import MeshOptions
from planish.photos.mvs.quality import DEFAULT_QUALITY, magnification
from planish.photos.networks.published import DEFAULT
from planish.photos.posing import Options
from planish.photos.reconstruction import Reconstruction, load_reconstruction
from planish.photos.view import DROPPED, View
from planish.photos.world import Distance
from planish.report.page import check_page

if TYPE_CHECKING:
    from planish.photos.frontend import Frontend
    from planish.photos.inference import Inference

PathLike = str | os.PathLike[str]


def reconstruct(
    photos: Source | Iterable[Source],
    output: PathLike | None = None,
    *,
    intrinsics: float | Sequence[float] | None = None,
    cameras: PathLike | None = None,
    refine_cameras: bool = False,
    masks: PathLike | None = None,
    distance: tuple[str, str, float] | None = None,
    upright: bool = False,
    gps: bool = True,
    frames: int | None = None,
    quality: str = DEFAULT_QUALITY,
    cameras_only: bool = False,
    resume: PathLike | None = None,
    drop: str | Iterable[str] = (),
    undistort: bool = False,
    glb: bool = False,
    mesh: bool = False,
    faces: int | None = None,
    region: Sequence[float] | None = None,
    jpeg: bool = False,
    report: PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike = DEFAULT,
    steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Reconstruction:
    """Cameras, depth, a cloud and sharper photos, from a folder, a video, files or arrays.

    With `resume`, the folder of an earlier run, `photos` are added to it and may be empty.
    """
    check_count(frames, "frames", 2)
    check_count(threads, "threads", 1)
    check_flags(refine_cameras=refine_cameras, upright=upright, gps=gps, cameras_only=cameras_only)
    check_progress(progress)
    magnification(quality)
    folder = None if output is None else as_path(output, "the output")
    page = None if report is None else as_path(report, "the report")
    threads, extras = (
        thread_count(threads),
        Extras(undistort, glb, mesh, jpeg, MeshOptions.asked(mesh, faces, region)),
    )
    dropped, apart = listed_names(drop, "drop"), Distance.checked(distance)
    for is_wrong, message in (
        (
            not folder and (extras.names() or jpeg),
            "undistort, glb, mesh and jpeg need an output folder",
        ),
        (cameras_only and mesh, "a mesh needs depth, which is not measured for cameras only"),
        (cameras and resume, "a resumed folder has its cameras, and takes no others"),
        (cameras and (apart or upright), "given cameras keep their own frame and scale"),
        (cameras and intrinsics is not None, "given cameras bring their own intrinsics"),
        (refine_cameras and not (cameras or resume), "there are no given cameras to refine"),
        (dropped and not resume, "photos can be dropped only from a resumed folder"),
    ):
        if is_wrong:
            raise InputError(message)
    if folder:
        check_output(folder, folder=True)
    if page:
        check_page(page, folder)

    with ExitStack() as stack:

        @cache
        def networks() -> Inference:
            """They are loaded on first use, as importing PyTorch alone takes a second or two."""
            from planish.photos.inference import load_inference

            stack.enter_context(one_torch_thread())
            return load_inference(model, backbone, steps, device)

        if folder:
            stack.enter_context(locked(folder))
        options = Options((), None, apart, upright, gps, cameras_only, quality)
        stored = None if resume is None else _edited(resume, dropped, options)
        earlier = {view.name: view for view in stored.views} if stored else {}
        photo_set = PhotoSet.of(photos, frames, reserved=earlier)
        new = photo_set.photos
        photo_set.photos = [*(view.photo for view in earlier.values()), *new]
        options.intrinsics = checked_intrinsics(intrinsics, new)
        options.known = _known_cameras(stored, cameras, new, refine_cameras)
        found = {} if masks is None else masks_of(photo_set.photos, as_path(masks, "masks"))
        for name in apart[:2] if apart and photo_set.photos else ():
            place_of(name, photo_set.photos)
        if folder and (new or not stored):
            check_room(folder, new, found, extras, not cameras_only)

        if stored and (stored.has_depth or cameras_only) and not (new or found or refine_cameras):
            result, stored.skips = stored, photo_set.skips
        else:
            shipped = (model, backbone, steps) == (None, DEFAULT, None)
            needs_loading = not (cameras_only and shipped and device in ("auto", "cpu"))
            predicts = needs_loading and networks().backbone.predicts_geometry
            _check_backbone(predicts, options, found)
            stages, informed = Stages(threads, progress), partial(_informed, earlier, found)
            loaded, skips = load_photos(photo_set, stages)
            plain = plain_views(loaded, networks, stages) if cameras_only and not predicts else None
            views = list(map(informed, plain or ()))
            if views and (sfm := classical_cameras(views, loaded, options, stages)):
                result = assembled(views, sfm, skips, options)
            else:
                from planish.photos.frontend import encode_photos
                from planish.photos.pipeline import solve

                frontend = encode_photos(loaded, skips, networks(), stages)
                frontend.views = list(map(informed, frontend.views))
                try:
                    result = solve(frontend, networks(), threads, options, progress)
                except ReconstructionError as error:
                    raise _without_model(error, frontend, folder, jpeg, stages) from None
        if folder:
            result.write(folder, extras, threads, progress)
        if page:
            from planish.photos.report import write_report

            write_report(page, (folder or page).resolve().stem, result)
    return result


def _check_backbone(predicts_geometry: bool, options: Options, masks: Mapping[str, Mask]) -> None:
    if not predicts_geometry:
        poselib()  # its absence is told before the work
    elif options.intrinsics or options.known or masks:
        raise InputError(
            "Depth Anything 3 predicts its own intrinsics and poses from whole photos, and takes "
            "none, nor masks"
        )


def _edited(folder: PathLike, dropped: Sequence[str], options: Options) -> Reconstruction:
    stored = load_reconstruction(folder)
    if dropped:
        stored.drop(*dropped)
    if not options.gps:
        stored.world = replace(stored.world, georeference=None)
    if options.distance or options.upright:
        stored.level(options.distance)
    return stored


def _known_cameras(
    stored: Reconstruction | None, path: PathLike | None, photos: Sequence[Photo], refine: bool
) -> KnownCameras | None:
    if stored:
        posed = {view.name: view.camera for view in stored.views if view.camera}
        return KnownCameras(posed, stored.world, refine)
    return None if path is None else KnownCameras.read(as_path(path, "cameras"), photos, refine)


def _informed(earlier: Mapping[str, View], masks: Mapping[str, Mask], view: View) -> View:
    """With its mask. A view of an earlier run is restored already, and keeps its image.

    One that was not examined then is restored now.
    """
    if old := earlier.get(view.name):
        problem = DROPPED if old.problem == DROPPED else ""
        if old.outcome == NOT_EXAMINED != view.outcome:
            old = replace(view, mask=old.mask, stored=old.stored, revised=True)
        view = replace(old, camera=None, depth_map=None, problem=problem)
    return replace(view, mask=masks.get(view.name, view.mask))


def _without_model(
    error: ReconstructionError,
    frontend: Frontend,
    folder: Path | None,
    jpeg: bool,
    stages: Stages,
) -> ReconstructionError:
    """Write the restored photos alone, but never over a model, and give the error to raise."""
    sentences = [str(error), *(f"Skipped: {why}" for why in first_skips(frontend.skips))]
    if folder and not holds_model(folder):
        write_images(
            folder, frontend.views, jpeg, stages.threads, partial(stages.progress, "writing")
        )
        sentences.append(f"Restored photos are in {folder / 'images'}")
    return ReconstructionError(". ".join(sentences))
