"""What a format's writer is given: the chunks, their statistics, and lists for notes and losses."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.cloud import Cloud, Origin
from planish.io.crs import LOCAL
from planish.io.names import COLOURS, unused

_FINE_COLOURS = "colours finer than 8 bits"
# Where the point spacing is unknown, rounding may be this share of the cloud's size,
_RELATIVE_TOLERANCE = 1e-6
_MAX_SIZE = 1000  # of which no more than this counts.

FieldColumn = tuple[str, tuple[int, ...]]  # a field's name, and an index into a point's values


def finite(xyz: Array) -> Array:
    """A mask [n] of the rows of `xyz` [n, 3] that hold a point, as PCL's `isFinite`."""
    mask = np.isfinite(xyz)
    return mask[:, 0] & mask[:, 1] & mask[:, 2]


@dataclass
class Extent:
    """A cloud's bounding box, and the worst rounding error on each axis, gathered by chunks."""

    count: int = 0
    missing: int = 0  # rows among those that are not finite
    low: Array = field(default_factory=lambda: np.full(3, np.inf))
    high: Array = field(default_factory=lambda: np.full(3, -np.inf))
    float32_error: Array = field(default_factory=lambda: np.zeros(3))
    integer_error: Array = field(default_factory=lambda: np.zeros(3))

    def add(self, xyz: Array) -> None:
        for part in SERIAL.map_blocks(lambda rows: Extent._of(xyz[rows]), len(xyz)):
            self.merge(part)

    @classmethod
    def _of(cls, xyz: Array) -> Extent:
        axes = np.ascontiguousarray(xyz.T, np.float64)
        if not np.isfinite(axes).all():
            axes = axes.compress(finite(xyz), 1)
        with np.errstate(over="ignore"):
            stored = axes.astype(np.float32), axes.round()
        errors = (np.abs(axes - each).max(1, initial=0) for each in stored)
        bounds = axes.min(1, initial=np.inf), axes.max(1, initial=-np.inf)
        return cls(len(xyz), len(xyz) - axes.shape[1], *bounds, *errors)

    def merge(self, other: Extent) -> None:
        self.count += other.count
        self.missing += other.missing
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        self.float32_error = np.maximum(self.float32_error, other.float32_error)
        self.integer_error = np.maximum(self.integer_error, other.integer_error)

    def scaled(self, factors: Array) -> Extent:
        return replace(self, low=self.low * factors, high=self.high * factors)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest x, y and z. Zeros for a cloud without points."""
        return (self.low, self.high) if self.count > self.missing else (np.zeros(3), np.zeros(3))


@dataclass(frozen=True)
class ValueRange:
    """The least and greatest value of a field, ignoring NaN, and whether all are whole numbers."""

    low: float = np.inf
    high: float = -np.inf
    whole: bool = True

    @np.errstate(invalid="ignore")  # packed colours can be signalling NaNs
    def including(self, values: Array) -> ValueRange:
        if not values.size:
            return self
        whole = self.whole and (values.dtype.kind != "f" or bool((values == values.round()).all()))
        low, high = np.fmin.reduce(values, None).item(), np.fmax.reduce(values, None).item()
        return ValueRange(min(self.low, low), max(self.high, high), whole)

    def fits(self, low: float, high: float) -> bool:
        """Whether integers from `low` to `high` hold the field."""
        return self.whole and low <= self.low and self.high <= high


@dataclass
class Output:
    """One file being written."""

    path: Path  # the temporary file to write to
    target: Path  # the name that it will get
    template: Cloud  # without rows; it has an origin only if that is the writer's own
    chunks: Iterator[Cloud]
    extent: Extent
    ranges: dict[str, ValueRange]
    resolution: Array | None  # [3]: the rounding that does no harm, if the point spacing is known
    source: Origin | None = None  # of the cloud, whatever its format
    run: str | None = None  # the line of history for what made this file, unless it is a copy
    las_format: int | None = None  # the point format that was asked for
    pool: ThreadPool = SERIAL
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the file cannot hold
    dropped: int = 0  # rows that the file cannot hold

    @property
    def suffix(self) -> str:
        return self.target.suffix.lower()

    @property
    def history(self) -> list[str]:
        return [*(self.source.history if self.source else ()), *filter(None, [self.run])]

    @property
    def crs(self) -> str | None:
        return None if self.template.crs == LOCAL else self.template.crs

    @property
    def tolerance(self) -> Array:
        """[3]: the rounding error allowed on each axis, in the file's units."""
        if self.resolution is not None:
            return self.resolution
        low, high = self.extent.bounds
        with np.errstate(over="ignore"):
            size = np.minimum(high - low, _MAX_SIZE)
        return np.where(size > 0, size, size.max() or 1) * _RELATIVE_TOLERANCE

    def coordinate_type(self, wanted: np.dtype) -> np.dtype:
        """`wanted`, unless it would round the coordinates noticeably."""
        if wanted.kind == "f":
            error = self.extent.float32_error if wanted.itemsize == 4 else np.inf
        else:
            (low, high), limits = self.extent.bounds, np.iinfo(wanted)
            fits = limits.min <= low.min() and high.max() <= limits.max and not self.extent.missing
            error = self.extent.integer_error if fits else np.inf
        if (wanted.kind == "f" and wanted.itemsize >= 8) or (error <= self.tolerance).all():
            return wanted
        self.notes.append(
            f"coordinates are stored as float64, since {wanted.name} would round them"
        )
        return np.dtype(np.float64)

    def decimals(self, least: int = 3) -> list[int | None]:
        """The decimal places of x, y and z in text, `least` or more. None keeps every digit."""
        if self.resolution is None:
            return [None] * 3
        return [max(least, int(np.ceil(-np.log10(step)))) for step in self.resolution]

    def range_of(self, name: str) -> ValueRange:
        """The range of a field. One that was not surveyed may hold whatever its type can."""
        dtype = self.template.fields[name].dtype
        if name in self.ranges or dtype.kind not in "iub":
            return self.ranges.get(name, ValueRange(-np.inf, np.inf, False))
        return (
            ValueRange(0, 1)
            if dtype.kind == "b"
            else ValueRange(np.iinfo(dtype).min, np.iinfo(dtype).max)
        )

    def colour(self, chunk: Cloud, name: str, top: int) -> Array:
        """The channel `name` as integers [n] from 0 to `top`, which is 255 or 65535."""
        values, maximum = np.nan_to_num(chunk.fields[name]), self.colour_maximum() or 1
        if (maximum, top) == (65535, 255):  # programs widen a byte by a factor of either 256 or 257
            high, low = np.divmod(values.clip(0, maximum).astype(np.uint16), 256)
            result, exact = high, ((low == 0) | (low == high)).all()
        else:
            scaled = values * (top / maximum)
            result = scaled.round().clip(0, top)
            exact = top > 255 or np.allclose(result, scaled, rtol=0, atol=0.01)
        if not exact and _FINE_COLOURS not in self.losses:
            self.losses.append(_FINE_COLOURS)
        return result.astype(np.min_scalar_type(top))

    def colours(self, chunk: Cloud, top: int) -> list[Array]:
        return [self.colour(chunk, name, top) for name in COLOURS]

    def has(self, *names: str) -> bool:
        """Whether these fields are all present, numeric and scalar."""
        fields = self.template.fields
        return all(n in fields and fields[n].ndim == 1 and is_number(fields[n]) for n in names)

    def colour_maximum(self) -> int | None:
        """The value that stands for full red, green or blue, if the cloud has colours."""
        if not self.has(*COLOURS):
            return None
        high = max(self.range_of(name).high for name in COLOURS)
        if high <= 1 and self.template.fields["red"].dtype.kind == "f":
            return 1
        return 255 if high <= 255 else 65535 if high <= 65535 else None

    def has_colours(self) -> bool:
        return self.colour_maximum() is not None

    def drop_fields_except(self, kept: Collection[str]) -> None:
        """Report as lost every field but the scalar numeric ones among `kept`."""
        lost = (name for name in self.template.fields if not (name in kept and self.has(name)))
        self.losses += [f"field '{name}'" for name in lost]

    def columns(
        self, skip: Collection[str] = (), forbidden: str = r"\s", text: bool = False
    ) -> dict[str, FieldColumn]:
        """The fields as scalar columns, by unique names. Field "a" of [n, 2] gives "a_0" and "a_1".

        What matches the pattern `forbidden` becomes "_". Fields of text are lost unless `text` is
        set.
        """
        columns: dict[str, FieldColumn] = {}
        taken = set("xyzXYZ")
        for name, values in self.template.fields.items():
            if name in skip:
                continue
            if not (text or is_number(values)):
                self.losses.append(f"field '{name}', which is text")
                continue
            stem = re.sub(forbidden, "_", name) or "_"
            if stem != name:
                self.notes.append(f"field '{name}' is named '{stem}'")
            for index in np.ndindex(values.shape[1:]):
                column = unused("_".join([stem, *map(str, index)]), taken)
                taken.add(column)
                columns[column] = (name, index)
        return columns

    def present(self) -> Iterator[Cloud]:
        """The chunks without their missing points, for a format that has no NaN."""
        self.dropped = self.extent.missing
        if self.dropped:
            self.losses.append(f"{self.extent.missing:,} rows without coordinates")
        return (
            chunk.part(finite(chunk.xyz)) if self.extent.missing else chunk for chunk in self.chunks
        )


def is_number(values: Array) -> bool:
    return values.dtype.kind in "fiub"


def type_code(dtype: np.dtype) -> str:
    """Such as "u2". No format has booleans or half floats, so those become the next type up."""
    return {"b1": "u1", "f2": "f4"}.get(dtype.str[1:], dtype.str[1:])


def column(chunk: Cloud, source: FieldColumn) -> Array:
    """The values [n] of one of `Output.columns`."""
    name, index = source
    all_rows: Any = (slice(None), *index)
    return chunk.fields[name][all_rows]


def coordinate_columns(chunk: Cloud, types: dict[str, np.dtype]) -> dict[str, Array]:
    """x, y and z under the three names of `types`, rounded where the type would truncate them."""
    pairs = zip(types.items(), chunk.xyz.T, strict=True)
    return {name: axis if dtype.kind == "f" else axis.round() for (name, dtype), axis in pairs}
