"""Decompressing LAZ. lazrs ends the process if it cannot allocate a size that the file claims."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import laszip
import lazrs

from planish.io.las.container import LASZIP, Container
from planish.io.las.threads import may_use_pool

_POINTWISE, _LAYERED = 1, 3  # of LASzip's compressors. Only LASzip reads the first
_CODEC, _ITEM = struct.Struct("<H10xI16xH"), struct.Struct("<HH2x")
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # by type of item. Extra bytes have a layer each
_LARGEST_CHUNK = 1 << 30  # bytes: lazrs's threads each hold a whole chunk


@dataclass(frozen=True)
class Decompressor:
    fill: Callable[[bytearray], None]  # with the next points
    fewest: int  # points that the file holds
    most: int


def decompressor(file: BinaryIO, container: Container, layers: Any) -> Decompressor:
    codec, count, size = container.find(LASZIP), container.count, container["point_size"]
    if codec is None:
        raise ValueError("it is compressed, and has no record that says how")
    compressor, chunk_size, item_count = _CODEC.unpack_from(codec.data)
    items = list(_ITEM.iter_unpack(codec.data[_CODEC.size :][: item_count * _ITEM.size]))
    if sum(item_size for _, item_size in items) != size:
        raise ValueError("its header and its compression record differ on the size of a point")
    if compressor == _POINTWISE:
        file.seek(0)
        unzipper = laszip.LasUnZipper(file, layers.to_laszip())
        return Decompressor(unzipper.decompress_into, count, count)
    how = lazrs.LazVlr(codec.data)
    table = _chunk_table(file, container, how)
    largest = max((points for points, _ in table), default=0)
    if largest > count and largest * size > _LARGEST_CHUNK:
        raise ValueError(
            f"it is damaged: it claims chunks of {largest:,} points, and has {count:,}"
        )
    if compressor == _LAYERED:
        _check_layers(file, container, table, sum(_LAYERS.get(kind, n) for kind, n in items))
    parallel = may_use_pool() and largest * size <= _LARGEST_CHUNK
    file.seek(container["points_at"])
    kind = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
    most = sum(points for points, _ in table)
    fewest = most if how.uses_variable_size_chunks() else most - chunk_size + 1
    return Decompressor(kind(file, codec.data, layers.to_lazrs()).decompress_many, fewest, most)


def _chunk_table(file: BinaryIO, container: Container, how: Any) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    start, end = container["points_at"], file.seek(0, io.SEEK_END)
    file.seek(start)
    (at,) = struct.unpack("<q", file.read(8))
    if at == -1:  # the writer could not seek, and put the offset last
        file.seek(end - 8)
        (at,) = struct.unpack("<q", file.read(8))
    file.seek(min(max(at, 0), end))
    if not start < at <= end - 8 or struct.unpack("<II", file.read(8))[1] > end - start:
        raise ValueError("it is cut short: the table of its compressed chunks is missing")
    file.seek(start)
    table = lazrs.read_chunk_table(file, how)
    if sum(size for _, size in table) > end - start:
        raise ValueError("the table of its compressed chunks is damaged")
    return table


def _check_layers(
    file: BinaryIO, container: Container, table: list[tuple[int, int]], layers: int
) -> None:
    """A chunk starts with one whole point, the number of its points and the size of each layer."""
    at, sizes = container["points_at"] + 8, struct.Struct(f"<4x{layers}I")
    for points, size in table:
        file.seek(at + container["point_size"])
        if points and size and sum(sizes.unpack(file.read(sizes.size))) > size:
            raise ValueError("its compressed points are damaged")
        at += size
