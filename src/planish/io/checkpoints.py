"""Reading surveyed checkpoints, with their names and land cover, from any point file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.geometry.cloud import Cloud
from planish.io.output import ValueRange, finite, is_number
from planish.io.reading import read

_MOST = 10_000  # the ASPRS standard asks for 30 to 120
_VEGETATED = re.compile(r"(?<![a-z])vva(?![a-z])|^\s*vegetated", re.IGNORECASE).search
_SUMS_UP = re.compile(r"(grand |sub-?)?(totals?|sum|mean|average)\s*:?", re.IGNORECASE).fullmatch


@dataclass(frozen=True)
class Checkpoints:
    cloud: Cloud
    names: list[str]
    vegetated: Array  # [n] bool: it counts towards the VVA, and not the NVA


def read_checkpoints(path: Path, columns: str | Sequence[str] | None) -> Checkpoints:
    try:
        cloud = read(path, columns)
    except ReadError as error:
        raise ReadError(str(error).replace("--columns", "--checkpoint-columns")) from error
    cloud = _without_totals(cloud)
    if not 0 < len(cloud) <= _MOST:
        raise ReadError(f"{path} holds {len(cloud):,} checkpoints, and must hold 1 to {_MOST:,}")
    names = _names(cloud)
    if not (complete := finite(cloud.xyz)).all():
        raise ReadError(f"in {path}, checkpoint {names[complete.argmin()]} lacks a coordinate")
    vegetated = [any(map(_VEGETATED, _words(cloud, row))) for row in range(len(cloud))]
    return Checkpoints(cloud, names, np.array(vegetated))


def _words(cloud: Cloud, row: int) -> list[str]:
    """The row's cells of text."""
    return [str(values[row]) for values in cloud.fields.values() if values.dtype.kind in "OU"]


def _without_totals(cloud: Cloud) -> Cloud:
    """A spreadsheet may end in rows that sum up the others."""
    count = len(cloud)
    while count and (label := next(filter(_SUMS_UP, _words(cloud, count - 1)), None)):
        count -= 1
        if cloud.origin:
            cloud.origin.notes.append(f"the row '{label}' is not taken as a checkpoint")
    return cloud.part(slice(count))


def _names(cloud: Cloud) -> list[str]:
    """The first column of text or whole numbers that mostly tells them apart, or the rows."""
    for values in cloud.fields.values():
        if is_number(values) and ValueRange().including(values).fits(-1e15, 1e15):
            values = values.astype(np.int64)  # a spreadsheet may write 7 as 7.0
        if values.ndim == 1 and values.dtype.kind in "OUiu":
            names = [str(value) for value in values]
            if 2 * len(set(names)) > len(names):
                return names
    return [str(row + 1) for row in range(len(cloud))]
