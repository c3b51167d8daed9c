"""Lines of text as columns of cells, and back. An unchanged value keeps its spelling."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from planish.arrays import Array

_BREAK = "\0"  # marks the ends of lines while they are split as one text
_BLANKS = ("", "NA", "N/A", "NULL", "null", "None")
_WHOLE = 2.0**53  # from here on, a float64 would round integers
_SPELLED = 100  # rows that show whether a column of whole numbers is written as integers


class CellError(ValueError):
    """A fault in one row of a chunk. The reader knows that row's line."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


def open_text(path: Path, mode: str = "r", newline: str | None = None) -> TextIO:
    """Bytes that are not UTF-8 pass through as they are."""
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline=newline)  # type: ignore[return-value]


def newline_of(file: TextIO) -> str:
    """The line ending of a file that has been read from."""
    return file.newlines if isinstance(file.newlines, str) else "\n"


def spelled(values: Array, decimals: int | None = None) -> list[str]:
    """Numbers with that many decimals, or else as briefly as is exact."""
    if decimals is not None:
        return (f"%.{decimals}f " * len(values) % tuple(values.tolist())).split()
    if values.dtype.kind == "f" and values.itemsize < 8:
        return values.astype(str).tolist()
    return list(map(str, (values.view(np.uint8) if values.dtype.kind == "b" else values).tolist()))


@dataclass(frozen=True)
class Column:
    values: Array
    source: int | None = None  # its place in the original lines
    decimals: int | None = None


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None  # None is any run of blanks
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split(self.delimiter)
        line = line if self.delimiter else line.replace("\t", " ").strip()
        return next(csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True))

    def columns(self, lines: Sequence[str], width: int) -> list[list[str]]:
        separator = self.delimiter or " "
        text = f"{separator}{_BREAK}{separator}".join([*lines, ""])
        if '"' not in text:
            cells = text.split(self.delimiter)[: len(lines) * (width + 1)]
            if cells[width :: width + 1].count(_BREAK) == len(lines):
                return [cells[at :: width + 1] for at in range(width)]
        rows = [self.split(line) for line in lines]
        for row, cells in enumerate(rows):
            if len(cells) != width:
                raise CellError(row, f"has {len(cells)} columns, where the others have {width}")
        return [list(cells) for cells in zip(*rows, strict=True)]

    def table(self, lines: list[str], width: int, axes: Collection[int] = ()) -> list[Array]:
        """The `values` of each column. Those of `axes` must be `floats`."""
        if (columns := self.numbers(lines, width, axes)) is not None:
            return columns
        cells = enumerate(self.columns(lines, width))
        return [self.floats(each) if at in axes else self.values(each) for at, each in cells]

    def numbers(self, lines: list[str], width: int, axes: Collection[int]) -> list[Array] | None:
        """`table`, several times as fast, if every cell is a plain number."""
        if not (lines and lines[0].strip()):
            return None
        try:
            rows = np.loadtxt(self._dotted(lines), delimiter=self.delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        if rows.shape != (len(lines), width) or (np.abs(rows) >= _WHOLE).any():
            return None
        columns = list(rows.T.copy())
        for at, cells in enumerate(self.columns(lines[:_SPELLED], width)):
            whole = at not in axes and self.values(cells).dtype.kind == "i"
            if whole and (columns[at] == columns[at].round()).all():
                columns[at] = columns[at].astype(np.int64)
        return columns

    def is_number(self, cell: str) -> bool:
        try:
            float(self._dotted([cell])[0])
        except ValueError:
            return False
        return "_" not in cell

    def _dotted(self, cells: list[str]) -> list[str]:
        if self.decimal == "." or not cells:
            return cells
        # Beside decimal commas, a point would group thousands, and is refused.
        return _BREAK.join(cells).replace(".", "?").replace(",", ".").split(_BREAK)

    def floats(self, cells: list[str]) -> Array:
        """An empty cell is NaN."""
        try:
            return np.array(self._dotted(cells), np.float64)
        except ValueError:
            cells = ["nan" if cell.strip() in _BLANKS else cell for cell in cells]
        for row, cell in enumerate(cells):
            if not self.is_number(cell):
                grouped = re.fullmatch(
                    r"-?\d{1,3}([.,' \u00a0\u202f]\d{3})+([.,]\d+)?", cell.strip()
                )
                hint = ". Save the file without thousands separators" if grouped else ""
                raise CellError(row, f"has {cell.strip()[:40]!r} where a number belongs{hint}")
        return np.array(self._dotted(cells), np.float64)

    def values(self, cells: list[str]) -> Array:
        """Integers if all cells are, or else numbers, or else text."""
        if not any("_" in cell for cell in cells[:1]):
            try:
                return np.array(cells, np.int64)
            except (ValueError, OverflowError):
                pass
            try:
                return self.floats(cells)
            except CellError:
                pass
        return np.array([cell.strip() for cell in cells], object)

    def spelled(self, values: Array, decimals: int | None = None) -> list[str]:
        cells = spelled(values, decimals)
        if self.decimal == "." or values.dtype.kind != "f":
            return cells
        return [cell.replace(".", ",") for cell in cells]

    def lines(self, columns: Sequence[Column], originals: list[str] | None = None) -> list[str]:
        """Rows of `columns`, which respell the `originals` only where a value differs."""
        before, known, after = [], [], []
        if originals:
            width = len(self.split(originals[0]))
            before = self.columns(originals, width)
            known = self.numbers(originals, width, ()) or list(map(self.values, before))
        for column in columns:
            if column.source is None or not before:
                after.append(self.spelled(column.values, column.decimals))
                continue
            old, new = known[column.source], column.values
            changed = np.flatnonzero((old != new) & ((old == old) | (new == new)))  # noqa: PLR0124
            cells = before[column.source]
            if len(changed):
                mixed = np.array(cells, object)
                mixed[changed] = self.spelled(new[changed], column.decimals)
                cells = mixed.tolist()
            after.append(cells)
        return self.joined(after)

    def joined(self, columns: Sequence[list[str]]) -> list[str]:
        rows = zip(*map(self._quoted, columns), strict=True)
        return list(map((self.delimiter or " ").join, rows))

    def _quoted(self, cells: list[str]) -> list[str]:
        special = ['"', "\n", "\r", *(self.delimiter or " \t")]
        text = _BREAK.join(cells)
        if not any(mark in text for mark in special) and (self.delimiter or all(cells)):
            return cells
        return [
            '"' + " ".join(cell.replace('"', '""').splitlines()) + '"'
            if any(mark in cell for mark in special) or not (self.delimiter or cell)
            else cell
            for cell in cells
        ]
