"""Vertical accuracy at checkpoints, in the terms of the ASPRS Positional Accuracy Standards for
Digital Geospatial Data, Edition 2.

An error is the data's height less the checkpoint's. The non-vegetated vertical accuracy (NVA) must
meet the accuracy class, and the vegetated one (VVA) is reported as found.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from planish.points.files.wording import length, listed

_FEWEST = 30  # checkpoints of each kind
_BIAS = 0.25  # of the class: a greater mean error is to be investigated
_BLUNDER = 3  # times the class: so is a greater single error


@dataclass
class Checkpoint:
    name: str
    xyz: list[float]
    vegetated: bool
    # Its errors. NaN where it has no ground around it.
    before: float
    after: float

    @property
    def tested(self) -> bool:
        return not math.isnan(self.before + self.after)


@dataclass
class Errors:
    mean: float
    rmse: float
    percentile_95: float  # of the absolute errors

    @classmethod
    def of(cls, errors: Sequence[float]) -> Errors:
        rmse = math.sqrt(np.mean(np.square(errors)))
        return cls(float(np.mean(errors)), rmse, float(np.percentile(np.abs(errors), 95)))

    def phrase(self, unit: str) -> str:
        mean, rmse, high = (
            length(each, unit) for each in (self.mean, self.rmse, self.percentile_95)
        )
        return f"mean {mean}, RMSEv {rmse}, 95th percentile {high}"


@dataclass
class LandCover:
    """The checkpoints in open terrain, or those in vegetation."""

    count: int
    before: Errors
    after: Errors

    @classmethod
    def of(cls, points: Sequence[Checkpoint], vegetated: bool) -> LandCover | None:
        own = [point for point in points if point.tested and point.vegetated == vegetated]
        before, after = [point.before for point in own], [point.after for point in own]
        return cls(len(own), Errors.of(before), Errors.of(after)) if own else None


@dataclass
class Accuracy:
    """Lengths are in `unit`, or in the cloud's own unnamed one."""

    unit: str
    surface: str  # which points the TIN is made of
    nva: LandCover | None
    vva: LandCover | None
    tolerance: float | None  # the vertical accuracy class
    passed: bool | None  # None without a tolerance
    points: list[Checkpoint]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, points: list[Checkpoint], surface: str, unit: str, tolerance: float | None
    ) -> Accuracy:
        nva, vva = LandCover.of(points, vegetated=False), LandCover.of(points, vegetated=True)
        passed = None if tolerance is None else nva is not None and nva.after.rmse <= tolerance
        accuracy = cls(unit, surface, nva, vva, tolerance, passed, points)
        accuracy.notes += accuracy._departures()
        return accuracy

    def _covers(self) -> dict[str, LandCover]:
        return {name: each for name, each in (("NVA", self.nva), ("VVA", self.vva)) if each}

    def _departures(self) -> Iterator[str]:
        """What the standard wants reported or investigated."""
        if untested := [point.name for point in self.points if not point.tested]:
            yield f"not tested, for want of ground on all sides: {listed(untested)}"
        for name, cover in self._covers().items():
            if cover.count < _FEWEST:
                yield f"the {name} rests on {cover.count} checkpoints, and ASPRS asks for {_FEWEST}"
        if self.tolerance is None or self.nva is None:
            return
        if abs(self.nva.after.mean) > _BIAS * self.tolerance:
            yield "the mean error is over a quarter of the tolerance, which suggests a bias"
        limit = _BLUNDER * self.tolerance
        if blunders := [p.name for p in self.points if not p.vegetated and abs(p.after) > limit]:
            yield f"off by over three times the tolerance, and still counted: {listed(blunders)}"

    @property
    def verdict(self) -> str:
        """Once there is a tolerance."""
        if self.nva is None or self.tolerance is None:
            return "FAILED: no checkpoint in open terrain could be tested"
        # Enough digits to tell the two apart.
        rmse, limit = (length(each, self.unit, 4) for each in (self.nva.after.rmse, self.tolerance))
        outcome, relation = ("passed", "within") if self.passed else ("FAILED", "over")
        return f"{outcome}: the NVA's RMSEv of {rmse} is {relation} {limit}"

    def entries(self) -> list[tuple[str, str]]:
        """The figures in words."""
        tested = sum(point.tested for point in self.points)
        entries = [("checked", f"{tested} of {len(self.points)} checkpoints, on {self.surface}")]
        for name, cover in self._covers().items():
            entries += [
                (name, f"{cover.count} checkpoints"),
                ("  before", cover.before.phrase(self.unit)),
                ("  after", cover.after.phrase(self.unit)),
            ]
        entries += [("note", note) for note in self.notes]
        return entries + ([] if self.passed is None else [("tolerance", self.verdict)])
