"""A PLY header, and the rows of its elements.

A scalar property is an array. A list property is two-dimensional, or an array of arrays.
"""

import os
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Origin, polygons
from planish.io.names import check_width
from planish.io.text.cells import spelled

_NAMES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
TYPE_NAMES = {code: name for name, code in _NAMES.items()}
TYPES = {**_NAMES, **{np.dtype(c).name: c for c in [*_NAMES.values(), "i8", "u8"]}, "bool": "u1"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass(eq=False)
class Element:
    name: str
    count: int
    # By name: the type, after the type of the length if it is a list.
    properties: dict[str, tuple[str, ...]] = field(default_factory=dict)
    rows: dict[str, Array] = field(default_factory=dict)

    def header(self) -> list[str]:
        kinds = {n: " ".join(["list"] * (len(t) - 1) + list(t)) for n, t in self.properties.items()}
        return [
            f"element {self.name} {self.count}",
            *(f"property {t} {n}" for n, t in kinds.items()),
        ]

    @property
    def lists(self) -> list[str]:
        return [name for name, types in self.properties.items() if len(types) > 1]


@dataclass(kw_only=True)
class PlyOrigin(Origin):
    encoding: str
    comments: list[str]
    elements: list[Element]


def read_header(file: BinaryIO) -> tuple[str, list[str], list[Element]]:
    """The encoding, the comment lines and the elements."""
    if file.readline(16).strip().lower() != b"ply":
        raise ValueError("it does not start as a PLY file does")
    encoding, comments, elements = "", list[str](), list[Element]()
    while line := file.readline(1 << 16).decode(errors="surrogateescape"):
        match line.split():
            case ["end_header"] if encoding:
                return encoding, comments, elements
            case ["format", name, _] if name in _ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", *types, name] if elements and name not in elements[-1].properties:
                types = types[1:] if len(types) == 3 and types[0] == "list" else types[:1]
                if not types or not all(each in TYPES for each in types):
                    raise ValueError(f"its header has an unknown type in {line.strip()!r}")
                elements[-1].properties[name] = tuple(types)
                check_width(len(elements[-1].properties))
            case ["comment" | "obj_info", *_]:
                comments.append(line.rstrip("\r\n"))
            case [_, *_]:
                raise ValueError(f"its header has the line {line.strip()[:80]!r}")
    raise ValueError("it is cut short in its header")


def _record(element: Element, order: str, lengths: dict[str, int]) -> np.dtype:
    """A row whose lists have these lengths, each stored under the list's name and a space."""
    parts: list[tuple[str, str] | tuple[str, str, tuple[int]]] = []
    for name, types in element.properties.items():
        codes = [order + TYPES[each] for each in types]
        if len(codes) == 1:
            parts.append((name, codes[0]))
        else:
            parts += [(name + " ", codes[0]), (name, codes[1], (lengths.get(name, 0),))]
    return np.dtype(parts)


def _left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def check_room(file: BinaryIO, encoding: str, element: Element) -> None:
    least = _record(element, "", {}).itemsize if _ORDERS[encoding] else 2 * len(element.properties)
    if element.count * least > _left(file) + (encoding == "ascii"):
        raise ValueError(f"it is too short for the {element.count:,} {element.name} rows it claims")


def read_rows(file: BinaryIO, encoding: str, element: Element, count: int) -> dict[str, Array]:
    order = _ORDERS[encoding]
    if not element.properties:
        return {}
    if not count:
        records = np.empty(0, _record(element, "", {}))
        return {name: records[name] for name in element.properties}
    # Most lists have one length throughout, and then all rows can be read at once.
    start = file.tell()
    first = _each_row(file, order, element, 1)
    lengths = {name: len(first[name][0]) for name in element.lists}
    record, size = _record(element, order, lengths), file.tell() - start
    file.seek(start)
    height = 1 if order else sum(1 for line in file.read(size).split(b"\n") if line.strip())
    file.seek(start)
    try:
        if order:
            records = np.fromfile(file, record, min(count, _left(file) // record.itemsize))
        else:
            lines = list(islice(filter(bytes.strip, file), count * height))
            if height > 1:  # each row runs over several lines
                rows = (lines[at : at + height] for at in range(0, len(lines), height))
                lines = [b" ".join(map(bytes.strip, row)) for row in rows]
            records = np.loadtxt(lines, record, ndmin=1)
        if len(records) < count:
            raise ValueError(f"it is cut short in its {element.name} rows")
        if all((records[name + " "] == length).all() for name, length in lengths.items()):
            return {n: records[n].astype(TYPES[t[-1]]) for n, t in element.properties.items()}
    except ValueError:
        if order and not lengths:
            raise
    file.seek(start)
    return _each_row(file, order, element, count)


def _each_row(file: BinaryIO, order: str, element: Element, count: int) -> dict[str, Array]:
    cells: dict[str, list[Array]] = {name: [] for name in element.properties}
    types = {n: [np.dtype(order + TYPES[t]) for t in ts] for n, ts in element.properties.items()}
    words: list[bytes] = []

    def take(dtype: np.dtype, length: int) -> Array:
        if order:
            data = file.read(max(length, 0) * dtype.itemsize if length < 1 << 24 else 0)
            values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
        else:
            while len(words) < length and (line := next(filter(bytes.strip, file), b"")):
                words.extend(line.split())
            values = np.array([float(word) for word in words[:length]])
            del words[:length]
            if dtype.kind != "f" and (values != values.astype(dtype)).any():
                raise ValueError(f"a {element.name} row has {values}, which is no {dtype}")
        if len(values) != length:
            raise ValueError(f"it is cut short or damaged in its {element.name} rows")
        return values.astype(dtype.newbyteorder("="), copy=False)

    for _ in range(count):
        for name, kinds in types.items():
            cells[name].append(take(kinds[-1], int(take(kinds[0], 1)[0]) if kinds[1:] else 1))
        if words:
            raise ValueError(f"a {element.name} row has more or fewer values than the header names")
    lists = element.lists
    return {n: polygons(v) if n in lists else np.concatenate(v) for n, v in cells.items()}


def write_rows(file: BinaryIO, encoding: str, element: Element, rows: dict[str, Array]) -> None:
    order, lists = _ORDERS[encoding], element.lists
    if not rows or not len(next(iter(rows.values()))):
        return
    if order and all(rows[name].ndim == 2 for name in lists):
        lengths = {name: rows[name].shape[1] for name in lists}
        records = np.empty(len(next(iter(rows.values()))), _record(element, order, lengths))
        for name, values in (rows | {name + " ": n for name, n in lengths.items()}).items():
            records[name] = values
        file.write(records.data)
        return
    columns = [
        _cells(rows[n], order, [TYPES[t] for t in ts]) for n, ts in element.properties.items()
    ]
    if order:
        file.write(b"".join(chain.from_iterable(zip(*columns, strict=True))))
    else:
        file.write("".join(" ".join(row) + "\n" for row in zip(*columns, strict=True)).encode())


def _cells(values: Array, order: str, codes: list[str]) -> list[Any]:
    if len(codes) == 1:
        values = values.astype(order + codes[0])
        return values.view(f"V{values.itemsize}").tolist() if order else spelled(values)
    if not order:
        return [" ".join([str(len(row)), *spelled(row.astype(codes[1]))]) for row in values]
    length, item = (np.dtype(order + code) for code in codes)
    return [np.array(len(row), length).tobytes() + row.astype(item).tobytes() for row in values]


def corners(element: Element) -> str | None:
    """The property that makes an element the faces."""
    names = [name for name in element.lists if name in ("vertex_indices", "vertex_index")]
    return names[0] if names and element.name == "face" else None
