"""Sniffing a text table's layout from its first lines: dialect, header and first row of points.

No specification covers these files. The dialect is the one under which the most lines hold three
numbers, and the header is a line above those that has a name for each column.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.io.columns import ColumnNames, Columns, is_known, named_axes
from planish.io.inference import ColumnSample, from_header, from_values
from planish.io.names import COLOURS, check_width
from planish.io.text.cells import MISSING
from planish.io.text.dialect import BLANKS, Dialect

_DIALECTS = [
    Dialect(delimiter, decimal) for delimiter in (";", "|", ",", "\t", None) for decimal in ".,"
]
# A spreadsheet's error, such as #N/A, starts a damaged row and not a comment.
_COMMENT = r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))"
BLANK = ' \t,;|"\x1a'  # spreadsheets save an empty row as its separators
# A line that is neither a comment nor blank.
DATA = rf"(?!{_COMMENT})[{BLANK}]*[^{BLANK}]"
is_data = re.compile(DATA).match
_starts_with_hash = re.compile(r"#[^\s#]").match  # as a point's name may start
_FRACTION = re.compile(r"\s*[-+]?\d*(?:[.,](\d*))?(?:[eE][-+]?\d+)?\s*").fullmatch
_is_cut_number = re.compile(r"[\d.,]+([;|\t]-?[\d.,]+)+").fullmatch
_MAX_DECIMALS = 12  # more are the noise of binary fractions
_SNIFFED = 200  # the last lines of the sample, which are the least likely to be a title

# COLMAP's points3D.txt.
_COLMAP_HEADER = "POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[]"
COLMAP = Columns(["point3d_id", "x", "y", "z", *COLOURS, "error", "track"], [1, 2, 3])


@dataclass(frozen=True)
class TableLayout:
    dialect: Dialect
    first: int  # the first line of points, from 0
    header: int | None  # the line that names the columns
    columns: Columns
    decimals: int = 0  # the most that a coordinate has
    has_point_names: bool = False  # the first column holds names, so one may start with "#"

    def looks_like_point(self, line: str) -> bool:
        """Whether a line that starts with "#" would be a point but for that."""
        cells = self.dialect.split(line[1:]) if _starts_with_hash(line) else []
        fits = len(cells) == len(self.columns.names)
        return fits and all(self.dialect.is_number(cells[at]) for at in self.columns.axes)

    def is_row(self, line: str) -> bool:
        return bool(is_data(line)) or (self.has_point_names and self.looks_like_point(line))


def uncommented(line: str) -> str:
    return line.lstrip("\ufeff").lstrip("#/ ")


def layout_of(
    lines: list[str], stated: ColumnNames = None, axes: list[int] | None = None
) -> TableLayout:
    """The layout of a file that starts with `lines`.

    `stated` are the user's column names, and `axes` those that the format prescribes without a
    header.
    """
    if any("\0" in line for line in lines):
        raise ValueError("it is binary, or text in UTF-16. Save it as UTF-8")
    data_lines = {at: line for at, line in enumerate(lines) if is_data(line)}
    if any(uncommented(line).startswith(_COLMAP_HEADER) for line in lines[:3]):
        dialect = Dialect(text_column=len(COLMAP.names) - 1)
        return TableLayout(dialect, min(data_lines, default=len(lines)), None, COLMAP)
    longest = max(data_lines.values(), key=len, default="")
    check_width(max(len(longest.split(dialect.delimiter)) for dialect in _DIALECTS))
    hash_lines = {at: line for at, line in enumerate(lines) if _starts_with_hash(line)}
    # If every point's name starts with "#", they all look like comments.
    found = _split_rows(data_lines) or (
        len(hash_lines) > len(data_lines) and _split_rows(data_lines | hash_lines)
    )
    if not found:
        return _without_points(lines, list(data_lines))
    dialect, cells = found
    rows = [row for row in cells.values() if row]
    first, width = min(cells), len(rows[0])
    columns = [list(column) for column in zip(*rows, strict=True)]
    samples = _samples(dialect, columns)
    header, names = _header(lines[:first], dialect, width)
    if header is None and _is_pandas_header(cells[first], rows[1:]):
        return replace(layout_of([*lines[:first], "", *lines[first + 1 :]], stated), header=first)
    if stated:
        meaning = Columns.stated(stated, width, names)
    else:
        meaning = from_header(names, samples) if names else from_values(samples, width, axes)
    decimals = set().union(*(_decimals(columns[at]) for at in meaning.axes))
    most = max((count for count in decimals if count <= _MAX_DECIMALS), default=0)
    has_point_names = 0 not in samples and 0 not in meaning.axes
    layout = TableLayout(dialect, first, header, meaning, most, has_point_names)
    start = 0 if header is None else header + 1
    early = (
        at for at in range(start, first) if has_point_names and layout.looks_like_point(lines[at])
    )
    return replace(layout, first=next(early, first))


def _split_rows(lines: dict[int, str]) -> tuple[Dialect, dict[int, list[str]]] | None:
    """The dialect, and by line index the cells from the first point on. A damaged row has none."""
    lines = dict(sorted(lines.items()))
    dialect = _sniff_dialect(list(lines.values())[-_SNIFFED:])
    cells = {at: dialect.split(line) for at, line in lines.items()}
    numeric = {at: list(map(dialect.is_number, row)) for at, row in cells.items()}
    patterns = Counter(tuple(pattern) for pattern in numeric.values() if sum(pattern) >= 3)
    if not patterns:
        return None
    dialect = replace(dialect, text_column=_text_column(dialect, patterns))
    widths = Counter(map(len, patterns.elements()))
    width = widths.most_common(1)[0][0]
    if dialect.text_column is not None:
        cells = {at: dialect.split(line) for at, line in lines.items()}
        width = dialect.text_column + 1
    usual_numbers = np.flatnonzero(patterns.most_common(1)[0][0])[:3]

    def is_point(at: int) -> bool:
        """A damaged first row is still a row, to be reported, and never taken for a title."""
        row = numeric[at]
        if usual_numbers[-1] < len(row) and all(row[place] for place in usual_numbers):
            return True
        least = 2 if dialect.text_column is None or dialect.delimiter else 3
        fits = len(cells[at]) == width and sum(row[:width]) >= least
        return fits or (all(row) and len(row) >= 3)

    first = next(filter(is_point, cells))
    return dialect, {at: row * (len(row) == width) for at, row in cells.items() if at >= first}


def _sniff_dialect(lines: list[str]) -> Dialect:
    best = max(_DIALECTS, key=lambda each: _score(each, lines))
    # Whole numbers fit either decimal mark, so the fractions decide.
    cells = [cell for line in lines for cell in best.split(line)]
    marks = (best, replace(best, decimal=","))
    return max(marks, key=lambda each: sum(map(each.is_number, cells)))


def _score(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
    """How many lines the dialect makes points of, and how many of them are equally wide."""
    rows = [row for row in map(dialect.split, lines) if len(row) >= 3]
    rows = [row for row in rows if sum(map(dialect.is_number, row)) >= 3]
    # Numbers cut at their thousands separators still have the true separator between them.
    rows = [row for row in rows if not any(map(_is_cut_number, row))]
    return len(rows), max(Counter(map(len, rows)).values(), default=0)


def _text_column(dialect: Dialect, patterns: Counter[tuple[bool, ...]]) -> int | None:
    """The index of a last column of free text, if there is one.

    `patterns` counts the rows by which of their cells are numbers.
    """
    ends, starts = Counter[int](), Counter[int]()
    for row, count in patterns.items():
        ends[len(row) - row[::-1].index(True)] += count
        starts[_end_of_numbers(row)] += count
    end, widths = starts.most_common(1)[0][0], {len(row) for row in patterns}
    has_text = any(len(row) > end and not row[end] for row in patterns)
    if not has_text or 2 * ends[end] < patterns.total():
        return None
    if dialect.delimiter:
        return end if max(widths) == end + 1 else None
    return end if len(widths) > 1 or widths == {end + 1} else None


def _end_of_numbers(numeric: Sequence[bool]) -> int:
    """The index of the first cell, after three numbers, that is not a number."""
    third = int(np.flatnonzero(numeric)[2])
    return [*numeric, False].index(False, third)


def _without_points(lines: list[str], data_lines: list[int]) -> TableLayout:
    """A header or a count of zero alone is an empty cloud."""
    for dialect in _DIALECTS:
        for at in data_lines[-1:] or range(len(lines)):
            names = [name.strip() for name in dialect.split(uncommented(lines[at]))]
            if None not in named_axes(names):
                return TableLayout(dialect, len(lines), at, from_header(names, {}))
    if [lines[at].strip() for at in data_lines] == ["0"]:
        return TableLayout(BLANKS, len(lines), None, Columns(["x", "y", "z"], [0, 1, 2]))
    shown = f" Line {data_lines[-1] + 1} is {lines[data_lines[-1]][:60]!r}" if data_lines else ""
    raise ValueError(f"no line has x, y and z as numbers without thousands separators.{shown}")


def _header(above: list[str], dialect: Dialect, width: int) -> tuple[int | None, list[str]]:
    """The line that names the columns, and its names. Any other line is part of a title."""
    candidates: dict[int, list[str]] = {}
    for at, line in reversed(list(enumerate(above))):
        for each in (replace(dialect, text_column=None), Dialect("\t"), Dialect(","), BLANKS):
            names = [name.strip() for name in each.split(uncommented(line))]
            names = _with_units(names) if len(names) > width else names
            # A header may lack the name of the text column, or end in a delimiter.
            names += [""] * (len(names) == dialect.text_column)
            if any(names) and len(names) >= width and not any(names[width:]):
                candidates.setdefault(at, names[:width])
    for at, names in candidates.items():
        if None not in named_axes(names):
            return at, names
    for at, names in candidates.items():
        directly_above = at == len(above) - 1 and is_data(above[at])
        if 2 * sum(map(is_known, names)) > width or (directly_above and width > 3):
            return at, names
    return None, []


def _with_units(words: list[str]) -> list[str]:
    """Between blanks, "X (m)" is one name."""
    names: list[str] = []
    for word in words:
        if names and word.startswith(("(", "[")):
            names[-1] += " " + word
        else:
            names.append(word)
    return names


def _is_pandas_header(first: list[str], rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 and so on, after an empty cell for its index."""
    cells = first[1:] if first[:1] == [""] else first
    counted = len(cells) >= 3 and cells == [str(at) for at in range(len(cells))]
    return counted and bool(rows) and all("." in cell for row in rows for cell in row[-3:-1])


def _samples(dialect: Dialect, columns: list[list[str]]) -> dict[int, ColumnSample]:
    """The columns of numbers. One of whole numbers among words holds names."""
    samples = {}
    for at, cells in enumerate(columns):
        try:
            numbers, values = cells, np.array(dialect.with_decimal_points(cells), np.float64)
        except ValueError:
            present = np.array([dialect.is_number(cell) for cell in cells])
            numbers, values = np.array(cells)[present].tolist(), np.full(len(cells), np.nan)
            values[present] = np.array(dialect.with_decimal_points(numbers), np.float64)
        words = sum(cell.strip() not in MISSING for cell in cells) - len(numbers)
        decimals = _decimals(numbers)
        may_be_names = decimals == {0} and at == 0 and len(columns) > 3
        is_text = at == dialect.text_column or (words and (may_be_names or words > len(numbers)))
        if numbers and not is_text:
            samples[at] = ColumnSample(values, decimals.pop() if len(decimals) == 1 else None)
    return samples


def _decimals(cells: list[str]) -> set[int]:
    """The numbers of decimal places that occur among the cells."""
    return {len(match[1] or "") for match in map(_FRACTION, set(cells)) if match}
