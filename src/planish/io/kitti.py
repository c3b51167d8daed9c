"""Headerless sweeps of little-endian float32: KITTI's x, y, z and reflectance, and their like."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, Origin
from planish.io.columns import Columns, Stated
from planish.io.inference import Sample, from_values
from planish.io.output import Output, spans
from planish.io.surfaces import FEWEST, forms_surfaces

_KITTI = Columns(["x", "y", "z", "intensity"], [0, 1, 2])
_NUSCENES = Columns([*_KITTI.names, "ring"], _KITTI.axes)
_WIDTHS = range(3, 17)
_BLOCKS, _BLOCK = 4, 3000  # the width is judged from this many runs of this many values
_BINS = 8
_FEWEST_VALUES = 4 * FEWEST
# Mutual information between a value's bin and its column, in nats.
_INFORMATIVE = 0.05
_INTERLEAVING = 0.2  # the most that lasers firing in turn add at a multiple of the width
_ADVICE = "Name each column, as in --columns x,y,z,intensity"


@dataclass(kw_only=True)
class KittiOrigin(Origin):
    columns: Columns


def read(path: Path, stated: Stated = None) -> Iterator[Cloud]:
    columns = Columns.stated(stated, len(stated)) if stated else _columns(path)
    width = len(columns.names)
    count, spare = divmod(path.stat().st_size, 4 * width)
    if spare:
        raise ValueError(
            f"with {width} columns it ends within a point: it may be cut short. {_ADVICE}"
        )
    origin = KittiOrigin(
        format="KITTI",
        description=f"KITTI, {width} columns",
        notes=[*columns.notes],
        degrees=columns.degrees,
        metres=columns.metres,
        viewpoints=np.zeros((1, 3)),
        columns=columns,
    )
    others = {name: at for at, name in enumerate(columns.names) if at not in columns.axes}
    with path.open("rb") as file:
        for rows in spans(count):
            table = np.fromfile(file, "<f4", (rows.stop - rows.start) * width).reshape(-1, width)
            xyz = np.stack([table[:, at] for at in columns.axes], 1, dtype=np.float64)
            yield Cloud(xyz, {n: table[:, at].copy() for n, at in others.items()}, origin=origin)


def _columns(path: Path) -> Columns:
    if path.stat().st_size < 4 * _WIDTHS[0]:
        raise ValueError("it is too short for one point")
    values = np.memmap(path, "<f4", "r", shape=path.stat().st_size // 4)
    width = _width(values)
    if width == len(_KITTI.names):
        return _KITTI
    table = _table(values, width)
    columns = from_values(dict(enumerate(map(Sample, table.T))), width, _KITTI.axes)
    columns = _NUSCENES if width == len(_NUSCENES.names) else columns
    note = f"its values show {width} columns, which are taken as {', '.join(columns.names)}"
    return replace(columns, notes=(note,))


def _table(values: Array, width: int) -> Array:
    """The first rows."""
    rows = min(len(values) // width, _BLOCK)
    return np.array(values[: rows * width], np.float64).reshape(rows, width)


def _width(values: Array) -> int:
    """The least width under which each column has values of its own kind."""
    starts = np.linspace(0, max(len(values) - _BLOCK, 0), _BLOCKS).astype(int)
    places = np.arange(min(len(values), _BLOCKS * _BLOCK))
    if len(places) < len(values):
        places = (starts[:, None] + np.arange(_BLOCK)).ravel()
    sample = np.nan_to_num(values[places], posinf=0, neginf=0)
    sizes = np.abs(sample[sample != 0])
    if np.count_nonzero((sizes < 1e-20) | (sizes > 1e12)) > 0.02 * len(sample):
        raise ValueError("it does not hold float32 coordinates, as a KITTI sweep does")
    fitting = [width for width in _WIDTHS if len(values) % width == 0]
    if len(values) < _FEWEST_VALUES:  # too few to bear anything out, or to be denoised
        return next((width for width in (4, *fitting) if width in fitting), 4)
    quantiles = np.quantile(sample, np.arange(1, _BINS) / _BINS)
    bins = 2 * np.searchsorted(quantiles, sample) + (sample == sample.round())
    information = {width: _information(bins, places % width) for width in _WIDTHS}
    most = max(information.values())
    if most > _INFORMATIVE:
        least = max(most - _INTERLEAVING, most / 2)
        widths = [width for width in _WIDTHS if information[width] >= least]
    else:  # all columns are alike, as for a shuffled ball
        widths = [width for width in fitting if forms_surfaces(_table(values, width)[:, :3])]
    # A multiple of the true width only skips points.
    widths = [w for w in widths if not any(w % other == 0 for other in widths if other < w)]
    if len(widths) != 1:
        rivals = " or ".join(map(str, (widths or fitting)[:4])) or "any number of"
        raise ValueError(f"its values do not show whether it has {rivals} columns. {_ADVICE}")
    return 6 if widths == [3] and _has_normals(_table(values, 6)) else widths[0]


def _information(bins: Array, columns: Array) -> float:
    """Their mutual information, less the bias of a finite sample (Miller and Madow)."""

    def entropy(symbols: Array) -> float:
        counts = np.bincount(symbols)
        shares = counts[counts > 0] / len(symbols)
        return float(-(shares * np.log(shares)).sum() + (len(shares) - 1) / len(symbols) / 2)

    return entropy(bins) + entropy(columns) - entropy(bins * _WIDTHS[-1] + columns)


def _has_normals(table: Array) -> bool:
    """The normals of an object of unit size have much the same values as its points."""
    points, normals = (np.linalg.norm(half, axis=1) for half in np.hsplit(table, 2))
    return np.allclose(normals, 1, atol=0.01) and not np.allclose(points, 1, atol=0.01)


def write(output: Output) -> None:
    origin, error = output.template.origin, output.extent.single_error
    columns = origin.columns if isinstance(origin, KittiOrigin) else _KITTI
    output.only(columns.names)
    if (error > output.tolerance).any():
        output.losses.append(f"exact coordinates: float32 rounds them by up to {error.max():.2g}")
    with output.path.open("wb") as file, np.errstate(over="ignore"):
        for chunk in output.chunks:
            table = np.zeros((len(chunk), len(columns.names)), "<f4")
            for at, name in enumerate(columns.names):
                if at in columns.axes:
                    table[:, at] = chunk.xyz[:, columns.axes.index(at)]
                elif output.has(name):
                    table[:, at] = chunk.fields[name]
            file.write(table.data)
