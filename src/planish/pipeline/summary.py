"""What a run did to a file."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Summary:
    """Lengths are in `unit`, or in the file's own unnamed one. NaN means too few points to tell."""

    input: Path
    output: Path
    points: int  # read
    written: int
    untouched: int  # rows that the model did not see: placeholders, and classes not chosen
    outliers: int | None  # None if the model cannot tell
    unit: str
    spacing: float  # the median distance to the nearest other point
    noise: float  # the median of the local standard deviations across the surface
    moved_median: float
    moved_95: float  # the 95th percentile
    moved_most: float
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the output's format cannot hold
