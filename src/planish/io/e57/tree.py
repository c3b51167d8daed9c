"""E57's tree of nodes as plain values, and the records of its CompressedVectors.

A Structure is a dict, a String a str and a Blob bytes. The other node types have classes here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pye57 import libe57
from pye57.utils import get_node

from planish.core.arrays import Array
from planish.io import chunking
from planish.io.chunking import spans

FieldArrays = dict[str, Array]
# By `Float.single`.
LARGEST = {False: float(np.finfo(np.float64).max), True: float(np.finfo(np.float32).max)}


@dataclass(frozen=True)
class Integer:
    """An Integer node, or with a `scale` a ScaledInteger: value * scale + offset."""

    value: int
    low: int
    high: int
    scale: float | None = None  # `value`, `low` and `high` are before scaling
    offset: float = 0


@dataclass(frozen=True)
class Float:
    """A Float node, of `single` or double precision."""

    value: float = 0
    single: bool = False
    low: float | None = None
    high: float | None = None


@dataclass
class E57Vector:
    """A Vector node, whose children may differ in type if it is `heterogeneous`."""

    items: list[Any]
    heterogeneous: bool = True


@dataclass
class CompressedVector:
    """A table of `count` records, whose fields the `prototype` describes."""

    prototype: dict[str, Any]
    count: int
    rows: Iterable[FieldArrays] = field(default_factory=list)


def integer(value: int) -> Integer:
    """An Integer node without limits."""
    return Integer(value, -(2**63), 2**63 - 1)


def number(node: Integer | Float) -> float:
    """A numeric node's value, scaled."""
    if not isinstance(node, Integer | Float):
        raise ValueError("it is damaged: its description has something else where a number belongs")
    scaled = isinstance(node, Integer) and node.scale is not None
    return node.value * node.scale + node.offset if scaled else node.value  # type: ignore[union-attr,operator]


def fields_of(prototype: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The terminal nodes of a prototype, by path."""
    found: dict[str, Any] = {}
    for name, node in prototype.items():
        found |= (
            fields_of(node, f"{prefix}{name}/") if isinstance(node, dict) else {prefix + name: node}
        )
    return found


def dtype_of(node: Any) -> np.dtype:
    """The narrowest type that holds a column."""
    if isinstance(node, Float):
        return np.dtype(np.float32 if node.single else np.float64)
    if not isinstance(node, Integer):
        raise ValueError("it has a table with a column of text, which cannot be read")
    if node.scale is not None:
        return np.dtype(np.float64)
    fitting = (
        t
        for t in ("u1", "i1", "u2", "i2", "u4", "i4")
        if np.iinfo(t).min <= node.low <= node.high <= np.iinfo(t).max
    )
    return np.dtype(next(fitting, "i8"))


def _buffers(image: Any, prototype: dict[str, Any], size: int) -> tuple[FieldArrays, Any]:
    """An array of `size` for each field, and libE57Format's buffers over them."""
    arrays, buffers = {}, libe57.VectorSourceDestBuffer()
    for path, node in fields_of(prototype).items():
        # The binding takes C's long for 32 bits, so integers must be long long.
        arrays[path] = np.zeros(size, np.float64 if dtype_of(node).kind == "f" else np.longlong)
        buffers.append(libe57.SourceDestBuffer(image, path, arrays[path], size, True, True))
    return arrays, buffers


def read_table(node: Any, table: CompressedVector) -> Iterator[FieldArrays]:
    """The records of a CompressedVector `node` in chunks, with scaled integers scaled."""
    types = {path: dtype_of(leaf) for path, leaf in fields_of(table.prototype).items()}
    if not table.count:
        yield {path: np.empty(0, dtype) for path, dtype in types.items()}
        return
    arrays, buffers = _buffers(
        node.destImageFile(), table.prototype, min(table.count, chunking.CHUNK)
    )
    reader = node.reader(buffers)
    try:
        for rows in spans(table.count):
            if reader.read() < rows.stop - rows.start:
                raise ValueError(
                    f"it is too short for the {table.count:,} points that a scan claims"
                )
            yield {
                path: arrays[path][: rows.stop - rows.start].astype(t) for path, t in types.items()
            }
    finally:
        reader.close()


def load(node: Any) -> Any:
    """The tree under `node`. All records are read, except those of a scan's points."""
    match node:
        case libe57.StructureNode() | libe57.VectorNode():
            children = [get_node(node, at) for at in range(node.childCount())]
            if isinstance(node, libe57.VectorNode):
                return E57Vector([load(child) for child in children], node.allowHeteroChildren())
            return {child.elementName(): load(child) for child in children}
        case libe57.CompressedVectorNode():
            table = CompressedVector(
                load(libe57.StructureNode(node.prototype())), node.childCount()
            )
            table.rows = [] if node.elementName() == "points" else list(read_table(node, table))
            return table
        case libe57.BlobNode():
            return bytes(node.read_buffer()) if node.byteCount() else b""
        case libe57.IntegerNode():
            return Integer(node.value(), node.minimum(), node.maximum())
        case libe57.ScaledIntegerNode():
            return Integer(
                node.rawValue(), node.minimum(), node.maximum(), node.scale(), node.offset()
            )
        case libe57.FloatNode():
            return Float(
                node.value(), node.precision() == libe57.E57_SINGLE, node.minimum(), node.maximum()
            )
    return node.value()


def store(image: Any, parent: Any, name: str | None, value: Any) -> Any:
    """Attach `value` to a structure under `name`, or to the end of a vector, and fill it."""
    node = _node(image, value)
    parent.append(node) if name is None else parent.set(name, node)
    if isinstance(value, dict | E57Vector):
        children = value.items() if isinstance(value, dict) else [(None, v) for v in value.items]
        for key, child in children:
            store(image, node, key, child)
    elif isinstance(value, bytes) and value:
        node.write(np.frombuffer(value, np.uint8).copy(), 0, len(value))
    elif isinstance(value, CompressedVector):
        _write_table(image, node, value)
    return node


def _node(image: Any, value: Any) -> Any:
    match value:
        case dict():
            return libe57.StructureNode(image)
        case E57Vector():
            return libe57.VectorNode(image, value.heterogeneous)
        case CompressedVector():
            prototype = libe57.StructureNode(image)
            for name, child in value.prototype.items():
                store(image, prototype, name, child)
            return libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        case bytes():
            return libe57.BlobNode(image, len(value))
        case Integer(raw, low, high, None):
            return libe57.IntegerNode(image, min(max(raw, low), high), low, high)
        case Integer(raw, low, high, scale, offset):
            return libe57.ScaledIntegerNode(
                image, min(max(raw, low), high), low, high, scale, offset
            )
        case Float(real, single, low, high):
            low = -LARGEST[single] if low is None else low
            high = LARGEST[single] if high is None else high
            precision = libe57.E57_SINGLE if single else libe57.E57_DOUBLE
            return libe57.FloatNode(image, min(max(real, low), high), precision, low, high)
    return libe57.StringNode(image, value)


def _write_table(image: Any, node: Any, table: CompressedVector) -> None:
    arrays, buffers = _buffers(image, table.prototype, chunking.CHUNK if table.count else 1)
    writer = node.writer(buffers)
    try:
        for columns in table.rows:
            count = len(next(iter(columns.values())))
            for rows in spans(count) if count else ():  # an empty packet would damage the file
                for path, array in arrays.items():
                    array[: rows.stop - rows.start] = columns[path][rows]
                writer.write(rows.stop - rows.start)
    finally:
        writer.close()
