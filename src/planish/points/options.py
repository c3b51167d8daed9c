"""What a user may ask of denoising."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

from planish.core.errors import InputError
from planish.core.files import as_path, check_output
from planish.io.columns import stated_columns
from planish.io.frame import check_crs
from planish.points.capture.noise import LONGEST_MOVE
from planish.points.model.sensors import Sensor
from planish.report.page import check_page

Outliers = Literal["keep", "mark", "remove"]
Extra = Literal["normals", "displacement", "noise"]
_SENSORS = {"auto": None} | {sensor.option: sensor for sensor in Sensor}


@dataclass(frozen=True, kw_only=True)
class Options:
    strength: float = 1.0
    max_move: float | None = None
    sensor: str = "auto"
    noise: float | None = None  # the sensor's standard deviation
    outliers: Outliers = "keep"
    add: Collection[Extra] = ()
    classes: Collection[int] | None = None
    crs: str | None = None
    columns: str | Sequence[str] | None = None
    report: str | os.PathLike[str] | None = None
    overwrite: bool = False  # whether an output may replace its input or, in the command, any file

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "Options":
        if unknown := set(keywords) - {each.name for each in fields(cls)}:
            raise InputError(f"there is no option {min(unknown)!r}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        if not _within(self.strength, 0, 1):
            raise InputError(f"the strength must be from 0 to 1, not {self.strength!r}")
        if self.max_move is not None and not _within(self.max_move, 0, float("inf")):
            raise InputError(f"the longest move cannot be {self.max_move!r}")
        if self.noise is not None and not _within(self.noise, 0, 1e30):
            raise InputError(f"the noise must be a length, not {self.noise!r}")
        if self.sensor not in tuple(_SENSORS):
            raise InputError(f"the sensor must be one of {', '.join(_SENSORS)}")
        if self.outliers not in get_args(Outliers):
            raise InputError(f"outliers must be one of {', '.join(get_args(Outliers))}")
        if not isinstance(self.add, Collection) or any(a not in get_args(Extra) for a in self.add):
            raise InputError(f"add must be a list of any of {', '.join(get_args(Extra))}")
        if self.classes is not None and not _are_integers(self.classes):
            raise InputError(f"classes must be a list of whole numbers, not {self.classes!r}")
        check_crs(self.crs)
        stated_columns(self.columns)
        if self.report is not None:
            check_page(report := as_path(self.report, "the report"))
            check_output(report)

    @property
    def stated_sensor(self) -> Sensor | None:
        return _SENSORS[self.sensor]

    @property
    def longest(self) -> float | None:
        """The longest move that `max_move` and `noise` allow."""
        limits = (self.max_move, None if self.noise is None else LONGEST_MOVE * self.noise)
        return min((limit for limit in limits if limit is not None), default=None)


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def _are_integers(values: Any) -> bool:
    return isinstance(values, Collection) and all(isinstance(each, Integral) for each in values)
