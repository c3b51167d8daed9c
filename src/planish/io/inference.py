"""Inferring what a table's columns hold: from its header, and from their values where that fails.

The hard case is a leading column of point numbers or times. Heuristics list the triples of columns
that may be x, y and z, and the one whose points form a surface wins. `samples` holds the numeric
columns by their index.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from planish.core.arrays import Array
from planish.io.columns import ADVICE, Columns, ambiguous_axes, named_axes, names_attribute
from planish.io.names import COLOURS, NORMALS, unique_names
from planish.io.surfaces import is_surface

_MAX_COORDINATE = 1e8  # metres: beyond any map's coordinates, and below Unix or GPS time in seconds
_SMALL_STEP = 0.1  # of a column's standard deviation: from one row to the next along a scan line


@dataclass(frozen=True)
class ColumnSample:
    """The first values of a column of numbers."""

    values: Array  # float64
    decimals: int | None = None  # if all are written with the same number of them

    @cached_property
    def finite(self) -> Array:
        return self.values[np.isfinite(self.values)]

    @cached_property
    def steps(self) -> Array:
        return np.diff(self.finite)

    @property
    def whole(self) -> bool:
        return bool((self.finite == self.finite.round()).all())

    @property
    def rising(self) -> bool:
        return len(self.steps) > 1 and bool((self.steps >= 0).all())

    @property
    def regular(self) -> bool:
        """Whether most rows differ from the one before by the same step."""
        step = np.median(self.steps) if len(self.steps) > 1 else 0
        return bool(step and np.isclose(self.steps, step, rtol=1e-3, atol=0).mean() > 0.5)

    @property
    def unique(self) -> bool:
        return len(np.unique(self.finite)) == len(self.finite)


def from_header(header: Sequence[str], samples: dict[int, ColumnSample]) -> Columns:
    """The columns of a table with a header. Axes that it does not name come from those left."""
    names, axes = unique_names(header), named_axes(header)
    if ambiguous := ambiguous_axes(header):
        raise ValueError(f"{' and '.join(map(repr, ambiguous[:2]))} name the same axis. {ADVICE}")
    found = [at for at in axes if at is not None]
    if len(found) == 3:
        plain = [names[at].lower() for at in found] == ["x", "y", "z"]
        return Columns(names, found, () if plain else (_axes_note(names, found),))
    free = {
        at: s for at, s in samples.items() if at not in found and not names_attribute(header[at])
    }
    if not found and len(free) >= 3:
        found = axes_by_values(free)
    elif len(free) == 3 - len(found):
        rest = iter(free)
        found = [next(rest) if at is None else at for at in axes]
    else:
        missing = " and ".join(axis for axis, at in zip("xyz", axes, strict=True) if at is None)
        shown = " or ".join(repr(names[at]) for at in list(free)[:4])
        options = f": it may be {shown}" if len(free) > 3 - len(found) else ""
        raise ValueError(
            f"its header ({', '.join(names)[:200]}) does not name {missing}{options}. {ADVICE}"
        )
    return Columns(names, found, (_axes_note(names, found),))


def from_values(
    samples: dict[int, ColumnSample], width: int, axes: list[int] | None = None
) -> Columns:
    """The columns of a table without a header, whose `axes` its format may fix."""
    names = unique_names([""] * width)
    inferred, axes = axes is None and width > 3, axes or axes_by_values(samples)
    guessed = dict(zip(axes, "xyz", strict=True)) | _colours_and_normals(samples, axes[2] + 1)
    # PTS and its like: x y z intensity, then perhaps a colour and a normal.
    if axes == [0, 1, 2] and width in (4, 7, 10) and 3 in samples:
        guessed.setdefault(3, "intensity")
    names = [guessed.get(at, name) for at, name in enumerate(names)]
    note = f"it has no header, and its columns are taken as {', '.join(names)[:200]}"
    return Columns(names, axes, (note,) if inferred else ())


def _axes_note(names: Sequence[str], axes: Sequence[int]) -> str:
    return "x, y and z are the columns {!r}, {!r} and {!r}".format(*(names[at] for at in axes))


@np.errstate(all="ignore")
def axes_by_values(samples: dict[int, ColumnSample]) -> list[int]:
    """Three adjacent numeric columns: the first three, unless point numbers or times lead."""
    places, columns = list(samples), list(samples.values())
    if len(places) < 3:
        raise ValueError(f"it has fewer than three columns of numbers. {ADVICE}")
    taken = _colours_and_normals(samples, places[2] + 1)
    candidates: list[list[int]] = []
    for start in range(len(places) - 2):
        first, second, *later = columns[start:]
        last = start == len(places) - 3
        may_be_index = _may_be_index(first, second, later)
        if not (may_be_index and _is_index(first, second)) or (last and not candidates):
            candidates.append(places[start : start + 3])
        if not may_be_index:
            break
    # Drop later candidates that reach into a colour or a normal, or have fractions in x but not z.
    candidates[1:] = [
        axes
        for axes in candidates[1:]
        if not taken.keys() & axes and (samples[axes[0]].whole or not samples[axes[2]].whole)
    ]
    if len(candidates) == 1:
        return candidates[0]
    surfaces = [
        axes
        for axes in candidates
        if is_surface(np.column_stack([samples[at].values for at in axes]))
    ]
    if len(surfaces) == 1:
        return surfaces[0]
    ranges = [f"{axes[0] + 1} to {axes[2] + 1}" for axes in (surfaces or candidates)]
    raise ValueError(f"x, y and z may be the columns {' or '.join(ranges[:4])}. {ADVICE}")


def _may_be_index(
    column: ColumnSample, following: ColumnSample, later: Sequence[ColumnSample]
) -> bool:
    """Whether a leading column may number the points or time them."""
    if _is_counter(column):
        return True
    if column.whole:
        fractions = sum(not each.whole for each in [following, *later])
        mostly_rising = column.rising and np.mean(column.steps > 0) > 0.5
        return not following.whole or fractions >= 3 or bool(mostly_rising)
    if not column.rising or following.regular or not len(following.steps):  # or it is a grid's x
        return False
    # Points in order of time follow scan lines, and points sorted by x do not.
    along_lines = np.median(np.abs(following.steps)) < _SMALL_STEP * following.finite.std()
    return bool(along_lines) or _decimals_differ(column, following)


def _is_index(column: ColumnSample, following: ColumnSample) -> bool:
    """Whether a leading column that `_may_be_index` is certain to be one."""
    return _is_counter(column) or _decimals_differ(column, following)


def _is_counter(column: ColumnSample) -> bool:
    """Whether it runs like a counter or a clock."""
    if not len(column.steps):
        return False
    shuffled = column.whole and ColumnSample(np.sort(column.finite)).regular
    clock = column.rising and column.finite[0] > _MAX_COORDINATE
    return bool(clock or (column.unique and (column.regular or shuffled)))


def _decimals_differ(x: ColumnSample, y: ColumnSample) -> bool:
    """A program writes x and y with the same number of decimals."""
    if y.decimals is not None:
        return x.decimals is not None and x.decimals != y.decimals
    # Numbers that are written as briefly as possible tell only whether they are whole.
    return x.decimals == 0 and bool(x.steps.any()) and not y.whole


@np.errstate(all="ignore")
def _colours_and_normals(samples: dict[int, ColumnSample], start: int) -> dict[int, str]:
    """Names from column `start` on: three of bytes are a colour, and a unit vector a normal."""
    names: dict[int, str] = {}
    for at in reversed(range(start, max(samples) - 1)):
        places = range(at, at + 3)
        if not all(place in samples and place not in names for place in places):
            continue
        three = np.array([samples[place].values for place in places])
        before = samples[at - 1].values if at > start and at - 1 in samples else np.array([-1])
        # A last column that is 255 throughout, after three of bytes, is their alpha.
        alpha = (three[2] == 255).all() and _in_bytes(before)
        if "nx" not in names.values() and np.allclose(np.square(three).sum(0), 1, atol=0.01):
            names |= zip(places, NORMALS, strict=True)
        elif "red" not in names.values() and _in_bytes(three) and not alpha:
            names |= zip(places, COLOURS, strict=True)
    return names


def _in_bytes(values: Array) -> bool:
    return bool(np.isin(values, np.arange(256)).all())
