"""Leica Cyclone's PTX: scans, each a header and a grid of points in the scanner's own frame.

The header's ten lines are the numbers of columns and of rows, the scanner's position, its three
axes, and a 4 x 4 pose. A point is x, y, z and intensity, and perhaps a colour.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from planish.core.arrays import Array, transform_rows
from planish.geometry.cloud import Cloud
from planish.io.intensity import intensities
from planish.io.names import COLOURS
from planish.io.output import Output, ValueRange, finite
from planish.io.text.cells import TextColumn, as_lines, newline_of, open_text, parse_table
from planish.io.text.dialect import BLANKS
from planish.io.text.rows import TEXT_CHUNK, LinesOrigin, PointLines, as_text, split_lines
from planish.io.text.writer import coordinates

_FIELDS = ("intensity", *COLOURS, "nx", "ny", "nz")
_INTENSITY = ValueRange(0, 1, whole=False)
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # numbers on each line
_POSE_LINES = slice(6, 10)
_SHORTEST_LINE = len("0 0 0\n")
_IDENTITY_POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"


@dataclass(kw_only=True)
class PtxOrigin(LinesOrigin):
    poses: list[Array] = field(default_factory=list)  # [4, 4]: [x, y, z, 1] @ pose


def _registered(local: Array, pose: Array) -> Array:
    """Points [n, 3] from the scanner's frame to the file's. 0 0 0 is no return, and gives NaN."""
    rotated = transform_rows(local, pose[:3, :3])
    return np.where(local.any(1, keepdims=True), rotated + pose[3, :3], np.nan)


def _parse_points(lines: list[str]) -> tuple[Array, list[Array]]:
    """The points [n, 3] in the scanner's frame, and the further columns."""
    columns = parse_table(BLANKS, lines, max(len(lines[0].split()), 3) if lines else 4, range(3))
    return np.column_stack(columns[:3]), columns[3:]


def read(path: Path) -> Iterator[Cloud]:
    records = ["the scans' grids and poses"]
    origin = PtxOrigin(format="PTX", description="PTX", records=records, organised=True)
    with open_text(path) as file:
        numbered = ((n, line) for n, line in enumerate(file, 1) if line.strip("\ufeff \t\n"))
        above, width = "", -1
        while header := [
            line.lstrip("\ufeff") for _, line in islice(numbered, len(_HEADER_WIDTHS))
        ]:
            origin.newline, above = newline_of(file), above + "".join(header)
            if [len(line.split()) for line in header] != _HEADER_WIDTHS:
                raise ValueError(
                    "a scan has more points than its grid, or the next one's header is damaged"
                    if origin.poses
                    else "it does not start with the ten lines of a PTX header"
                )
            left = int(header[0]) * int(header[1])
            origin.poses.append(
                np.array([line.split() for line in header[_POSE_LINES]], float).reshape(4, 4)
            )
            origin.viewpoints = np.array([pose[3, :3] for pose in origin.poses])
            too_short = ValueError(f"it is too short for the {left:,} points that a scan claims")
            if not 0 <= left * _SHORTEST_LINE <= path.stat().st_size:
                raise too_short
            while left:
                batch = list(islice(numbered, min(left, TEXT_CHUNK)))
                if not batch:
                    raise too_short
                lines = split_lines(line for _, line in batch)
                rows = PointLines(lines, [above] + [""] * (len(lines) - 1), [n for n, _ in batch])
                with rows.naming_lines():
                    local, attributes = _parse_points(lines)
                if width < 0:  # the first scan decides which fields the cloud has
                    width = len(attributes)
                above, left = "", left - len(lines)
                attributes += [
                    np.zeros(len(lines), np.int64) for _ in range(len(attributes), width)
                ]
                fields = dict(zip(_FIELDS, attributes[:width], strict=False))
                fields["scan"] = scan = np.full(len(lines), len(origin.poses) - 1, np.uint16)
                xyz = _registered(local, origin.poses[-1])
                yield Cloud(xyz, fields, origin=origin, raw=rows.raw | {"scan": scan})
    origin.tail = above
    if width < 0:
        raw = PointLines([], [], []).raw | {"scan": np.empty(0, np.uint16)}
        yield Cloud(np.empty((0, 3)), origin=origin, raw=raw)


def write(output: Output) -> None:
    origin = output.template.origin
    if not isinstance(origin, PtxOrigin):
        return _write_new(output)
    output.drop_fields_except([*_FIELDS[:4], "scan"])
    with open_text(output.path, "w", origin.newline) as file:
        for chunk in output.chunks:
            for scan in np.unique(chunk.raw["scan"]):
                part = chunk.part(chunk.raw["scan"] == scan)
                file.write(as_text(_updated_lines(output, part, origin.poses[scan]), part))
        file.write(origin.tail)
    return None


def _updated_lines(output: Output, part: Cloud, pose: Array) -> list[str]:
    """The lines of `part`, a piece of one scan, with moved points in the scanner's frame."""
    lines = part.raw["line"].tolist()
    local, attributes = _parse_points(lines)
    moved = (part.xyz != _registered(local, pose)).any(1)
    local[moved] = (part.xyz[moved] - pose[3, :3]) @ np.linalg.inv(pose[:3, :3])
    local[~finite(part.xyz)] = 0
    decimals = output.decimals(6)
    columns = [TextColumn(local[:, axis], axis, decimals[axis]) for axis in range(3)]
    for at, each in enumerate(attributes):
        values = part.fields.get(_FIELDS[at]) if at < len(_FIELDS) else None
        columns.append(TextColumn(each if values is None else values, 3 + at))
    return as_lines(BLANKS, columns, lines)


def _write_new(output: Output) -> None:
    """One scan of one row, at the origin."""
    coloured = output.has_colours()
    output.drop_fields_except(["intensity", *COLOURS * coloured])
    intensity = intensities(output, _INTENSITY, 0.5)
    with open_text(output.path, "w", "\n") as file:
        file.write(f"{output.extent.count}\n1\n{_IDENTITY_POSE}")
        for chunk in output.chunks:
            points = Cloud(np.where(finite(chunk.xyz)[:, None], chunk.xyz, 0))
            attributes = [intensity(chunk), *(output.colours(chunk, 255) if coloured else [])]
            columns = [*coordinates(output, points), *map(TextColumn, attributes)]
            file.write(as_text(as_lines(BLANKS, columns)))
