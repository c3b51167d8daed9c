"""Describing a file, with spacing and noise measured at a few places."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.progress import Progress, no_progress
from planish.core.threads import ThreadPool, thread_count
from planish.geometry import neighbours
from planish.geometry.cloud import Cloud
from planish.geometry.kernels.order import distinct
from planish.geometry.sampling import LocalPatches, StreamSample
from planish.io.crs import system
from planish.io.frame import Frame, frame_of
from planish.io.history import as_runs
from planish.io.output import Extent
from planish.io.reading import chunks
from planish.points.api import estimates_of
from planish.points.capture.classes import column
from planish.points.estimation import Wanted
from planish.points.files.receipts import recorded_runs
from planish.points.model.estimate import FEWEST
from planish.points.model.placeholders import real_points
from planish.points.options import Options

_PLACES, _AROUND = 96, 1000  # a large file is measured on this many points around each place
_PER_CELL, _REFINEMENTS = 16, 8  # of the grid that measures the area


@dataclass
class Info:
    file: Path
    format: str
    points: int
    missing: int  # rows without coordinates
    faces: int
    fields: dict[str, str]  # with their types
    crs: str | None
    low: list[float]
    high: list[float]
    unit: str
    spacing: float
    noise: float
    classes: dict[int, int]  # the count of each
    area: float  # that the points cover in plan
    density: float  # points for each unit of that
    first_return_density: float | None  # if the file numbers its returns
    metres: float | None  # in the unit
    history: list[dict[str, Any]]  # planish's runs that led to the file, the earliest first
    notes: list[str]  # what was inferred or found amiss


def describe(
    path: Path,
    threads: int | None,
    progress: Progress,
    columns: str | None = None,
    crs: str | None = None,
) -> Info:
    with ThreadPool(thread_count(threads)) as pool:
        return _described(path, pool, progress, columns, crs)


def _described(
    path: Path, pool: ThreadPool, progress: Progress, columns: str | None, crs: str | None
) -> Info:
    extent, sample = Extent(), StreamSample(_PLACES * _AROUND // 2)
    classes, real, first_returns = np.zeros(256, np.int64), 0, 0
    for chunk in chunks(path, values=False, columns=columns, pool=pool):
        extent.add(chunk.xyz)
        sample.add(points := real_points(chunk.xyz))
        real += len(points)
        if (codes := column(chunk.fields, "classification")) is not None:
            classes += np.bincount(codes, minlength=len(classes))
        first_returns += int(np.count_nonzero(column(chunk.fields, "return_number") == 1))
        progress("reading", extent.count, None)
    try:
        frame = frame_of(chunk, sample.rows, crs)
    except InputError as error:
        raise InputError(f"cannot measure {path}: {error}") from error
    points, inner = frame.metric(sample.rows), np.ones(len(sample.rows), bool)
    if sample.share < 1:
        places = points[np.random.default_rng(0).choice(len(points), _PLACES, replace=False)]
        around = LocalPatches(places, _AROUND)
        for part in chunks(path, values=False, columns=columns, pool=pool):
            around.add(frame.metric(real_points(part.xyz)))
        points, inner = around.rows, around.rank < _AROUND // 2
    rows, spacing, noise = distinct(points)[0], np.nan, np.nan
    if len(rows) >= FEWEST:
        spacing = float(np.median(neighbours.nearest(points[rows], 0)[1][inner[rows]]))
        estimates = estimates_of(
            Cloud(points), Frame(), None, Options(), pool.size, no_progress, Wanted()
        )
        noise = float(np.nanmedian(estimates["noise"][inner]))
    known, area = system(crs or chunk.crs), _area(sample.rows, frame)
    history = as_runs(chunk.origin.history if chunk.origin else ())
    return Info(
        file=path,
        format=chunk.origin.description if chunk.origin else "",
        points=extent.count,
        missing=extent.missing,
        faces=0 if chunk.faces is None else len(chunk.faces),
        fields={name: _type(values) for name, values in chunk.fields.items()},
        crs=known.name if known else chunk.crs,
        low=extent.bounds[0].tolist(),
        high=extent.bounds[1].tolist(),
        unit=frame.unit,
        spacing=spacing,
        noise=noise,
        classes={code: count for code, count in enumerate(classes.tolist()) if count},
        area=area,
        density=real / area,
        first_return_density=first_returns / area if first_returns else None,
        metres=frame.metres,
        history=history or recorded_runs(path),
        notes=[*(chunk.origin.notes if chunk.origin else ()), *filter(None, [frame.note])],
    )


def _area(sample: Array, frame: Frame) -> float:
    """Of the occupied cells of a grid in plan, so that lakes and gaps do not count. Or NaN."""
    if len(sample) < FEWEST:
        return np.nan
    plan = frame.offsets(sample, np.median(sample, axis=0))[:, :2]
    plan -= plan.min(0)
    if not (size := plan.max(0)).all():
        return np.nan
    side = np.sqrt(size.prod() * _PER_CELL / len(plan))
    for _ in range(_REFINEMENTS):  # until the occupied cells hold that many points on average
        counts = np.maximum(np.round(size / side), 1)  # a whole number of cells spans the bounds
        x, y = np.minimum(np.floor(plan / size * counts), counts - 1).T
        area = len(np.unique(x * counts[1] + y)) * (size / counts).prod()
        side, earlier = np.sqrt(area * _PER_CELL / len(plan)), side
        if side > 0.9 * earlier:
            break
    return float(area)


def _type(values: Array) -> str:
    name = "text" if values.dtype.kind in "OUS" else values.dtype.name
    return name + "".join(f"[{length}]" for length in values.shape[1:])
