"""What a run did to a file."""

import math
from dataclasses import dataclass, field
from pathlib import Path


def length(value: float, unit: str) -> str:
    return "unknown" if math.isnan(value) else f"{float(f'{value:.3g}'):g} {unit}".strip()


@dataclass
class Summary:
    """Lengths are in `unit`, or in the file's own unnamed one. NaN means too few points to tell."""

    input: Path
    output: Path
    points: int  # read
    written: int
    untouched: int  # rows that the model did not see: placeholders, and classes not chosen
    outliers: int | None  # None unless they were to be marked or removed
    unit: str
    spacing: float  # the median distance to the nearest other point
    noise: float  # the median of the local standard deviations across the surface
    moved_median: float
    moved_95: float  # the 95th percentile
    moved_most: float
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the output's format cannot hold

    def entries(self) -> list[tuple[str, str]]:
        """The figures in words."""
        moves = (length(m, self.unit) for m in (self.moved_median, self.moved_95, self.moved_most))
        untouched = f" ({self.untouched:,} passed through)" * bool(self.untouched)
        return [
            ("points", f"{self.points:,}{untouched}"),
            ("spacing", length(self.spacing, self.unit)),
            ("noise", length(self.noise, self.unit)),
            ("moved", "{} typically, 95 % under {}, at most {}".format(*moves)),
            *([] if self.outliers is None else [("outliers", f"{self.outliers:,}")]),
            *[("written", f"{self.written:,}")] * (self.written != self.points),
            *(("note", note) for note in self.notes),
            *[("not kept", "; ".join(self.losses))] * bool(self.losses),
        ]
