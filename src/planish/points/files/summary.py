"""What a run did to a file."""

import math
from dataclasses import dataclass, field
from pathlib import Path


def length(value: float, unit: str) -> str:
    return "unknown" if math.isnan(value) else f"{float(f'{value:.3g}'):g} {unit}".strip()


# For each `Held`, by its name in lower case.
_REASONS = {
    "no_coordinates": "without coordinates",
    "not_chosen": "in other classes",
    "withheld_or_noise": "withheld or classed as noise",
    "vegetation": "vegetation",
    "too_few": "among too few points",
    "no_surface": "on no surface",
    "rough": "rougher than the sensor's noise",
    "clean_mesh": "in a mesh without noise",
}


@dataclass
class ClassMoves:
    """How the points of one class moved."""

    code: int
    points: int
    mean_dz: float  # signed, upwards
    rms_dz: float
    rms: float  # of the whole move

    def entry(self, unit: str) -> tuple[str, str]:
        mean, vertical, whole = (length(m, unit) for m in (self.mean_dz, self.rms_dz, self.rms))
        moved = f"dz mean {mean}, RMS {vertical}; 3D RMS {whole}" if self.rms else "none moved"
        return f"class {self.code}", f"{self.points:,} points: {moved}"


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
    sensor: str  # as `--sensor` names it
    sensor_evidence: str
    sensor_noise: float | None  # the standard deviation that bounded the moves, if any did
    left_alone: dict[str, int]  # the count of points that were held, by reason
    classes: list[ClassMoves]
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the output's format cannot hold

    def entries(self) -> list[tuple[str, str]]:
        """The figures in words."""
        moves = (length(m, self.unit) for m in (self.moved_median, self.moved_95, self.moved_most))
        held = "; ".join(f"{count:,} {_REASONS[why]}" for why, count in self.left_alone.items())
        noise = length(self.noise, self.unit)
        if self.sensor_noise is not None:
            noise += f"; the sensor's is taken as {length(self.sensor_noise, self.unit)}"
        return [
            ("points", f"{self.points:,}"),
            ("sensor", f"{self.sensor} ({self.sensor_evidence})"),
            ("spacing", length(self.spacing, self.unit)),
            ("noise", noise),
            ("moved", "{} typically, 95 % under {}, at most {}".format(*moves)),
            *[("not moved", held)] * bool(held),
            *(each.entry(self.unit) for each in self.classes if self.classes[1:] or each.code),
            *([] if self.outliers is None else [("outliers", f"{self.outliers:,}")]),
            *[("written", f"{self.written:,}")] * (self.written != self.points),
            *(("note", note) for note in self.notes),
            *[("not kept", "; ".join(self.losses))] * bool(self.losses),
        ]
