"""Parsing a table's cells into columns, and formatting them. An unchanged value keeps its text."""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from planish.core.arrays import Array
from planish.io.text.dialect import CellError, Dialect, unquoted

MISSING = ("", "NA", "N/A", "NULL", "null", "None")
_EXACT_INTEGERS = 2.0**53  # from here on, a float64 would round integers
_MOST_PADDING, _WIDEST = 4, 4096  # of the longest line: times the mean one, and in bytes
_WORTH_LOADING, _WORTH_IMPORTING = 1 << 16, 1 << 24  # bytes of text
_TYPE_SAMPLE = 100  # rows that show whether a column of whole numbers is written as integers


def open_text(path: Path, mode: str = "r", newline: str | None = None) -> TextIO:
    """Bytes that are not UTF-8 pass through as they are."""
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline=newline)  # type: ignore[return-value]


def newline_of(file: TextIO) -> str:
    """The line ending of a file that has been read from."""
    return file.newlines if isinstance(file.newlines, str) else "\n"


def format_numbers(values: Array, decimals: int | None = None) -> list[str]:
    """Numbers with that many decimals, or else as briefly as is exact."""
    if decimals is not None:
        return (f"%.{decimals}f " * len(values) % tuple(values.tolist())).split()
    if values.dtype.kind == "f" and values.itemsize < 8:
        return values.astype(str).tolist()
    return list(map(str, (values.view(np.uint8) if values.dtype.kind == "b" else values).tolist()))


@dataclass(frozen=True)
class TextColumn:
    """A column to write."""

    values: Array
    source: int | None = None  # its index in the original lines, if it was there
    decimals: int | None = None  # for changed values. None keeps every digit


def parse_table(
    dialect: Dialect, lines: list[str], width: int, axes: Collection[int] = ()
) -> list[Array]:
    """The `width` columns of `lines`, each of its own type. Those of `axes` must be numbers."""
    if (columns := parse_numeric_table(dialect, lines, width, axes)) is not None:
        return columns
    cells = enumerate(map(unquoted, dialect.columns(lines, width)))
    return [
        _parse_floats(dialect, each) if at in axes else _parse_column(dialect, each)
        for at, each in cells
    ]


def parse_numeric_table(
    dialect: Dialect, lines: list[str], width: int, axes: Collection[int]
) -> list[Array] | None:
    """`parse_table`, several times as fast, if every cell is a plain number."""
    if not (lines and lines[0].strip()):
        return None
    if kernel_pays(sum(map(len, lines))) and (
        found := _by_kernel(dialect, "\n".join([*lines, ""]), width)
    ):
        return _typed(dialect, found[0], lines[:_TYPE_SAMPLE], axes)
    try:
        rows = np.loadtxt(
            dialect.with_decimal_points(lines), delimiter=dialect.delimiter, comments=None, ndmin=2
        )
    except ValueError:
        return None
    if rows.shape != (len(lines), width):
        return None
    return _typed(dialect, rows.T.copy(), lines[:_TYPE_SAMPLE], axes)


def kernel_pays(size: int) -> bool:
    """Whether to parse that many bytes by the kernel, for which Numba has to be imported."""
    return size > (_WORTH_LOADING if "numba" in sys.modules else _WORTH_IMPORTING)


def parse_numeric_text(
    dialect: Dialect, text: str, width: int, axes: Collection[int]
) -> tuple[list[Array], Array] | None:
    """`parse_numeric_table` of whole lines, by the kernel. It also gives them, as bytes [n]."""
    text = text if text.endswith("\n") else text + "\n"
    if not (found := _by_kernel(dialect, text, width)):
        return None
    if (lines := _padded_lines(text, found[1])) is None:
        return None
    columns = _typed(dialect, found[0], lines[:_TYPE_SAMPLE].astype(str).tolist(), axes)
    return None if columns is None else (columns, lines)


def _by_kernel(dialect: Dialect, text: str, width: int) -> tuple[Array, Array] | None:
    """The table [width, n], and where each line ends. None unless all cells are numbers."""
    from planish.io.text.numbers import parsed

    if not text.isascii() or "_" in text or "\0" in text:
        return None
    if (found := parsed(text.encode(), width, dialect.delimiter, dialect.decimal)) is None:
        return None
    column, row, *spans = found.others.T
    cells = [text[start:stop] for start, stop in zip(*spans, strict=True)]
    try:
        found.columns[column, row] = np.array(dialect.with_decimal_points(cells), np.float64)
    except ValueError:
        return None
    return found.columns, found.ends


def _padded_lines(text: str, ends: Array) -> Array | None:
    """The lines as NumPy's byte strings, which are equally wide. None if that wastes much room."""
    starts = np.append(0, ends[:-1] + 1)
    width = int((sizes := ends - starts).max())
    if width > _WIDEST or width * len(ends) > _MOST_PADDING * len(text):
        return None
    from_each_byte = np.ndarray(len(text), f"S{width}", text.encode() + bytes(width), strides=1)
    lines = from_each_byte[starts]
    masks = np.tri(width + 1, width, -1, np.uint8)  # for each size, that many ones
    lines.view(np.uint8)[:] *= masks.take(sizes, 0).ravel()
    return lines


def _typed(
    dialect: Dialect, table: Array, first_lines: list[str], axes: Collection[int]
) -> list[Array] | None:
    """The columns of `table` [width, n], as integers where they are written as such."""
    if (np.abs(table) >= _EXACT_INTEGERS).any():
        return None
    columns = list(table)
    for at, cells in enumerate(dialect.columns(first_lines, len(table))):
        whole = at not in axes and _parse_column(dialect, cells).dtype.kind == "i"
        if whole and (columns[at] == columns[at].round()).all():
            columns[at] = columns[at].astype(np.int64)
    return columns


def _parse_floats(dialect: Dialect, cells: list[str]) -> Array:
    """An empty cell is NaN."""
    try:
        return np.array(dialect.with_decimal_points(cells), np.float64)
    except ValueError:
        cells = ["nan" if cell.strip() in MISSING else cell for cell in cells]
    for row, cell in enumerate(cells):
        if not dialect.is_number(cell):
            grouped = re.fullmatch(r"-?\d{1,3}([.,' \u00a0\u202f]\d{3})+([.,]\d+)?", cell.strip())
            hint = ". Save the file without thousands separators" if grouped else ""
            raise CellError(row, f"has {cell.strip()[:40]!r} where a number belongs{hint}")
    return np.array(dialect.with_decimal_points(cells), np.float64)


def _parse_column(dialect: Dialect, cells: list[str]) -> Array:
    """Integers if all cells are, or else numbers if no integer is rounded, or else text."""
    if not any("_" in cell for cell in cells[:1]):
        try:
            return np.array(cells, np.int64)
        except ValueError, OverflowError:
            pass
        try:
            parsed = _parse_floats(dialect, cells)
            large = (cells[row] for row in np.flatnonzero(np.abs(parsed) > _EXACT_INTEGERS))
            if not any(cell.strip(" +-").isdigit() for cell in large):
                return parsed
        except CellError:
            pass
    return np.array([cell.strip() for cell in cells], object)


def _formatted(dialect: Dialect, column: Array, decimals: int | None) -> list[str]:
    cells = format_numbers(column, decimals)
    if column.dtype.kind == "f" and dialect.decimal != ".":
        return [cell.replace(".", ",") for cell in cells]
    return cells if column.dtype.kind in "fiub" else dialect.quoted(cells)


def _in_dialect(cells: list[str], source: Dialect, target: Dialect) -> list[str]:
    """The same text with another delimiter, and with the target's decimal mark."""
    cells = [cell.strip() for cell in unquoted(cells)]
    if source.decimal != target.decimal:
        cells = [
            cell.replace(source.decimal, target.decimal) if source.is_number(cell) else cell
            for cell in cells
        ]
    return target.quoted(cells)


def as_lines(
    dialect: Dialect,
    columns: Sequence[TextColumn],
    originals: list[str] | None = None,
    source: Dialect | None = None,
) -> list[str]:
    """Lines of `columns`, with the text of the `originals` wherever a value is unchanged.

    The originals are in the dialect `source`, if that is another.
    """
    source, before, old_values, after = source or dialect, [], [], []
    if originals:
        width = len(source.split(originals[0]))
        before = source.columns(originals, width)
        old_values = parse_numeric_table(source, originals, width, ()) or [
            _parse_column(source, unquoted(cells)) for cells in before
        ]
    for column in columns:
        if column.source is None or not before:
            after.append(_formatted(dialect, column.values, column.decimals))
            continue
        old, new = old_values[column.source], column.values
        not_both_nan = (old == old) | (new == new)  # noqa: PLR0124  # isnan refuses text
        changed = np.flatnonzero((old != new) & not_both_nan)
        cells = before[column.source]
        text_no_longer_last = column.source == source.text_column and column is not columns[-1]
        requote = source != dialect or (text_no_longer_last and not dialect.delimiter)
        if requote and len(changed) < len(cells):
            cells = _in_dialect(cells, source, dialect)
        if len(changed):
            mixed = np.array(cells, object)
            mixed[changed] = _formatted(dialect, new[changed], column.decimals)
            cells = mixed.tolist()
        after.append(cells)
    lines = list(map(dialect.separator.join, zip(*after, strict=True)))
    if originals and dialect.text_column is not None and columns[-1].source == dialect.text_column:
        # A row that had no trailing text gets no separator for it.
        mark = dialect.separator
        pairs = zip(lines, originals, strict=True)
        return [new if old.endswith(mark) else new.removesuffix(mark) for new, old in pairs]
    return lines
