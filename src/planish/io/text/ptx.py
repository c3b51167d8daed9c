"""Leica's PTX: scans, each a pose and a grid of points in the scanner's own frame."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud
from planish.io.intensity import intensities
from planish.io.names import COLOURS
from planish.io.output import Output, Range, finite
from planish.io.text.cells import Column, as_lines, newline_of, open_text, table
from planish.io.text.dialect import BLANKS
from planish.io.text.rows import TEXT_CHUNK, LinesOrigin, Rows, as_text, stripped
from planish.io.text.writer import coordinates

_FIELDS = ("intensity", *COLOURS, "nx", "ny", "nz")
_INTENSITY = Range(0, 1, whole=False)
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # the grid, the scanner's frame, and the pose
_NO_POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"


@dataclass(kw_only=True)
class PtxOrigin(LinesOrigin):
    poses: list[Array] = field(default_factory=list)  # 4 x 4, for points as rows


def _placed(local: Array, pose: Array) -> Array:
    """A point at the scanner itself stands for no return."""
    turned = sum(local[:, axis, None] * pose[axis, :3] for axis in range(3))
    return np.where(local.any(1, keepdims=True), turned + pose[3, :3], np.nan)


def _local(lines: list[str]) -> tuple[Array, list[Array]]:
    columns = table(BLANKS, lines, max(len(lines[0].split()), 3) if lines else 4, range(3))
    return np.column_stack(columns[:3]), columns[3:]


def read(path: Path) -> Iterator[Cloud]:
    records = ["the scans' grids and poses"]
    origin = PtxOrigin(format="PTX", description="PTX", records=records, gridded=True)
    with open_text(path) as file:
        numbered = ((n, line) for n, line in enumerate(file, 1) if line.strip("\ufeff \t\n"))
        above, width = "", -1
        while header := [line.lstrip("\ufeff") for _, line in islice(numbered, 10)]:
            origin.newline, above = newline_of(file), above + "".join(header)
            if [len(line.split()) for line in header] != _HEADER_WIDTHS:
                raise ValueError(
                    "a scan has more points than its grid, or the next one's header is damaged"
                    if origin.poses
                    else "it does not start with the ten lines of a PTX header"
                )
            left = int(header[0]) * int(header[1])
            origin.poses.append(
                np.array([line.split() for line in header[6:]], float).reshape(4, 4)
            )
            origin.viewpoints = np.array([pose[3, :3] for pose in origin.poses])
            short = ValueError(f"it is too short for the {left:,} points that a scan claims")
            if not 0 <= left * 6 <= path.stat().st_size:
                raise short
            while left:
                batch = list(islice(numbered, min(left, TEXT_CHUNK)))
                if not batch:
                    raise short
                lines = stripped(line for _, line in batch)
                rows = Rows(lines, [above] + [""] * (len(lines) - 1), [n for n, _ in batch])
                with rows.located():
                    local, more = _local(lines)
                width, above, left = len(more) if width < 0 else width, "", left - len(lines)
                more += [np.zeros(len(lines), np.int64) for _ in range(len(more), width)]
                fields = dict(zip(_FIELDS, more[:width], strict=False))
                fields["scan"] = scan = np.full(len(lines), len(origin.poses) - 1, np.uint16)
                xyz = _placed(local, origin.poses[-1])
                yield Cloud(xyz, fields, origin=origin, raw=rows.raw | {"scan": scan})
    origin.tail = above
    if width < 0:
        raw = Rows([], [], []).raw | {"scan": np.empty(0, np.uint16)}
        yield Cloud(np.empty((0, 3)), origin=origin, raw=raw)


def write(output: Output) -> None:
    origin = output.template.origin
    if not isinstance(origin, PtxOrigin):
        return _write_new(output)
    output.only([*_FIELDS[:4], "scan"])
    with open_text(output.path, "w", origin.newline) as file:
        for chunk in output.chunks:
            for scan in np.unique(chunk.raw["scan"]):
                part = chunk.part(chunk.raw["scan"] == scan)
                file.write(as_text(_respelled(output, part, origin.poses[scan]), part))
        file.write(origin.tail)
    return None


def _respelled(output: Output, part: Cloud, pose: Array) -> list[str]:
    lines = part.raw["line"].tolist()
    local, more = _local(lines)
    moved = (part.xyz != _placed(local, pose)).any(1)
    local[moved] = (part.xyz[moved] - pose[3, :3]) @ np.linalg.inv(pose[:3, :3])
    local[~finite(part.xyz)] = 0
    decimals = output.decimals(6)
    columns = [Column(local[:, axis], axis, decimals[axis]) for axis in range(3)]
    for at, each in enumerate(more):
        values = part.fields.get(_FIELDS[at]) if at < len(_FIELDS) else None
        columns.append(Column(each if values is None else values, 3 + at))
    return as_lines(BLANKS, columns, lines)


def _write_new(output: Output) -> None:
    """One scan of one row, at the origin."""
    coloured = output.has_colours()
    output.only(["intensity", *COLOURS * coloured])
    intensity = intensities(output, _INTENSITY, 0.5)
    with open_text(output.path, "w", "\n") as file:
        file.write(f"{output.extent.count}\n1\n{_NO_POSE}")
        for chunk in output.chunks:
            placed = Cloud(np.where(finite(chunk.xyz)[:, None], chunk.xyz, 0))
            more = [intensity(chunk), *(output.colours(chunk, 255) if coloured else [])]
            file.write(
                as_text(as_lines(BLANKS, [*coordinates(output, placed), *map(Column, more)]))
            )
