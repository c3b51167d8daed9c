"""What a run did to a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from planish.points.files.accuracy import Accuracy
from planish.points.files.wording import length, run_entries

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
    "only_searched": "in other classes, which were searched for outliers",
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
    held_back: int | None  # points that `max_move` kept short, if it was given
    sensor: str  # as `--sensor` names it
    sensor_evidence: str
    sensor_noise: float | None  # the standard deviation that bounded the moves, if any did
    left_alone: dict[str, int]  # the count of points that were held, by reason
    classes: list[ClassMoves]
    provenance: dict[str, Any]  # how it was made, as the output records it
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what the output's format cannot hold
    accuracy: Accuracy | None = None  # at the checkpoints, unless the file is one of a batch

    def entries(self) -> list[tuple[str, str]]:
        """The figures in words."""
        moves = (length(m, self.unit) for m in (self.moved_median, self.moved_95, self.moved_most))
        held = "; ".join(f"{count:,} {_REASONS[why]}" for why, count in self.left_alone.items())
        noise = length(self.noise, self.unit)
        if self.sensor_noise is not None:
            noise += f"; the sensor's is taken as {length(self.sensor_noise, self.unit)}"
        sensor = f"{self.sensor} ({self.sensor_evidence})"
        moving = self.provenance["options"]["strength"] > 0
        movement = [
            ("moved", "{} typically, 95 % under {}, at most {}".format(*moves)),
            *_count("held back", self.held_back, " by --max-move"),
            *[("not moved", held)] * bool(held),
            *(each.entry(self.unit) for each in self.classes if self.classes[1:] or each.code),
        ]
        return [
            ("points", f"{self.points:,}"),
            *[("sensor", sensor)] * (moving or self.sensor != "unknown"),
            ("spacing", length(self.spacing, self.unit)),
            ("noise", noise),
            *movement * moving,
            *_count("outliers", self.outliers),
            *[("written", f"{self.written:,}")] * (self.written != self.points),
            *(("note", note) for note in self.notes),
            *[("not kept", "; ".join(self.losses))] * bool(self.losses),
        ]


def batch_entries(results: Sequence[Summary | None]) -> list[tuple[str, str]]:
    """The figures of all files, and how they were made. None stands for one that failed."""
    done = [summary for summary in results if summary]
    first, failed = done[0], len(results) - len(done)
    if len(results) == 1:
        return first.entries() + run_entries(first.provenance)

    def total(name: str) -> int | None:
        return None if getattr(first, name) is None else sum(getattr(s, name) for s in done)

    return [
        ("tiles", f"{len(done):,}" + f", and {failed:,} that FAILED" * bool(failed)),
        *_count("points", total("points")),
        ("moved", f"at most {length(max(summary.moved_most for summary in done), first.unit)}"),
        *_count("held back", total("held_back"), " by --max-move"),
        *_count("outliers", total("outliers")),
        *run_entries(first.provenance),
    ]


def _count(name: str, count: int | None, remark: str = "") -> list[tuple[str, str]]:
    return [] if count is None else [(name, f"{count:,}{remark}")]
