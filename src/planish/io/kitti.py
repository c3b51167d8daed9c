"""Headerless lidar sweeps: rows of little-endian float32, in the sensor's frame.

KITTI's Velodyne files (Geiger et al., "Vision meets Robotics: The KITTI Dataset", 2013) have x, y,
z and reflectance. Those of nuScenes add the ring, and others have yet other widths.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from planish.geometry.cloud import Cloud, Origin
from planish.io.chunking import spans
from planish.io.columns import ColumnNames, Columns
from planish.io.inference import ColumnSample, from_values
from planish.io.output import Output
from planish.io.sweep_width import ADVICE, FLOAT32, WIDTHS, first_rows, infer_width

_KITTI = Columns(["x", "y", "z", "intensity"], [0, 1, 2])
_NUSCENES = Columns([*_KITTI.names, "ring"], _KITTI.axes)


@dataclass(kw_only=True)
class KittiOrigin(Origin):
    columns: Columns


def read(path: Path, stated: ColumnNames = None) -> Iterator[Cloud]:
    columns = Columns.stated(stated, len(stated)) if stated else _infer_columns(path)
    width = len(columns.names)
    count, spare = divmod(path.stat().st_size, FLOAT32 * width)
    if spare:
        raise ValueError(
            f"with {width} columns it ends within a point: it may be cut short. {ADVICE}"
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


def _infer_columns(path: Path) -> Columns:
    if path.stat().st_size < FLOAT32 * WIDTHS[0]:
        raise ValueError("it is too short for one point")
    values = np.memmap(path, "<f4", "r", shape=path.stat().st_size // FLOAT32)
    width = infer_width(values)
    if width == len(_KITTI.names):
        return _KITTI
    table = first_rows(values, width)
    columns = from_values(dict(enumerate(map(ColumnSample, table.T))), width, _KITTI.axes)
    columns = _NUSCENES if width == len(_NUSCENES.names) else columns
    note = f"its values show {width} columns, which are taken as {', '.join(columns.names)}"
    return replace(columns, notes=(note,))


def write(output: Output) -> None:
    origin, error = output.template.origin, output.extent.float32_error
    columns = origin.columns if isinstance(origin, KittiOrigin) else _KITTI
    output.drop_fields_except(columns.names)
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
