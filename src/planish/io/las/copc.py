"""Writing a Cloud Optimized Point Cloud (COPC 1.0): LAZ 1.4 with a chunk for each octree node.

A node keeps the first point in each voxel of a grid, and hands the rest to its children. It reads
and writes them as streams, so memory does not grow with the cloud.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import lazrs
import numpy as np

from planish.core.arrays import Array
from planish.core.spool import Spool, spool_in
from planish.io.chunking import CHUNK, spans
from planish.io.las.compression import compress
from planish.io.las.container import COPC, COPC_HIERARCHY, EVLR_HEADER, LASZIP, LasContainer, Vlr
from planish.io.output import ValueRange

# The octree's centre, half its size, the root's spacing, the offset and size of the root's page of
# the hierarchy, and the range of GPS time.
_INFO = struct.Struct("<5d2Q2d88x")
_ENTRY = struct.Struct("<4iQ2i")  # a node's key, and the offset, bytes and points of its chunk
_TABLE_OFFSET_BYTES = 8  # between the VLRs and the first chunk
_GRID_BITS = 7  # a node has 128 voxels along each side
_LEAF = 100_000  # points, up to which a node keeps them all
_DEEPEST = 24  # the level that keeps a pile of coincident points

Key = tuple[int, int, int, int]  # the level, x, y and z
_ROOT: Key = (0, 0, 0, 0)


def write_points(
    file: BinaryIO,
    container: LasContainer,
    point_format: Any,
    chunks: Iterable[Array],
    bounds: Array,
    scratch: Path,
    threads: int,
) -> LasContainer:
    """As `compress`, with COPC's records. `bounds` [2, 3] are the points' least and greatest."""
    size = float(np.ptp(bounds, axis=0).max() + np.abs(container["scales"]).max())
    octree = _Octree(container, point_format.dtype(), bounds[0], size, scratch)
    info = Vlr(*COPC, bytes(_INFO.size), b"COPC info")
    container = replace(container, vlrs=(info, *container.vlrs))
    keys, times = list[Key](), ValueRange()

    def nodes() -> Iterator[Array]:
        nonlocal times
        for key, records in octree.nodes(chunks):
            keys.append(key)
            times = times.including(records["gps_time"])
            yield records.view(np.uint8)

    container = compress(file, container, point_format, nodes(), threads, variable=True)
    page = _hierarchy(file, container, keys)
    page_offset = file.seek(0, 2) + EVLR_HEADER.size  # it is the first EVLR
    cube = (*(octree.corner + size / 2), size / 2, size / 2**_GRID_BITS)
    span = (times.low, times.high) if times.low <= times.high else (0, 0)
    info = replace(info, data=_INFO.pack(*cube, page_offset, len(page), *span))
    hierarchy = Vlr(*COPC_HIERARCHY, page, b"COPC hierarchy")
    return replace(container.with_vlr(info), evlrs=(hierarchy, *container.evlrs))


def _hierarchy(file: BinaryIO, container: LasContainer, keys: list[Key]) -> bytes:
    """One page, from the table of the chunks that were written for `keys`."""
    if not keys:
        return _ENTRY.pack(*_ROOT, 0, 0, 0)
    laszip = container.find(LASZIP)
    assert laszip is not None
    offset, entries = file.seek(len(container.before_points())) + _TABLE_OFFSET_BYTES, []
    table = lazrs.read_chunk_table(file, lazrs.LazVlr(laszip.data))
    for key, (points, size) in zip(keys, table, strict=False):  # an empty chunk may follow
        entries.append(_ENTRY.pack(*key, offset, size, points))
        offset += size
    return b"".join(entries)


@dataclass(frozen=True)
class _Octree:
    container: LasContainer
    dtype: np.dtype  # of a point record
    corner: Array  # [3]: the root's lowest
    size: float  # of the root's side
    scratch: Path

    def nodes(self, chunks: Iterable[Array]) -> Iterator[tuple[Key, Array]]:
        """Each node with its records, depth first. `chunks` are records as bytes."""
        with closing(self._spool(self.scratch)) as root:
            for chunk in chunks:
                root.append(chunk.view(self._opaque))
            yield from self._subtree(_ROOT, root)

    @property
    def _opaque(self) -> np.dtype:
        """NumPy copies records far faster if it does not know their fields."""
        return np.dtype((np.void, self.dtype.itemsize))

    def _spool(self, folder: Path | None) -> Spool:
        return spool_in(folder, self._opaque)

    def _subtree(self, key: Key, points: Spool) -> Iterator[tuple[Key, Array]]:
        level, x, y, z = key
        if points.size <= _LEAF or level == _DEEPEST:
            if points.size:
                yield key, points.read(0, points.size).view(self.dtype)
            return
        with ExitStack() as stack:
            folder = self.scratch if points.size > CHUNK else None
            children = [stack.enter_context(closing(self._spool(folder))) for _ in range(8)]
            yield key, self._split(key, points, children)
            points.close()
            for octant, child in enumerate(children):
                dx, dy, dz = octant >> 2, octant >> 1 & 1, octant & 1
                yield from self._subtree((level + 1, 2 * x + dx, 2 * y + dy, 2 * z + dz), child)
                child.close()

    def _split(self, key: Key, points: Spool, children: list[Spool]) -> Array:
        """The records that the node keeps. The others are appended to its `children`."""
        first_in_voxel, kept = np.full(8**_GRID_BITS, np.iinfo(np.uint32).max, np.uint32), []
        for span in spans(points.size):
            records = points.read(span.start, span.stop)
            voxel, octant = self._voxels(key, records.view(self.dtype))
            rows = np.arange(span.start, span.stop, dtype=np.uint32)
            np.minimum.at(first_in_voxel, voxel, rows)
            stays = first_in_voxel.take(voxel) == rows
            kept.append(records.compress(stays))
            for number, child in enumerate(children):
                child.append(records.compress((octant == number) & ~stays))
        return np.concatenate(kept).view(self.dtype)

    def _voxels(self, key: Key, records: Array) -> tuple[Array, Array]:
        """The index of each record's voxel in the node, and of its octant."""
        (level, *cell), side = key, 2**_GRID_BITS
        voxel, octant = np.zeros((2, len(records)), np.int32)
        for axis, name in enumerate("XYZ"):
            scale, offset = self.container["scales"][axis], self.container["offsets"][axis]
            in_nodes = (records[name] * scale + offset - self.corner[axis]) * (2**level / self.size)
            along = ((in_nodes - cell[axis]) * side).astype(np.int32).clip(0, side - 1)
            voxel = voxel << _GRID_BITS | along
            octant = octant << 1 | along >> (_GRID_BITS - 1)
        return voxel, octant
