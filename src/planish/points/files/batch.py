"""Which file goes where, and which are already done."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from planish.core.errors import InputError, PlanishError
from planish.core.files import check_output
from planish.core.progress import Progress
from planish.io.reading import point_files
from planish.io.registry import COPC_ENDING, is_copc
from planish.points.files.denoise import Job, denoise_together
from planish.points.files.receipts import Receipt, content_hash, place_hash, settings_hash
from planish.points.files.review import Review
from planish.points.files.summary import Summary
from planish.points.model.estimate import Model
from planish.points.options import Options
from planish.points.tiling.workers import Workers


def into_folder(
    inputs: Sequence[Path], folder: Path, extension: str | None, options: Options
) -> list[Job]:
    """A job for each file, but the checkpoints', which may lie among the tiles. Nothing is made."""
    found = {file.resolve(): file for file in point_files(inputs)}
    checkpoints = options.checkpoints and Path(options.checkpoints).resolve()
    if not (files := [file for place, file in found.items() if place != checkpoints]):
        raise InputError("there is no input but the checkpoints")
    jobs = [Job(file, folder / _name(file, extension)) for file in files]
    sources = {_identity(file): file for file in files if file.exists()}
    taken: dict[str, Path] = {}
    for job in jobs:
        # Names that differ only in case are one file on Windows and macOS.
        if (other := taken.setdefault(job.output.name.casefold(), job.input)) != job.input:
            raise InputError(f"{other} and {job.input} would both become {job.output}")
        if not options.overwrite and job.output.exists() and _identity(job.output) in sources:
            raise InputError(f"{job.output} is an input. Choose another folder, or add --overwrite")
    check_output(folder, folder=True)
    return jobs


def _name(file: Path, extension: str | None) -> str:
    stem = file.name[: -len(COPC_ENDING)] if is_copc(file) else file.stem
    return stem + (f".{extension.lstrip('.')}" if extension else file.suffix)


def _identity(file: Path) -> tuple[int, int]:
    return file.stat().st_dev, file.stat().st_ino


def run_group(
    jobs: Sequence[Job],
    model: Model,
    options: Options,
    workers: Workers,
    review: Review,
    progress: Progress,
    redo: bool,
) -> Iterator[tuple[Job, Summary | PlanishError | None]]:
    """`denoise_together`, without the work that is done already, for which the result is None.

    No file is replaced but an earlier output from the same input, unless the options say so.
    """
    contents: dict[Path, str] = {}
    for job in jobs:
        try:
            contents[job.input] = content_hash(job.input)
        except PlanishError as error:
            yield job, error
    settings, planned = settings_hash(options, model, list(contents.values())), []
    receipts = {path: Receipt(place_hash(path), each, settings) for path, each in contents.items()}
    for job in (job for job in jobs if job.input in receipts):
        try:
            finished = _is_done(job, receipts[job.input], options.overwrite, redo)
            if finished:
                yield job, None
        except PlanishError as error:
            finished = True
            yield job, error
        planned.append(replace(job, finished=finished))
    if all(job.finished for job in planned):
        return
    for job, result in denoise_together(planned, model, options, workers, review, progress):
        if isinstance(result, Summary):
            receipts[job.input].save(job.output, result.provenance)
        yield job, result


def _is_done(job: Job, wanted: Receipt, overwrite: bool, redo: bool) -> bool:
    check_output(job.output)
    if not job.output.exists() or (overwrite and redo):
        return False
    earlier = Receipt.load(job.output)
    if not overwrite and not (earlier and earlier.has_input_of(wanted)):
        raise InputError(
            f"{job.output} exists, and is not planish's output from {job.input}. "
            "To replace it, add --overwrite"
        )
    return not redo and earlier is not None and earlier.gives_result_of(wanted)
