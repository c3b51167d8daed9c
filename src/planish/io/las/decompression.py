"""Decompressing LAZ, after checking the sizes that the file claims.

lazrs ends the process if it cannot allocate one. The compressed data is the offset of the chunk
table, then chunks of points that decode independently, then that table.
"""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import laszip
import lazrs

from planish.core.arrays import Array
from planish.io.las.container import LASZIP, LasContainer
from planish.io.las.threads import may_use_pool

_POINTWISE, _LAYERED = 1, 3  # of LASzip's compressors. Only LASzip reads the first
_LASZIP_VLR = struct.Struct("<H10xI16xH")  # the compressor, the chunk size, the number of items
_ITEM = struct.Struct("<HH2x")  # a part of the point record: its type and size
_POINT14, _RGB14, _RGBNIR14, _WAVEPACKET14 = 10, 11, 12, 13
_LAYERS = {_POINT14: 9, _RGB14: 1, _RGBNIR14: 2, _WAVEPACKET14: 1}  # an extra byte has one each
_TABLE_OFFSET = struct.Struct("<q")
_TABLE_HEADER = struct.Struct("<4xI")  # the number of chunks
_LARGEST_CHUNK = 1 << 30  # bytes: lazrs's threads each hold a whole chunk


@dataclass(frozen=True)
class Decompressor:
    fill: Callable[[Array], None]  # these bytes, with the next points
    # Bounds on the points that the file holds: the table does not say how full the last chunk is.
    fewest: int
    most: int


def decompressor(
    file: BinaryIO, container: LasContainer, layers: Any, threads: int
) -> Decompressor:
    """`layers` is laspy's `DecompressionSelection` of the dimensions to decode."""
    vlr, count, size = container.find(LASZIP), container.count, container["record_length"]
    if vlr is None:
        raise ValueError("it is compressed, and has no record that says how")
    compressor, chunk_size, item_count = _LASZIP_VLR.unpack_from(vlr.data)
    items = list(_ITEM.iter_unpack(vlr.data[_LASZIP_VLR.size :][: item_count * _ITEM.size]))
    if sum(item_size for _, item_size in items) != size:
        raise ValueError("its header and its compression record differ on the size of a point")
    if compressor == _POINTWISE:
        file.seek(0)
        unzipper = laszip.LasUnZipper(file, layers.to_laszip())
        return Decompressor(unzipper.decompress_into, count, count)
    laz_vlr = lazrs.LazVlr(vlr.data)
    table = _chunk_table(file, container, laz_vlr)
    largest = max((points for points, _ in table), default=0)
    if largest > count and largest * size > _LARGEST_CHUNK:
        raise ValueError(
            f"it is damaged: it claims chunks of {largest:,} points, and has {count:,}"
        )
    if compressor == _LAYERED:
        _check_layers(file, container, table, sum(_LAYERS.get(kind, n) for kind, n in items))
    parallel = threads > 1 and may_use_pool() and largest * size <= _LARGEST_CHUNK
    file.seek(container["point_data_offset"])
    kind = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
    most = sum(points for points, _ in table)
    fewest = most if laz_vlr.uses_variable_size_chunks() else most - chunk_size + 1
    return Decompressor(kind(file, vlr.data, layers.to_lazrs()).decompress_many, fewest, most)


def _chunk_table(file: BinaryIO, container: LasContainer, laz_vlr: Any) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    start, end = container["point_data_offset"], file.seek(0, io.SEEK_END)
    file.seek(start)
    (at,) = _TABLE_OFFSET.unpack(file.read(_TABLE_OFFSET.size))
    if at == -1:  # the writer could not seek, and put the offset last
        file.seek(end - _TABLE_OFFSET.size)
        (at,) = _TABLE_OFFSET.unpack(file.read(_TABLE_OFFSET.size))
    file.seek(min(max(at, 0), end))
    inside = start < at <= end - _TABLE_HEADER.size
    if not inside or _TABLE_HEADER.unpack(file.read(_TABLE_HEADER.size))[0] > end - start:
        raise ValueError("it is cut short: the table of its compressed chunks is missing")
    file.seek(start)
    table = lazrs.read_chunk_table(file, laz_vlr)
    if sum(size for _, size in table) > end - start:
        raise ValueError("the table of its compressed chunks is damaged")
    return table


def _check_layers(
    file: BinaryIO, container: LasContainer, table: list[tuple[int, int]], layers: int
) -> None:
    """A chunk starts with one whole point, the number of its points and the size of each layer."""
    at, sizes = container["point_data_offset"] + _TABLE_OFFSET.size, struct.Struct(f"<4x{layers}I")
    for points, size in table:
        file.seek(at + container["record_length"])
        if points and size and sum(sizes.unpack(file.read(sizes.size))) > size:
            raise ValueError("its compressed points are damaged")
        at += size
