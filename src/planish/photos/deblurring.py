"""`planish.deblur`: each photo on its own, with no model of the scene."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from planish.core.arrays import Array
from planish.core.devices import torch_device
from planish.core.errors import ReadError, WriteError
from planish.core.files import as_path, check_name, check_output, replacing, writing
from planish.core.notebook import table
from planish.core.progress import Progress, check_progress, no_progress
from planish.core.threads import in_parallel, one_torch_thread, thread_count
from planish.photos.arguments import check_count
from planish.photos.diagnostics import input_warnings
from planish.photos.export.png import write_png
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import PhotoSet, Skip, Source, no_photo_error
from planish.photos.model import PhotoModel
from planish.photos.pixels import MOST_PARALLEL, WORKING_SIDE
from planish.photos.predeblur import estimate_blur
from planish.photos.restoration import at_best_size, over_backdrop, restored
from planish.photos.restore.psf import Psf

PathLike = str | os.PathLike[str]


@dataclass(eq=False)
class DeblurredPhoto:
    name: str
    source: str
    blur: Psf  # the streak and the Gaussian with the PSF's second moments, in the photo's pixels
    outcome: str  # what was undone, or why nothing was
    changed: bool
    restore: Callable[[], Array] = field(repr=False)

    @property
    def image(self) -> Array:
        """[H, W, 3] values, or 4 with the opacity, made each time. uint16 if the photo is deep."""
        with one_torch_thread():
            return self.restore()

    def summary(self) -> dict[str, Any]:
        blur = {"streak": self.blur.length, "softness": self.blur.softness}
        return {
            "name": self.name,
            "source": self.source,
            **blur,
            "changed": self.changed,
            "outcome": self.outcome,
        }


@dataclass(eq=False)
class Deblurred:
    photos: list[DeblurredPhoto]  # one for each readable photo
    skipped: list[str]  # a sentence for each file that was left out
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        photos = [photo.summary() for photo in self.photos]
        return {"photos": photos, "skipped": self.skipped, "warnings": self.warnings}

    def troubles(self) -> list[tuple[str, str]]:
        return [*(("skipped", s) for s in self.skipped), *(("warning", s) for s in self.warnings)]

    def table(self) -> list[list[str]]:
        """A row for each photo, under a row of headings."""
        rows = [
            [p.name, f"{p.blur.length:.1f}", f"{p.blur.softness:.1f}", p.outcome]
            for p in self.photos
        ]
        return [["photo", "PSF length px", "PSF sigma px", "outcome"], *rows]

    def __repr__(self) -> str:
        return (
            f"Deblurred({sum(p.changed for p in self.photos)} of {len(self.photos)} photos changed)"
        )

    def _repr_html_(self) -> str:
        return table(repr(self), *self.table())


def deblur(
    photos: Source | Iterable[Source],
    output: PathLike | None = None,
    *,
    frames: int | None = None,
    overwrite: bool = False,
    model: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Deblurred:
    """Undo the camera shake in photos from a folder, a video, files or arrays."""
    check_count(frames, "frames", 1)
    check_progress(progress)
    folder = None if output is None else as_path(output, "the output")
    threads, where = thread_count(threads), torch_device(device)
    if folder:
        check_output(folder, folder=True)
    photo_set = PhotoSet.of(photos, frames)
    if folder:
        _check_room(folder, photo_set.photos, overwrite)
    if any(max(photo.size) > 2 * WORKING_SIDE for photo in photo_set.photos):
        threads = min(threads, MOST_PARALLEL)

    results: list[DeblurredPhoto] = []
    with one_torch_thread():
        networks = PhotoModel.named(model).to(where)
        networks.require(["psf_estimator", "deblurrer"], model)
        work = in_parallel(partial(_deblur_one, networks, folder), photo_set.photos, threads)
        for done, result in enumerate(work, 1):
            if isinstance(result, Skip):
                photo_set.skips.append(result)
            else:
                results.append(result)
            progress("deblurring", done, len(photo_set.photos))
    if not results:
        raise no_photo_error(photo_set.skips)
    return Deblurred(results, photo_set.skipped, input_warnings(photo_set.photos))


def _check_room(folder: Path, photos: list[Photo], overwrite: bool) -> None:
    with writing(folder):
        homes = {
            photo.file.parent for photo in photos if photo.file and isinstance(photo.content, Path)
        }
        if folder.is_dir() and any(folder.samefile(home) for home in homes):
            raise WriteError(
                f"{folder} holds inputs, and the results would lie among them. "
                "Choose another output folder"
            )
        inputs = {photo.file.resolve() for photo in photos if photo.file}
        for path in (folder / f"{photo.name}.png" for photo in photos):
            check_name(folder, path.name)
            if path.resolve() in inputs:
                raise WriteError(f"{path} is an input. Choose another output folder")
            if path.exists() and not overwrite:
                raise WriteError(f"{path} exists. Add --overwrite to replace it")


def _deblur_one(model: PhotoModel, folder: Path | None, photo: Photo) -> DeblurredPhoto | Skip:
    try:
        small = over_backdrop(*photo.pixels(photo.within(WORKING_SIDE)))
        estimate = at_best_size(model, photo, estimate_blur(model, small))
        restore = partial(restored, model, photo, estimate, deep=True)
        image = restore() if folder else None
    except ReadError as error:
        return Skip(photo.file, str(error))
    if folder and image is not None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{photo.name}.png") as path:
            write_png(path, image, photo.profile)
    psf = estimate.psf_in(photo.size)
    return DeblurredPhoto(
        photo.name, photo.source, psf, estimate.outcome, estimate.share > 0, restore
    )
