"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from planish.core.errors import WriteError
from planish.core.files import check_output, writing

LOCK = ".planish.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and refuse if another run has it. A new folder that stays empty goes again.

    The system ends the lock with its process, so a killed run does not block the next.
    """
    check_output(folder, folder=True)
    busy = WriteError(f"another run is writing to {folder}. Wait for it, or choose another folder")
    with ExitStack() as cleanup:
        with writing(folder):
            for path in reversed([folder, *folder.parents]):
                if not path.exists():
                    path.mkdir(exist_ok=True)
                    cleanup.callback(_remove, path)
            try:
                cleanup.enter_context(FileLock(folder / LOCK, timeout=0))
            except Timeout:
                raise busy from None
            if not (folder / LOCK).exists():  # the run before has just removed what we locked
                raise busy
            cleanup.callback(_remove, folder / LOCK)
        yield


def _remove(path: Path) -> None:
    """Unless it is a folder with files, or a file that Windows holds open."""
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
