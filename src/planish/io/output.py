"""What a writer is given: the chunks, what is known of them beforehand, and a place for notes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, Origin
from planish.io.crs import LOCAL
from planish.io.names import COLOURS, unused

CHUNK = (
    400_000  # rows that a reader yields at once: eight of the pieces that LAZ decodes in parallel
)
_FINE_COLOURS = "colours finer than 8 bits"


def spans(count: int) -> Iterator[slice]:
    """`count` rows in chunks. No rows make one empty chunk, which still describes the file."""
    return (slice(at, min(at + CHUNK, count)) for at in range(0, max(count, 1), CHUNK))


def finite(xyz: Array) -> Array:
    """Which rows hold a point."""
    mask = np.isfinite(xyz)
    return mask[:, 0] & mask[:, 1] & mask[:, 2]


@dataclass
class Extent:
    """The coordinates of a whole cloud, gathered chunk by chunk."""

    count: int = 0
    missing: int = 0
    low: Array = field(default_factory=lambda: np.full(3, np.inf))
    high: Array = field(default_factory=lambda: np.full(3, -np.inf))
    single_error: Array = field(default_factory=lambda: np.zeros(3))  # if stored as float32
    whole_error: Array = field(default_factory=lambda: np.zeros(3))  # if stored as integers

    def add(self, xyz: Array) -> None:
        present = finite(xyz)
        self.count += len(xyz)
        self.missing += len(xyz) - int(present.sum())
        for axis in range(3 if present.any() else 0):
            values = xyz[:, axis][present]
            self.low[axis] = min(self.low[axis], values.min())
            self.high[axis] = max(self.high[axis], values.max())
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            for worst, stored in ((self.single_error, single), (self.whole_error, values.round())):
                worst[axis] = max(worst[axis], np.abs(values - stored).max())

    def scaled(self, factors: Array) -> "Extent":
        return replace(self, low=self.low * factors, high=self.high * factors)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return (self.low, self.high) if self.count > self.missing else (np.zeros(3), np.zeros(3))


@dataclass(frozen=True)
class Range:
    """The values of a numeric field."""

    low: float = np.inf
    high: float = -np.inf
    whole: bool = True

    @np.errstate(invalid="ignore")  # packed colours can be signalling NaNs
    def including(self, values: Array) -> "Range":
        if not values.size:
            return self
        whole = self.whole and (values.dtype.kind != "f" or bool((values == values.round()).all()))
        low, high = np.fmin.reduce(values, None).item(), np.fmax.reduce(values, None).item()
        return Range(min(self.low, low), max(self.high, high), whole)

    def fits(self, low: float, high: float) -> bool:
        """Whether integers from `low` to `high` hold the field."""
        return self.whole and low <= self.low and self.high <= high


@dataclass
class Output:
    path: Path  # to write to
    target: Path  # the name that it will get
    template: Cloud  # without rows; it has an origin only if that is the writer's own
    chunks: Iterator[Cloud]
    extent: Extent
    ranges: dict[str, Range]
    resolution: Array | None  # the rounding that does no harm on each axis, if that is known
    source: Origin | None = None  # of the cloud, whatever its format
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the file cannot hold
    dropped: int = 0  # rows among that

    @property
    def suffix(self) -> str:
        return self.target.suffix.lower()

    @property
    def crs(self) -> str | None:
        return None if self.template.crs == LOCAL else self.template.crs

    @property
    def tolerance(self) -> Array:
        if self.resolution is not None:
            return self.resolution
        low, high = self.extent.bounds
        with np.errstate(over="ignore"):
            size = np.minimum(high - low, 1000)
        return np.where(size > 0, size, size.max() or 1) * 1e-6

    def coordinate_type(self, wanted: np.dtype) -> np.dtype:
        """`wanted`, unless it would round the coordinates noticeably."""
        if wanted.kind == "f":
            error = self.extent.single_error if wanted.itemsize == 4 else np.inf
        else:
            (low, high), limits = self.extent.bounds, np.iinfo(wanted)
            fits = limits.min <= low.min() and high.max() <= limits.max and not self.extent.missing
            error = self.extent.whole_error if fits else np.inf
        if (wanted.kind == "f" and wanted.itemsize >= 8) or (error <= self.tolerance).all():
            return wanted
        self.notes.append(
            f"coordinates are stored as float64, since {wanted.name} would round them"
        )
        return np.dtype(np.float64)

    def decimals(self, least: int = 3) -> list[int | None]:
        """How to write each coordinate as text. None is in full."""
        if self.resolution is None:
            return [None] * 3
        return [max(least, int(np.ceil(-np.log10(step)))) for step in self.resolution]

    def range_of(self, name: str) -> Range:
        """Of a field. One that was not surveyed may hold whatever its type can."""
        dtype = self.template.fields[name].dtype
        if name in self.ranges or dtype.kind not in "iub":
            return self.ranges.get(name, Range(-np.inf, np.inf, False))
        return Range(0, 1) if dtype.kind == "b" else Range(np.iinfo(dtype).min, np.iinfo(dtype).max)

    def colour(self, chunk: Cloud, name: str, top: int) -> Array:
        """Red, green or blue as integers from 0 to `top`."""
        values, full = np.nan_to_num(chunk.fields[name]), self.full_colour() or 1
        if (full, top) == (65535, 255):  # programs widen a byte by a factor of either 256 or 257
            high, low = np.divmod(values.clip(0, full).astype(np.uint16), 256)
            result, exact = high, ((low == 0) | (low == high)).all()
        else:
            scaled = values * (top / full)
            result = scaled.round().clip(0, top)
            exact = top > 255 or np.allclose(result, scaled, rtol=0, atol=0.01)
        if not exact and _FINE_COLOURS not in self.losses:
            self.losses.append(_FINE_COLOURS)
        return result.astype(np.min_scalar_type(top))

    def colours(self, chunk: Cloud, top: int) -> list[Array]:
        return [self.colour(chunk, name, top) for name in COLOURS]

    def has(self, *names: str) -> bool:
        """Whether these fields are there, with one number a point."""
        fields = self.template.fields
        return all(n in fields and fields[n].ndim == 1 and is_number(fields[n]) for n in names)

    def full_colour(self) -> int | None:
        """The value that stands for full red, green or blue, if the cloud has colours."""
        if not self.has(*COLOURS):
            return None
        high = max(self.range_of(name).high for name in COLOURS)
        if high <= 1 and self.template.fields["red"].dtype.kind == "f":
            return 1
        return 255 if high <= 255 else 65535 if high <= 65535 else None

    def has_colours(self) -> bool:
        return self.full_colour() is not None

    def only(self, kept: Collection[str]) -> None:
        """Name all other fields as lost."""
        lost = (name for name in self.template.fields if not (name in kept and self.has(name)))
        self.losses += [f"field '{name}'" for name in lost]

    def columns(
        self, skip: Collection[str] = (), forbidden: str = r"\s", text: bool = False
    ) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The fields as single columns: a name without `forbidden` characters, field and index."""
        columns: dict[str, tuple[str, tuple[int, ...]]] = {}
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


def column(chunk: Cloud, source: tuple[str, tuple[int, ...]]) -> Array:
    """One of `Output.columns`."""
    index: Any = (slice(None), *source[1])
    return chunk.fields[source[0]][index]
