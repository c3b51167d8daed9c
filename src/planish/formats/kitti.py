"""KITTI's headerless sweeps: little-endian float32 x, y, z and reflectance."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud, Origin
from planish.formats.output import Output, spans

_FIELDS = ("intensity", "ring")  # nuScenes adds the second


@dataclass(kw_only=True)
class KittiOrigin(Origin):
    width: int


def read(path: Path) -> Iterator[Cloud]:
    size = path.stat().st_size
    width = _width(np.fromfile(path, "<f4", min(size // 4, 60_000)), size)
    origin = KittiOrigin(
        format="KITTI",
        description=f"KITTI, {width} columns",
        viewpoints=np.zeros((1, 3)),
        width=width,
    )
    with path.open("rb") as file:
        for rows in spans(size // (4 * width)):
            table = np.fromfile(file, "<f4", (rows.stop - rows.start) * width).reshape(-1, width)
            fields = {
                name: values.copy() for name, values in zip(_FIELDS, table.T[3:], strict=False)
            }
            yield Cloud(table[:, :3].astype(np.float64), fields, origin=origin)


def _width(start: Array, size: int) -> int:
    """Four columns, unless the values show three or five. A wrong width mixes up the axes."""
    sizes = np.abs(start[np.isfinite(start) & (start != 0)])
    if np.count_nonzero((sizes < 1e-20) | (sizes > 1e12)) > 0.02 * len(start):
        raise ValueError("it does not hold float32 coordinates, as a KITTI sweep does")
    values = np.nan_to_num(start.astype(np.float64), posinf=0, neginf=0)
    widths = [width for width in (4, 3, 5) if size % (4 * width) == 0]
    if len(values) >= 600:
        # Each column differs from the next in its usual values, and changes little along a sweep.
        rough = {width: np.abs(values[width:] - values[:-width]).mean() for width in (4, 3, 5)}
        best = min(rough, key=rough.__getitem__)
        if rough[best] < 0.9 * sorted(rough.values())[1]:
            widths = [best] if best in widths else []
        elif len(widths) > 1 and len(values) >= 6000:
            spread = {w: values[: len(values) // w * w].reshape(-1, w).std(0).min() for w in widths}
            widths.sort(key=lambda width: spread[width] > 0.8 * values.std())
    if not widths:
        raise ValueError("it ends within a point: it is cut short, or is no KITTI sweep")
    return widths[0]


def write(output: Output) -> None:
    origin, error = output.template.origin, output.extent.single_error
    names = _FIELDS[: origin.width - 3 if isinstance(origin, KittiOrigin) else 1]
    output.only(names)
    if (error > output.tolerance).any():
        output.losses.append(f"exact coordinates: float32 rounds them by up to {error.max():.2g}")
    with output.path.open("wb") as file:
        for chunk in output.chunks:
            more = [chunk.fields[n] if output.has(n) else np.zeros(len(chunk)) for n in names]
            file.write(np.column_stack([chunk.xyz, *more]).astype("<f4").tobytes())
