"""What a user may ask of denoising a file."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud
from planish.errors import InputError
from planish.formats.names import find
from planish.pipeline.frame import check_crs
from planish.points.denoising import check_limits
from planish.report.page import check_page

Outliers = Literal["keep", "mark", "remove"]
Extra = Literal["normals", "displacement", "noise"]


@dataclass(frozen=True, kw_only=True)
class Options:
    strength: float = 1.0
    max_move: float | None = None
    outliers: Outliers = "keep"
    add: Collection[Extra] = ()
    classes: Collection[int] | None = None
    crs: str | None = None
    report: str | os.PathLike[str] | None = None
    overwrite: bool = False  # whether an output may replace an input

    def __post_init__(self) -> None:
        check_limits(self.strength, self.max_move)
        check_crs(self.crs)
        if self.report is not None:
            check_page(Path(self.report))
        if self.outliers not in get_args(Outliers):
            raise InputError(f"outliers must be one of {', '.join(get_args(Outliers))}")
        if not set(self.add) <= set(get_args(Extra)):
            raise InputError(f"add must be a list of any of {', '.join(get_args(Extra))}")

    def chosen(self, chunk: Cloud) -> Array | None:
        """The rows to denoise, or None for all."""
        if self.classes is None:
            return None
        if not (name := find(chunk.fields, "classification")):
            raise InputError("it has no classification to choose classes from")
        return np.isin(chunk.fields[name], list(self.classes))
