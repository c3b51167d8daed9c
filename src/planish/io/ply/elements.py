"""A PLY header, and the rows of its elements, such as `vertex` and `face`.

A scalar property is an array [n]. A list property is [n, length], or an array of n arrays if the
lengths differ. `order` is NumPy's byte-order character, and is empty for ASCII.
"""

from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Origin, polygons
from planish.io.leftover import bytes_left
from planish.io.names import check_width
from planish.io.text.cells import format_numbers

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
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_LINE, _LONGEST_LIST = 1 << 16, 1 << 24
_LENGTH = " "  # after a list's name, names its length. No property's name has a space


@dataclass(eq=False)
class Element:
    name: str
    count: int
    # By name: the type, after the type of the length if it is a list.
    properties: dict[str, tuple[str, ...]] = field(default_factory=dict)
    rows: dict[str, Array] = field(default_factory=dict)

    def header(self) -> list[str]:
        lines = [f"element {self.name} {self.count}"]
        for name, types in self.properties.items():
            kind = ["list", *types] if len(types) > 1 else types
            lines.append(" ".join(["property", *kind, name]))
        return lines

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
    while line := file.readline(_LONGEST_LINE).decode(errors="surrogateescape"):
        match line.split():
            case ["end_header"] if encoding:
                return encoding, comments, elements
            case ["format", name, _] if name in _BYTE_ORDERS:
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


def _row_dtype(element: Element, order: str, lengths: dict[str, int]) -> np.dtype:
    """The structured type of a row whose lists have these `lengths`."""
    parts: list[tuple[str, str] | tuple[str, str, tuple[int]]] = []
    for name, types in element.properties.items():
        codes = [order + TYPES[each] for each in types]
        if len(codes) == 1:
            parts.append((name, codes[0]))
        else:
            parts += [(name + _LENGTH, codes[0]), (name, codes[1], (lengths.get(name, 0),))]
    return np.dtype(parts)


def check_size(file: BinaryIO, encoding: str, element: Element) -> None:
    """Refuse an element whose rows cannot fit in the rest of the file."""
    least = (
        _row_dtype(element, "", {}).itemsize
        if _BYTE_ORDERS[encoding]
        else 2 * len(element.properties)
    )
    if element.count * least > bytes_left(file) + (encoding == "ascii"):
        raise ValueError(f"it is too short for the {element.count:,} {element.name} rows it claims")


def read_rows(file: BinaryIO, encoding: str, element: Element, count: int) -> dict[str, Array]:
    """The next `count` rows of `element`, by property."""
    order = _BYTE_ORDERS[encoding]
    if not element.properties:
        return {}
    if not count:
        records = np.empty(0, _row_dtype(element, "", {}))
        return {name: records[name] for name in element.properties}
    # Most lists have one length throughout, and then all rows can be read at once.
    start = file.tell()
    first = _read_row_by_row(file, order, element, 1)
    lengths = {name: len(first[name][0]) for name in element.lists}
    record, size = _row_dtype(element, order, lengths), file.tell() - start
    file.seek(start)
    lines_per_row = 1 if order else sum(1 for line in file.read(size).split(b"\n") if line.strip())
    file.seek(start)
    try:
        if order:
            records = np.fromfile(file, record, min(count, bytes_left(file) // record.itemsize))
        else:
            lines = list(islice(filter(bytes.strip, file), count * lines_per_row))
            if lines_per_row > 1:  # each row runs over several lines
                rows = (
                    lines[at : at + lines_per_row] for at in range(0, len(lines), lines_per_row)
                )
                lines = [b" ".join(map(bytes.strip, row)) for row in rows]
            records = np.loadtxt(lines, record, ndmin=1)
        if len(records) < count:
            raise ValueError(f"it is cut short in its {element.name} rows")
        if all((records[name + _LENGTH] == length).all() for name, length in lengths.items()):
            return {n: records[n].astype(TYPES[t[-1]]) for n, t in element.properties.items()}
    except ValueError:
        if order and not lengths:
            raise
    file.seek(start)
    return _read_row_by_row(file, order, element, count)


def _read_row_by_row(file: BinaryIO, order: str, element: Element, count: int) -> dict[str, Array]:
    """The slow path, for lists whose lengths differ."""
    cells: dict[str, list[Array]] = {name: [] for name in element.properties}
    types = {n: [np.dtype(order + TYPES[t]) for t in ts] for n, ts in element.properties.items()}
    words: list[bytes] = []

    def take(dtype: np.dtype, length: int) -> Array:
        if order:
            data = file.read(length * dtype.itemsize if 0 <= length < _LONGEST_LIST else 0)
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
            length = int(take(kinds[0], 1)[0]) if len(kinds) > 1 else 1
            cells[name].append(take(kinds[-1], length))
        if words:
            raise ValueError(f"a {element.name} row has more or fewer values than the header names")
    lists = element.lists
    return {n: polygons(v) if n in lists else np.concatenate(v) for n, v in cells.items()}


def write_rows(file: BinaryIO, encoding: str, element: Element, rows: dict[str, Array]) -> None:
    order, lists = _BYTE_ORDERS[encoding], element.lists
    if not rows or not len(next(iter(rows.values()))):
        return
    if order and all(rows[name].ndim == 2 for name in lists):
        lengths = {name: rows[name].shape[1] for name in lists}
        records = np.empty(len(next(iter(rows.values()))), _row_dtype(element, order, lengths))
        for name, values in (rows | {name + _LENGTH: n for name, n in lengths.items()}).items():
            records[name] = values
        file.write(records.data)
        return
    columns = [
        _encoded_values(rows[n], order, [TYPES[t] for t in ts])
        for n, ts in element.properties.items()
    ]
    if order:
        file.write(b"".join(chain.from_iterable(zip(*columns, strict=True))))
    else:
        file.write("".join(" ".join(row) + "\n" for row in zip(*columns, strict=True)).encode())


def _encoded_values(values: Array, order: str, codes: list[str]) -> list[Any]:
    """One property's bytes or text for each row. `codes` are NumPy's for its types."""
    if len(codes) == 1:
        values = values.astype(order + codes[0])
        return values.view(f"V{values.itemsize}").tolist() if order else format_numbers(values)
    if not order:
        return [" ".join([str(len(row)), *format_numbers(row.astype(codes[1]))]) for row in values]
    length, item = (np.dtype(order + code) for code in codes)
    return [np.array(len(row), length).tobytes() + row.astype(item).tobytes() for row in values]


def face_indices_property(element: Element) -> str | None:
    """The name of the list of vertex indices, if `element` is the faces."""
    names = [name for name in element.lists if name in ("vertex_indices", "vertex_index")]
    return names[0] if names and element.name == "face" else None
