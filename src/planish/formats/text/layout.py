"""Working out from its first lines how a table of points is laid out."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from planish.formats.names import COLOURS, NORMALS, unused
from planish.formats.text.cells import Dialect

_DIALECTS = [
    Dialect(delimiter, decimal) for delimiter in (";", "|", ",", "\t", None) for decimal in ".,"
]
_AXES = (
    ("x", "easting", "east", "e", "longitude", "long", "lon", "lng"),
    ("y", "northing", "north", "n", "latitude", "lat"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048, "usft": 1200 / 3937}
# A spreadsheet's error, such as #N/A, starts a damaged row and not a comment.
_COMMENT = r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))"
BLANK = ' \t,;|"\x1a'  # spreadsheets save an empty row as its separators
DATA = rf"(?!{_COMMENT})[{BLANK}]*[^{BLANK}]"
is_data = re.compile(DATA).match


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first: int  # the first line of points, from 0
    header: int | None  # the line that names the columns
    names: list[str]
    axes: list[int]  # the columns of x, y and z
    decimals: int = 0  # the most that a coordinate has
    degrees: bool = False
    metres: tuple[float | None, float | None] = (None, None)


def uncommented(line: str) -> str:
    return line.lstrip("\ufeff").lstrip("#/ ")


def layout_of(lines: list[str]) -> Layout:
    if any("\0" in line for line in lines):
        raise ValueError("it is binary, or text in UTF-16. Save it as UTF-8")
    live = {at: line for at, line in enumerate(lines) if is_data(line)}
    sample = list(live.values())[-200:]
    dialect = max(_DIALECTS, key=lambda each: _fit(each, sample))
    cells = {at: dialect.split(line) for at, line in live.items()}
    numbers = {at: sum(map(dialect.is_number, row)) for at, row in cells.items()}
    widths = Counter(len(cells[at]) for at in cells if numbers[at] >= 3)
    if not widths:
        return _without_points(lines, list(live))
    width = widths.most_common(1)[0][0]
    # A damaged first row is still a row, to be reported, and never taken for a title.
    first = next(
        at
        for at, row in cells.items()
        if (len(row) == width and numbers[at] >= 2) or numbers[at] == len(row) >= 3
    )
    rows = [row for at, row in cells.items() if at >= first and len(row) == width]
    layout = _named(lines[:first], dialect, rows)
    coordinates = (row[axis] for row in rows for axis in layout.axes)
    fractions = (re.fullmatch(r"\s*-?\d*[.,](\d{1,12})\s*", cell) for cell in coordinates)
    return replace(layout, decimals=max((len(match[1]) for match in fractions if match), default=0))


def _fit(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
    """How many lines the dialect makes points of, and how many of them are equally wide."""
    rows = [row for row in map(dialect.split, lines) if sum(map(dialect.is_number, row)) >= 3]
    # Numbers cut at their thousands separators still have the true separator between them.
    rows = [
        row for row in rows if not any(re.fullmatch(r"[\d.,]+([;|\t]-?[\d.,]+)+", c) for c in row)
    ]
    return len(rows), max(Counter(map(len, rows)).values(), default=0)


def _without_points(lines: list[str], live: list[int]) -> Layout:
    """A header or a count of zero alone is an empty cloud."""
    for dialect in _DIALECTS:
        for at in live[-1:] or range(len(lines)):
            names = [name.strip() for name in dialect.split(uncommented(lines[at]))]
            if axes := _axes(names):
                return Layout(dialect, len(lines), at, names, axes)
    if [lines[at].strip() for at in live] == ["0"]:
        return Layout(Dialect(), len(lines), None, ["x", "y", "z"], [0, 1, 2])
    shown = f" Line {live[-1] + 1} is {lines[live[-1]][:60]!r}" if live else ""
    raise ValueError(f"no line has x, y and z as numbers without thousands separators.{shown}")


def _words(name: str) -> list[str]:
    """The name and then its unit, from such as "Easting (m)" or "Z[ft]"."""
    return re.findall(r"[a-z]+\d*", name.lower()) or [""]


def _axes(names: list[str]) -> list[int] | None:
    words = [_words(name) for name in names]
    plain = [w[0] if len(w) == 1 or w[1] in (*_METRES, "deg", "coord") else "" for w in words]
    found = [next((plain.index(a) for a in aliases if a in plain), None) for aliases in _AXES]
    return None if None in found else [at for at in found if at is not None]


def _named(above: list[str], dialect: Dialect, rows: list[list[str]]) -> Layout:
    width, columns = len(rows[0]), [list(cells) for cells in zip(*rows, strict=True)]
    headers: dict[int, list[str]] = {}
    for at, line in enumerate(above):
        for each in (dialect, Dialect("\t"), Dialect(","), Dialect()):
            names = [name.strip() for name in each.split(uncommented(line))]
            if len(names) == width and any(names):
                headers.setdefault(at, names)
    header = next((at for at in reversed(headers) if _axes(headers[at])), None)
    if header is not None and (axes := _axes(headers[header])):
        words = [_words(headers[header][axis]) for axis in axes]
        across, up = (_METRES.get(words[axis][-1]) for axis in (0, 2))
        names, degrees = _distinct(headers[header]), words[1][0].startswith("lat")
        return Layout(dialect, len(above), header, names, axes, 0, degrees, (across, up))
    axes = _unnamed_axes(dialect, columns)
    last = len(above) - 1
    if last in headers and is_data(above[last]) and width > 3:
        return Layout(dialect, len(above), last, _distinct(headers[last]), axes)
    return Layout(dialect, len(above), None, _guessed(dialect, columns, axes), axes)


def _distinct(names: list[str]) -> list[str]:
    result: list[str] = []
    for at, name in enumerate(names):
        result.append(unused(name or f"column{at + 1}", result))
    return result


def _unnamed_axes(dialect: Dialect, columns: list[list[str]]) -> list[int]:
    """The first three columns of numbers, after one that numbers the points."""
    numeric = [at for at, cells in enumerate(columns) if any(map(dialect.is_number, cells))]
    numeric = (
        numeric[1:] if numeric[3:] and _counts_up(dialect.values(columns[numeric[0]])) else numeric
    )
    return numeric[:3]


def _counts_up(values: np.ndarray) -> bool:
    """Point numbers are whole and never repeat. They rise by one, at least often."""
    if values.dtype.kind == "O":
        return True
    distinct = values.dtype.kind == "i" and len(np.unique(values)) == len(values) > 2
    return bool(distinct and np.mean(np.abs(np.diff(np.sort(values))) == 1) > 0.5)


def _guessed(dialect: Dialect, columns: list[list[str]], axes: list[int]) -> list[str]:
    """After x, y and z, three columns of bytes are a colour, and three of length one a normal."""
    names = [f"column{at + 1}" for at in range(len(columns))]
    for at, name in zip(axes, "xyz", strict=True):
        names[at] = name
    values = [dialect.values(cells) for cells in columns]
    at = len(columns) - 3
    while at > axes[2]:
        three = np.array(values[at : at + 3])
        numeric = three.dtype.kind != "O"
        if numeric and "nx" not in names and np.allclose(np.square(three).sum(0), 1, atol=0.01):
            names[at : at + 3], at = NORMALS, at - 3
        elif numeric and "red" not in names and _is_colour(three, values[at - 1], values[at + 2]):
            names[at : at + 3], at = COLOURS, at - 3
        else:
            at -= 1
    if names[3:4] == ["column4"] and axes == [0, 1, 2] and len(names) in (4, 7, 10):
        names[3] = "intensity" if values[3].dtype.kind != "O" else names[3]
    return names


def _is_colour(three: np.ndarray, before: np.ndarray, last: np.ndarray) -> bool:
    """A last column that is 255 throughout, after three of bytes, is their alpha."""

    def in_bytes(values: np.ndarray) -> bool:
        return values.dtype.kind != "O" and bool(np.isin(values, np.arange(256)).all())

    return in_bytes(three) and not ((last == 255).all() and in_bytes(before))
