"""Paths: checking outputs before the work, and atomic writes by renaming a temporary file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from planish.core.errors import InputError, ReadError, WriteError, system_errors


def as_path(given: object, meaning: str) -> Path:
    """A caller's argument as a path. `meaning` names the argument."""
    name = os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else ""
    if not name or "\0" in name:
        raise InputError(f"{meaning} must name a file or a folder, and {given!r:.80} does not")
    return Path(name)


def reading(path: Path) -> AbstractContextManager[None]:
    """Report the system's errors, such as a lack of permission, as a failure to read `path`."""
    return system_errors(ReadError, f"cannot read {path}")


def writing(path: Path | str) -> AbstractContextManager[None]:
    """Report the system's errors, such as a full disk, as a failure to write `path`."""
    return system_errors(WriteError, f"cannot write {path}")


def check_output(path: Path, *, folder: bool = False) -> None:
    """Refuse before the work a file or a folder that could not be written. Nothing is left behind.

    A file's folder has to exist. A folder may be missing, and so may its parents.
    """
    if str(path) == "-":
        raise InputError("planish does not write to standard output, so '-' is no output's name")
    with writing(path):
        if folder:
            existing = path.resolve()
            missing = []
            while not _exists(existing):
                missing.append(existing.name)
                existing = existing.parent
            for name in missing:
                check_name(existing, name)
        else:
            existing = _resolved_target(path).parent
        probe = _temporary_in(existing)
        try:
            probe.touch(exist_ok=False)
        finally:
            with suppress(OSError):
                probe.unlink()


def check_name(folder: Path, name: str) -> None:
    """Raise an OSError if the disk that holds `folder` cannot hold `name`."""
    with suppress(FileNotFoundError):
        (folder / name).lstat()


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises for a symlink loop and for a file among the parents."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _resolved_target(path: Path) -> Path:
    """The file that writing `path` makes or replaces, with symbolic links followed."""
    target = path.resolve()
    if _exists(target):
        if not target.is_file():
            raise WriteError(f"cannot write {path}: it is not a plain file")
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return target


def _temporary_in(folder: Path) -> Path:
    return folder / f".planish-{secrets.token_hex(6)}.partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write atomically: yields a temporary file, which replaces `path` if the block succeeds."""
    with writing(path):
        target = _resolved_target(path)
    partial = _temporary_in(target.parent)
    try:
        with writing(path):
            partial.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(target)
    finally:
        with suppress(OSError):  # it has taken its place, or was never made
            partial.unlink()
