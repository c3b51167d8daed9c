"""Reading any point file through its format's reader, with every failure as a `ReadError`."""

import os
import struct
import zipfile
from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import MissingExtraError, ReadError
from planish.core.files import as_path
from planish.core.threads import SERIAL, ThreadPool, thread_count
from planish.geometry.cloud import Cloud, as_points
from planish.io.columns import stated_columns
from planish.io.registry import FORMATS, format_of

_UNUSED = "--columns is not used, since the file names its own"


def chunks(
    path: Path,
    values: bool = True,
    columns: str | Sequence[str] | None = None,
    pool: ThreadPool = SERIAL,
) -> Iterator[Cloud]:
    """The file's points in order, in at least one chunk.

    Without `values`, LAZ skips most of its work, and the fields' values mean nothing.
    `columns` are as for `read`.
    """
    stated = stated_columns(columns)
    try:
        if path.is_dir():
            raise ValueError("it is a folder")
        kind = format_of(path)
        reader = import_module(f"planish.io.{kind.reader}")
        if not path.stat().st_size:
            raise ValueError("the file is empty")
        parse = reader.read if values else getattr(reader, "skim", reader.read)
        parts = parse(path, *[stated] * kind.table, *[pool] * kind.threaded)
        while True:
            with np.errstate(all="ignore"):  # any bits may be in a file, and NaN is "no point"
                chunk = next(parts, None)
            if chunk is None:
                break
            if stated and not kind.table and _UNUSED not in chunk.origin.notes:
                chunk.origin.notes.append(_UNUSED)
            yield chunk
    except MissingExtraError as error:
        raise MissingExtraError(f"cannot read {path}: {error}") from error
    except MemoryError as error:
        raise ReadError(f"cannot read {path}: it is damaged, or needs more memory") from error
    except OSError as error:
        raise ReadError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, OverflowError) as error:
        raise ReadError(f"cannot read {path}: {error}") from error
    except (struct.error, EOFError, LookupError, TypeError) as error:
        raise ReadError(f"cannot read {path}: it is damaged or cut short ({error})") from error


def read(path: str | os.PathLike[str], columns: str | Sequence[str] | None = None) -> Cloud:
    """The whole of a point file, whose extension tells its format.

    `columns` name those of a table or a raw sweep in their order, such as "id,y,x,z".
    """
    with ThreadPool(thread_count(None)) as pool:
        return Cloud.join(list(chunks(as_path(path, "the path"), columns=columns, pool=pool)))


def read_archive(path: Path) -> dict[str, Array]:
    """The (N, 3) arrays of a NumPy archive, by name."""
    try:
        with np.load(path) as archive:
            return {name: as_points(points) for name, points in archive.items()}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ReadError(f"cannot read {path} as an archive of clouds: {error}") from error


def point_files(paths: Sequence[Path], also: Collection[str] = ()) -> list[Path]:
    """`paths`, with each folder replaced by its point files and those with a suffix in `also`."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        visible = (file for file in path.iterdir() if file.name[0] != "." and file.is_file())
        found = sorted(file for file in visible if file.suffix.lower() in {*FORMATS, *also})
        if not found:
            raise ReadError(f"{path} holds no point files ({' '.join(FORMATS)})")
        files += found
    return files
