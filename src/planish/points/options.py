"""What a user may ask of denoising."""

import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

from planish.core.errors import InputError
from planish.core.files import as_path
from planish.io.columns import stated_columns
from planish.io.crs import system
from planish.io.frame import Frame, check_crs
from planish.io.registry import check_las_format
from planish.io.units import Length, in_metres, in_unit
from planish.points.capture.noise import LONGEST_MOVE
from planish.points.model.sensors import Sensor

Outliers = Literal["keep", "mark", "remove"]
OutliersIn = Literal["chosen", "all"]
Extra = Literal["normals", "displacement", "move", "noise"]
_SENSORS = {"auto": None} | {sensor.option: sensor for sensor in Sensor}
_LENGTHS = {"max_move": "the longest move", "noise": "the noise", "tolerance": "the tolerance"}
_MOST_PLACES = 100  # of `report_at`


@dataclass(frozen=True, kw_only=True)
class Options:
    strength: float = 1.0
    max_move: Length | None = None
    sensor: str = "auto"
    noise: Length | None = None  # the sensor's standard deviation
    outliers: Outliers = "keep"
    outliers_in: OutliersIn = "chosen"  # which classes are searched for them
    outlier_threshold: float = 0.5  # of the probability
    add: Collection[Extra] = ()
    classes: Collection[int] | None = None
    crs: str | None = None
    columns: str | Sequence[str] | None = None
    las_format: int | None = None
    # The rest do not change the output.
    checkpoints: str | os.PathLike[str] | None = None
    checkpoint_columns: str | Sequence[str] | None = None
    tolerance: Length | None = None  # the greatest vertical RMSE at the checkpoints that passes
    report: str | os.PathLike[str] | None = None
    report_at: Collection[Sequence[float]] = ()  # the x and y of places to show at full density
    overwrite: bool = False  # whether an output may replace its input or, in the command, any file

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Options:
        if unknown := set(keywords) - {each.name for each in fields(cls)}:
            raise InputError(f"there is no option {min(unknown)!r}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        if not _within(self.strength, 0, 1):
            raise InputError(f"the strength must be from 0 to 1, not {self.strength!r}")
        for name, meaning in _LENGTHS.items():
            _check_length(getattr(self, name), meaning, math.inf if name == "max_move" else 1e30)
        if self.sensor not in tuple(_SENSORS):
            raise InputError(f"the sensor must be one of {', '.join(_SENSORS)}")
        if not isinstance(self.add, Collection) or any(a not in get_args(Extra) for a in self.add):
            raise InputError(f"add must be a list of any of {', '.join(get_args(Extra))}")
        if self.classes is not None and not _are_integers(self.classes):
            raise InputError(f"classes must be a list of whole numbers, not {self.classes!r}")
        check_crs(self.crs)
        stated_columns(self.columns)
        check_las_format(self.las_format)
        self._check_outliers()
        self._check_evidence()

    def _check_outliers(self) -> None:
        for name, kind in (("outliers", Outliers), ("outliers_in", OutliersIn)):
            if getattr(self, name) not in get_args(kind):
                raise InputError(f"{name} must be one of {', '.join(get_args(kind))}")
        threshold = self.outlier_threshold
        if not _within(threshold, 0, 1) or threshold in (0, 1):
            raise InputError(f"the outlier threshold must lie between 0 and 1, not {threshold!r}")
        tuned = (self.outliers_in, threshold) != (Options.outliers_in, Options.outlier_threshold)
        if tuned and self.outliers == "keep":
            raise InputError("the options on outliers need --outliers mark or --outliers remove")

    def _check_evidence(self) -> None:
        for name in ("checkpoints", "report"):
            if getattr(self, name) is not None:
                as_path(getattr(self, name), f"the {name}")
        stated_columns(self.checkpoint_columns)
        if self.checkpoints is None and (self.tolerance is not None or self.checkpoint_columns):
            raise InputError("--tolerance and --checkpoint-columns need --checkpoints")
        places = self.report_at
        if not isinstance(places, Collection) or not all(map(_is_place, places)):
            raise InputError(f"report_at must be a list of (x, y), not {places!r:.80}")
        if len(places) > _MOST_PLACES:
            raise InputError(f"a report takes at most {_MOST_PLACES} places")
        if len(places) and self.report is None:
            raise InputError("--report-at needs --report")

    def in_unit_of(self, frame: Frame) -> Options:
        """A copy whose lengths are plain numbers."""
        plain: Any = {name: in_unit(getattr(self, name), frame.metres) for name in _LENGTHS}
        return replace(self, **plain)

    def deciding(self) -> dict[str, Any]:
        """Those that decide the output, as plain values. None of them can hold a path."""
        named = None if re.fullmatch(r"[\w:+]*", self.crs or "") else system(self.crs)
        return {
            "strength": float(self.strength),
            "max_move": _plain(self.max_move),
            "sensor": self.sensor,
            "noise": _plain(self.noise),
            "outliers": self.outliers,
            "outliers_in": self.outliers_in,
            "outlier_threshold": float(self.outlier_threshold),
            "add": sorted(set(self.add)),
            "classes": None if self.classes is None else sorted(set(map(int, self.classes))),
            "crs": named.name if named else self.crs,  # a definition may name a grid's file
            "columns": stated_columns(self.columns),
            "las_format": self.las_format and int(self.las_format),
        }

    @property
    def stated_sensor(self) -> Sensor | None:
        return _SENSORS[self.sensor]

    @property
    def wants_evidence(self) -> bool:
        return self.report is not None or self.checkpoints is not None

    @property
    def sigma(self) -> float | None:
        """`noise`, once it is in the cloud's unit."""
        return None if self.noise is None else float(self.noise)

    @property
    def longest(self) -> float | None:
        """The longest move that `max_move` and `noise` allow, once they are in the cloud's unit."""
        limits = (self.max_move, None if self.sigma is None else LONGEST_MOVE * self.sigma)
        return min((float(limit) for limit in limits if limit is not None), default=None)


def _check_length(length: Any, meaning: str, most: float) -> None:
    number = in_metres(length) if isinstance(length, str) else length
    if length is not None and not _within(number, 0, most):
        raise InputError(
            f"{meaning} must be a number, alone or with mm, cm, m, in or ft, not {length!r}"
        )


def _plain(length: Length | None) -> Length | None:
    """As JSON can hold it. An infinite limit is none."""
    if length is None or isinstance(length, str):
        return length
    return float(length) if math.isfinite(length) else None


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def _are_integers(values: Any) -> bool:
    return isinstance(values, Collection) and all(isinstance(each, Integral) for each in values)


def _is_place(place: Any) -> bool:
    pair = isinstance(place, Collection) and len(place) == 2
    return pair and all(_within(each, -1e15, 1e15) for each in place)
