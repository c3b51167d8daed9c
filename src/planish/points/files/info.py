"""Describing a file, with spacing and noise measured at a few places."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.progress import Progress
from planish.geometry import neighbours
from planish.geometry.cloud import Cloud
from planish.geometry.kernels.order import distinct
from planish.geometry.sampling import LocalPatches, StreamSample
from planish.io.crs import system
from planish.io.frame import Frame, frame_of
from planish.io.output import Extent
from planish.io.reading import chunks
from planish.points.api import estimates_of
from planish.points.model.estimate import FEWEST
from planish.points.model.placeholders import real_points
from planish.points.options import Options

_PLACES, _AROUND = 96, 1000  # a large file is measured on this many points around each place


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
    notes: list[str]  # what was inferred or found amiss


def describe(
    path: Path,
    threads: int | None,
    progress: Progress,
    columns: str | None = None,
    crs: str | None = None,
) -> Info:
    extent, sample = Extent(), StreamSample(_PLACES * _AROUND // 2)
    for chunk in chunks(path, values=False, columns=columns):
        extent.add(chunk.xyz)
        sample.add(real_points(chunk.xyz))
        progress("reading", extent.count, None)
    try:
        frame = frame_of(chunk, sample.rows, crs)
    except InputError as error:
        raise InputError(f"cannot measure {path}: {error}") from error
    points, inner = frame.metric(sample.rows), np.ones(len(sample.rows), bool)
    if sample.share < 1:
        places = points[np.random.default_rng(0).choice(len(points), _PLACES, replace=False)]
        around = LocalPatches(places, _AROUND)
        for part in chunks(path, values=False, columns=columns):
            around.add(frame.metric(real_points(part.xyz)))
        points, inner = around.rows, around.rank < _AROUND // 2
    rows, spacing, noise = distinct(points)[0], np.nan, np.nan
    if len(rows) >= FEWEST:
        spacing = float(np.median(neighbours.nearest(points[rows], 0)[1][inner[rows]]))
        estimates = estimates_of(Cloud(points), Frame(), None, Options(), threads, outliers=False)
        noise = float(np.nanmedian(estimates["noise"][inner]))
    known = system(crs or chunk.crs)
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
        notes=[*(chunk.origin.notes if chunk.origin else ()), *filter(None, [frame.note])],
    )


def _type(values: Array) -> str:
    name = "text" if values.dtype.kind in "OUS" else values.dtype.name
    return name + "".join(f"[{length}]" for length in values.shape[1:])
