"""Replacing a folder's result as a whole, without touching files that planish did not write.

New files are written to a scratch folder and then moved into place, with a rollback on any error.
"""

import json
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planish.core.errors import WriteError
from planish.core.files import check_name, writing

LEDGER = ".planish.json"  # the CRC-32 of each file of the last result


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _listed(folder: Path) -> dict[str, int]:
    """The ledger's entries for files that exist inside the folder."""
    if not (folder / LEDGER).exists():
        return {}
    try:
        listed = json.loads((folder / LEDGER).read_bytes())["files"].items()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise WriteError(f"{folder / LEDGER} is damaged. Choose another folder") from error
    inside = (
        (n, crc) for n, crc in listed if (folder / n).resolve().is_relative_to(folder.resolve())
    )
    return {name: crc for name, crc in inside if (folder / name).is_file()}


def _unchanged(folder: Path) -> set[str]:
    """The files of the last result that are still as they were written."""
    return {name for name, crc in _listed(folder).items() if _checksum(folder / name) == crc}


def last_result(folder: Path) -> set[str]:
    """The names of its files that are still there, whether they were edited or not."""
    with writing(folder):
        return set(_listed(folder))


def check(folder: Path, names: Collection[str], inputs: Collection[Path]) -> set[str]:
    """Refuse if writing `names` would destroy anything. Gives the files that may be replaced."""
    with writing(folder):
        unchanged, read = _unchanged(folder), {path.resolve() for path in inputs}
        for name in sorted(unchanged):
            if (folder / name).resolve() in read:
                raise WriteError(f"{folder / name} is an input. Choose another output folder")
        _check_apart(folder, names, {*inputs, *read})
        for name in names:
            path = folder / name
            check_name(folder, path.name)
            blocked = [p for p in path.parents if p.exists() and not p.is_dir()]
            if blocked or (name not in unchanged and (path.exists() or path.is_symlink())):
                raise WriteError(
                    f"{(*blocked, path)[0]} is in the way, and planish did not write it as it is. "
                    "Move it, or choose another output folder"
                )
    return unchanged


def _check_apart(folder: Path, names: Collection[str], inputs: Collection[Path]) -> None:
    """Results among the originals would be taken for photos by the next run."""
    homes = [home for home in {path.parent for path in inputs} if home.is_dir()]
    for subfolder in sorted({(folder / name).parent for name in names} - {folder}):
        if subfolder.is_dir() and any(subfolder.samefile(home) for home in homes):
            raise WriteError(
                f"{subfolder} holds inputs, and the results would lie among them. "
                "Choose another output folder"
            )


@contextmanager
def staged(folder: Path, inputs: Collection[Path]) -> Iterator[Path]:
    """An empty folder, whose files replace the last result if the block ends without an error."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(".partial", ".planish-", folder))
        new, old, done = scratch / "new", scratch / "old", []
        try:
            new.mkdir()
            yield new
            names = sorted(p.relative_to(new).as_posix() for p in new.rglob("*") if p.is_file())
            stale = check(folder, names, inputs) | (
                {LEDGER} if (folder / LEDGER).exists() else set()
            )
            ledger = {"files": {name: _checksum(new / name) for name in names}}
            (new / LEDGER).write_text(json.dumps(ledger, indent=1))
            moves = [(folder / name, old / name) for name in stale]
            for source, target in moves + [
                (new / name, folder / name) for name in (LEDGER, *names)
            ]:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, target)
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                shutil.move(target, source)
            shutil.rmtree(scratch)  # not if moving back failed: it then holds the last result
            raise
        shutil.rmtree(scratch)
    for parent in sorted({p for name in stale for p in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it is not empty
            (folder / parent).rmdir()
