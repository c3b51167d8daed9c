"""Everything in a LAS file but its points, as bytes that can be written back unchanged.

A file is the public header block, the variable length records (VLRs), the point data records and,
from LAS 1.3 on, the extended VLRs (EVLRs).
"""

import io
import struct
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from planish.geometry.cloud import Origin

# Reserved, user ID, record ID, length after the header, description.
_VLR_HEADER, EVLR_HEADER = struct.Struct("<H16sHH32s"), struct.Struct("<H16sHQ32s")

# The fields that are read or updated: byte offset, `struct` format, first minor version to have it.
_HEADER_FIELDS = {
    "global_encoding": (6, "H", 0),
    "version_minor": (25, "B", 0),
    "system_identifier": (26, "32s", 0),
    "generating_software": (58, "32s", 0),
    "header_size": (94, "H", 0),
    "point_data_offset": (96, "I", 0),
    "vlr_count": (100, "I", 0),
    "point_format": (104, "B", 0),
    "record_length": (105, "H", 0),
    "legacy_point_count": (107, "I", 0),
    "legacy_points_by_return": (111, "5I", 0),
    "scales": (131, "3d", 0),
    "offsets": (155, "3d", 0),
    "bounds": (179, "6d", 0),  # max x, min x, max y, min y, max z, min z
    "waveform_offset": (227, "Q", 3),
    "evlr_offset": (235, "Q", 4),
    "evlr_count": (243, "I", 4),
    "point_count": (247, "Q", 4),
    "points_by_return": (255, "15Q", 4),
}
_HEADER_SIZES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375}  # by minor version
_VERSION_MINOR = _HEADER_FIELDS["version_minor"][0]

# Bits of the global encoding.
STANDARD_TIME = 1 << 0  # adjusted standard GPS time, and not GPS week time
INTERNAL_WAVEFORMS = 1 << 1
EXTERNAL_WAVEFORMS = 1 << 2
WKT_CRS = 1 << 4  # the CRS is the WKT record, and not the GeoTIFF keys

COMPRESSED = 1 << 7  # LASzip sets this bit of the point format, and reserves the one below
_FORMAT_ID = (1 << 6) - 1

# The user ID and record ID of VLRs.
COPC = (b"copc", 1)
COPC_HIERARCHY = (b"copc", 1000)
HISTORY = (b"planish", 1)
LASZIP = (b"laszip encoded", 22204)
EXTRA_BYTES = (b"LASF_Spec", 4)
WAVEFORMS = (b"LASF_Spec", 65535)
WKT = (b"LASF_Projection", 2112)
GEO_KEYS = (b"LASF_Projection", 34735)


@dataclass(frozen=True)
class Vlr:
    """A variable length record, extended or not."""

    user_id: bytes
    record_id: int
    data: bytes
    description: bytes = b""
    reserved: int = 0

    @property
    def key(self) -> tuple[bytes, int]:
        return self.user_id.partition(b"\0")[0], self.record_id

    @classmethod
    def read(cls, file: BinaryIO, layout: struct.Struct, end: int) -> Vlr:
        reserved, user_id, record_id, size, description = layout.unpack(file.read(layout.size))
        if file.tell() + size > end:
            raise ValueError("a record runs past its end: the file is damaged or cut short")
        return cls(user_id, record_id, file.read(size), description, reserved)

    def packed(self, extended: bool = False) -> bytes:
        head = (self.reserved, self.user_id, self.record_id, len(self.data), self.description)
        return (EVLR_HEADER if extended else _VLR_HEADER).pack(*head) + self.data


@dataclass(frozen=True)
class LasContainer:
    """The header and records of a file. `container[name]` is one of `_HEADER_FIELDS`."""

    head: bytes  # the public header block
    vlrs: tuple[Vlr, ...] = ()
    padding: bytes = b""  # between them and the points
    evlrs: tuple[Vlr, ...] = ()  # in LAS 1.3, the waveform packets alone

    @classmethod
    def read(cls, file: BinaryIO) -> LasContainer:
        end = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = cls(file.read(_HEADER_SIZES[4]))
        if start.head[:4] != b"LASF":
            raise ValueError("it does not start as a LAS file does")
        if end < _HEADER_SIZES[0] or end < start["point_data_offset"]:
            raise ValueError("it is cut short in its header")
        if (
            not _HEADER_SIZES.get(start["version_minor"], _HEADER_SIZES[4])
            <= start["header_size"]
            <= start["point_data_offset"]
        ):
            raise ValueError("its header is not as long as its version requires")
        file.seek(0)
        head = file.read(start["header_size"])
        vlrs = tuple(
            Vlr.read(file, _VLR_HEADER, start["point_data_offset"])
            for _ in range(start["vlr_count"])
        )
        padding = file.read(start["point_data_offset"] - file.tell())
        at, count = start["evlr_offset"], start["evlr_count"]
        if (
            start["version_minor"] == 3
            and start["global_encoding"] & INTERNAL_WAVEFORMS
            and start["waveform_offset"]
        ):
            at, count = start["waveform_offset"], 1
        file.seek(min(at, end))
        return cls(
            head, vlrs, padding, tuple(Vlr.read(file, EVLR_HEADER, end) for _ in range(count))
        )

    def __getitem__(self, name: str) -> Any:
        at, layout, since = _HEADER_FIELDS[name]
        if self.head[_VERSION_MINOR] < since:
            return 0
        values = struct.unpack_from("<" + layout, self.head, at)
        return values if len(values) > 1 else values[0]

    @property
    def count(self) -> int:
        return self["point_count"] or self["legacy_point_count"]

    @property
    def compressed(self) -> bool:
        return bool(self["point_format"] & COMPRESSED)

    @property
    def point_format_id(self) -> int:
        return self["point_format"] & _FORMAT_ID

    def updated(self, **values: Any) -> LasContainer:
        """A copy with these header fields set, as far as its version has them."""
        head = bytearray(self.head)
        for name, value in values.items():
            at, layout, since = _HEADER_FIELDS[name]
            if head[_VERSION_MINOR] >= since:
                single = len(layout) == 1 or isinstance(value, bytes)
                struct.pack_into("<" + layout, head, at, *([value] if single else value))
        return replace(self, head=bytes(head))

    def as_version_1_4(self) -> LasContainer:
        """A copy with the plain header of LAS 1.4. Fields that are new to it are zero."""
        size, own = _HEADER_SIZES[4], _HEADER_SIZES[min(self["version_minor"], 4)]
        head = self.head[:own].ljust(size, b"\0")
        return replace(self, head=head, padding=b"").updated(version_minor=4, header_size=size)

    def find(self, key: tuple[bytes, int]) -> Vlr | None:
        return next((record for record in self.vlrs + self.evlrs if record.key == key), None)

    def with_vlr(self, record: Vlr) -> LasContainer:
        """With `record` in place of the one of its kind, or else after the others."""
        vlrs = [record if old.key == record.key else old for old in self.vlrs]
        return replace(self, vlrs=(*vlrs, *([] if record in vlrs else [record])))

    def without(self, *user_ids: bytes) -> LasContainer:
        """A copy without the records of these user IDs."""
        return self.without_kinds({r.key for r in self.vlrs + self.evlrs if r.key[0] in user_ids})

    def without_kinds(self, unwanted: Container[tuple[bytes, int]]) -> LasContainer:
        """A copy without the records of these keys."""
        vlrs, evlrs = (
            tuple(r for r in rs if r.key not in unwanted) for rs in (self.vlrs, self.evlrs)
        )
        return replace(self, vlrs=vlrs, evlrs=evlrs)

    def before_points(self) -> bytes:
        """The bytes of the file up to its first point."""
        body = b"".join(record.packed() for record in self.vlrs) + self.padding
        start = self.updated(point_data_offset=len(self.head) + len(body), vlr_count=len(self.vlrs))
        return start.head + body


@dataclass(kw_only=True)
class LasOrigin(Origin):
    container: LasContainer
    crs: str | None  # as its records give it
    path: Path | None = None
