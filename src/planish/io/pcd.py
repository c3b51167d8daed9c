"""PCL's PCD: ASCII, binary and compressed, organised or not."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import prod
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, Origin
from planish.io.leftover import leftover
from planish.io.names import COLOURS, axes, check_width, unused
from planish.io.output import Output, is_number, spans, type_code
from planish.io.registry import FORMATS
from planish.io.text.cells import spelled

_AT_ORIGIN = "0 0 0 1 0 0 0"
_PADDING = "_ "  # the start of the names that padding fields, all called "_", get here
_LONGEST_LINE = 1 << 16
_LZF_RATIO = 88  # the most that LZF expands


@dataclass(kw_only=True)
class PcdOrigin(Origin):
    encoding: str
    record: np.dtype
    grid: tuple[int, int]  # width and height
    viewpoint: str
    comments: list[str]
    mislabelled: tuple[str, ...] = ()  # packed colours that are written as integers under TYPE F


def read(path: Path) -> Iterator[Cloud]:
    with path.open("rb") as file:
        origin = _read_header(file)
        names = axes(origin.record.names or ())
        if origin.encoding == "ascii":
            _find_integer_colours(file, origin)
        for records in _records(file, origin):
            fields = {name: records[name].copy() for name in origin.record.names or ()}
            xyz = np.stack([fields.pop(name) for name in names], 1, dtype=np.float64)
            raw = {name: fields.pop(name) for name in list(fields) if name.startswith(_PADDING)}
            yield Cloud(xyz, fields, origin=origin, raw=raw)
        if origin.encoding != "binary_compressed":
            origin.notes += leftover(file, origin.encoding == "ascii")


def _find_integer_colours(file: BinaryIO, origin: PcdOrigin) -> None:
    """PCL writes a packed colour as an integer, since as a float it may be NaN."""
    start, types, column = file.tell(), {}, 0
    for name in origin.record.names or ():
        types[name] = dtype = origin.record[name]
        if name in ("rgb", "rgba") and dtype == np.dtype("<f4"):
            cells = (cell for line in file for cell in line.split()[column : column + 1])
            if next((cell for cell in cells if cell != b"0"), b"").isdigit():  # black is 0 as both
                types[name], origin.mislabelled = np.dtype("<u4"), (*origin.mislabelled, name)
            file.seek(start)
        column += prod(dtype.shape)
    origin.record = np.dtype(list(types.items()))


def _read_header(file: BinaryIO) -> PcdOrigin:
    entries: dict[str, list[str]] = {}
    comments = []
    while "DATA" not in entries:
        line = file.readline(_LONGEST_LINE).decode(errors="surrogateescape")
        if len(line) >= _LONGEST_LINE:
            raise ValueError("a line of its header is too long")
        if not line or len(entries) > 16:
            raise ValueError("it has no whole PCD header")
        if line.startswith("#"):
            comments.append(line.rstrip("\r\n"))
        elif words := line.split():
            entries[words[0].upper()] = words[1:]
    names = entries.get("FIELDS") or entries["COLUMNS"]
    counts = entries.get("COUNT", ["1"] * len(names))
    check_width(max(len(names), sum(map(int, counts))))
    parts: dict[str, np.dtype] = {}
    for name, kind, size, times in zip(
        names, entries["TYPE"], entries["SIZE"], counts, strict=True
    ):
        if kind.upper() not in ("F", "I", "U"):
            raise ValueError(f"its field {name!r} has the unknown type {kind!r}")
        dtype = np.dtype((f"<{kind.lower()}{size}", () if times == "1" else (int(times),)))
        parts[unused(_PADDING if name == "_" else name, parts)] = dtype
    count = int((entries.get("POINTS") or ["-1"])[0])
    grid = (int(entries.get("WIDTH", [str(count)])[0]), int(entries.get("HEIGHT", ["1"])[0]))
    if min(grid) < 0 or count not in (-1, grid[0] * grid[1]):
        raise ValueError(f"its header has {count} points, on a grid of {grid[0]} by {grid[1]}")
    viewpoint, encoding = (
        " ".join(entries.get("VIEWPOINT", [_AT_ORIGIN])),
        entries["DATA"][0].lower(),
    )
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise ValueError(f"its data is of the unknown kind {encoding!r}")
    gridded = min(grid) > 1
    pose = np.array(viewpoint.split(), float)  # a translation, then a quaternion
    posed = not np.array_equal(pose, np.array(_AT_ORIGIN.split(), float))
    return PcdOrigin(
        format="PCD",
        description=f"PCD, {encoding.replace('_', ' ')}" + f", {grid[0]} x {grid[1]}" * gridded,
        records=["the grid's shape"] * gridded + ["the viewpoint"] * posed,
        gridded=gridded,
        viewpoints=pose[None, :3] if len(pose) >= 3 and (posed or gridded) else None,
        encoding=encoding,
        record=np.dtype(list(parts.items())),
        grid=grid,
        viewpoint=viewpoint,
        comments=comments,
    )


def _records(file: BinaryIO, origin: PcdOrigin) -> Iterator[Array]:
    record, count = origin.record, origin.grid[0] * origin.grid[1]
    left = os.fstat(file.fileno()).st_size - file.tell()
    least = {"ascii": 5, "binary": record.itemsize}.get(
        origin.encoding, record.itemsize / _LZF_RATIO
    )
    short = ValueError(f"it is too short for the {count:,} points that its header claims")
    if count * least > left:
        raise short
    if not count:
        yield np.empty(0, record)
    elif origin.encoding == "binary_compressed":
        packed, size = struct.unpack("<II", file.read(8))
        if packed > left - 8 or size != count * record.itemsize:
            raise short
        data = lzf.decompress(file.read(packed), size)
        for rows in spans(count):
            records = np.empty(rows.stop - rows.start, record)
            for name, (dtype, at, *_) in (record.fields or {}).items():
                if dtype.itemsize:
                    records[name] = np.frombuffer(data, dtype, count, at * count)[rows]
            yield records
    else:
        for rows in spans(count):
            wanted = rows.stop - rows.start
            if origin.encoding == "binary":
                records = np.fromfile(file, record, wanted)
            else:
                lines = list(islice(filter(bytes.strip, file), wanted))
                records = np.loadtxt(lines, record, ndmin=1) if lines else np.empty(0)
            if len(records) < wanted:
                raise short
            yield records


def write(output: Output) -> None:
    origin, count = output.template.origin, output.extent.count
    if not isinstance(origin, PcdOrigin):
        origin = PcdOrigin(
            format="PCD",
            encoding="binary",
            record=np.dtype([(axis, "<f4") for axis in "xyz"]),
            grid=(count, 1),
            viewpoint=_AT_ORIGIN,
            comments=["# .PCD v0.7 - Point Cloud Data file format"],
        )
    packs = output.template.origin is None and output.has_colours()
    names = axes(origin.record.names or ())
    sources, record = _layout(output, origin, packs)
    grid = origin.grid if origin.grid[0] * origin.grid[1] == count else (count, 1)
    whole = []
    with output.path.open("wb") as file:
        file.write(_header(replace(origin, record=record, grid=grid)))
        for chunk in output.chunks:
            records = np.empty(len(chunk), record)
            for name, values in zip(names, chunk.xyz.T, strict=True):
                records[name] = values if record[name].kind == "f" else values.round()
            for name, source in sources.items():
                records[name] = (chunk.fields | chunk.raw)[source].reshape(records[name].shape)
            if packs:
                red, green, blue = (part.astype("<u4") for part in output.colours(chunk, 255))
                records["rgb"] = (red << 16 | green << 8 | blue).view("<f4")
            if origin.encoding == "binary_compressed":
                whole.append(records)
            else:
                file.write(records.tobytes() if origin.encoding == "binary" else _ascii(records))
        if whole:
            data = b"".join(part[name].tobytes() for name in record.names or () for part in whole)
            if len(data) >= 2**31:
                raise ValueError("compressed PCD holds under 2 GiB of points")
            packed = lzf.compress(data, len(data) + len(data) // 16 + 64) if data else b""
            file.write(struct.pack("<II", len(packed), len(data)) + packed)


def _layout(output: Output, origin: PcdOrigin, packs: bool) -> tuple[dict[str, str], np.dtype]:
    """The field behind each name, and the record: the file's own in its order, then new ones."""
    before = origin.record.names or ()
    names = axes(before)
    kept = output.coordinate_type(origin.record[names[0]]) == origin.record[names[0]]
    parts = {name: origin.record[name] if kept else np.dtype("<f8") for name in names}
    parts |= {"rgb": np.dtype("<f4")} if packs else {}
    sources = {}
    for name, values in (output.template.fields | output.template.raw).items():
        if not is_number(values):
            output.losses.append(f"field '{name}', which is text")
        elif not (packs and name in COLOURS):
            own = FORMATS[".pcd"].names.get(name, "_".join(name.split()))
            own = name if name in before and name not in names else unused(own, parts)
            code = type_code(values.dtype)
            shape = (int(np.prod(values.shape[1:])),) if values.ndim > 1 else ()
            parts[own], sources[own] = np.dtype(("<" + code, shape)), name
    return sources, np.dtype(
        [(n, parts[n]) for n in dict.fromkeys([*before, *parts]) if n in parts]
    )


def _header(origin: PcdOrigin) -> bytes:
    names, (width, height) = origin.record.names or (), origin.grid
    types = [origin.record[name] for name in names]
    entries = {
        "VERSION": ["0.7"],
        "FIELDS": ["_" if name.startswith(_PADDING) else name for name in names],
        "SIZE": [str(dtype.base.itemsize) for dtype in types],
        "TYPE": [
            "F" if name in origin.mislabelled else dtype.base.kind.upper()
            for name, dtype in zip(names, types, strict=True)
        ],
        "COUNT": [str(dtype.itemsize // dtype.base.itemsize) for dtype in types],
        "WIDTH": [str(width)],
        "HEIGHT": [str(height)],
        "VIEWPOINT": [origin.viewpoint],
        "POINTS": [str(width * height)],
        "DATA": [origin.encoding],
    }
    lines = origin.comments + [" ".join([key, *values]) for key, values in entries.items()]
    return "".join(line + "\n" for line in lines).encode(errors="surrogateescape")


def _ascii(records: Array) -> bytes:
    parts = (records[name] for name in records.dtype.names or ())
    columns = [spelled(values) for part in parts for values in np.atleast_2d(part.T)]
    return "".join(" ".join(row) + "\n" for row in zip(*columns, strict=True)).encode()
