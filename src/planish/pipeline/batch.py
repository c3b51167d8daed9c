"""Which file goes where, and which are already done."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from planish.errors import InputError
from planish.files import writing
from planish.formats.reading import point_files
from planish.pipeline.files import Job


def into_folder(
    inputs: Sequence[Path], folder: Path, extension: str | None, redo: bool, overwrite: bool
) -> list[Job]:
    """A job for each file. One is finished if its output is newer than its input."""
    files = list({file.resolve(): file for file in point_files(inputs)}.values())
    jobs = [Job(file, folder / _name(file, extension)) for file in files]
    sources = {_identity(file): file for file in files if file.exists()}
    taken: dict[str, Path] = {}
    for job in jobs:
        # Names that differ only in case are one file on Windows and macOS.
        if (other := taken.setdefault(job.output.name.casefold(), job.input)) != job.input:
            raise InputError(f"{other} and {job.input} would both become {job.output}")
        if not overwrite and job.output.exists() and _identity(job.output) in sources:
            raise InputError(f"{job.output} is an input. Choose another folder, or add --overwrite")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return [replace(job, finished=not redo and _is_finished(job)) for job in jobs]


def _name(file: Path, extension: str | None) -> str:
    stem = file.stem[:-5] if file.name.lower().endswith(".copc.laz") else file.stem
    return stem + (f".{extension.lstrip('.')}" if extension else file.suffix)


def _identity(file: Path) -> tuple[int, int]:
    return file.stat().st_dev, file.stat().st_ino


def _is_finished(job: Job) -> bool:
    """An output appears only once it is whole."""
    if not (job.input.exists() and job.output.is_file()) or job.output.samefile(job.input):
        return False
    return job.output.stat().st_mtime_ns >= job.input.stat().st_mtime_ns
