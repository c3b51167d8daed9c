"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from planish.errors import WriteError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's errors, such as a full disk, as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch name beside `path`, which takes its place if the block ends without an error."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise WriteError(f"cannot write {path}: it is not a plain file")
    partial = target.with_name(f".planish-{secrets.token_hex(6)}.partial")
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
        if partial.exists():
            partial.unlink()
