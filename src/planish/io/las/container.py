"""The bytes around the points of a LAS file, so that they can be written back unchanged."""

import io
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from planish.geometry.cloud import Origin

_VLR, _EVLR = struct.Struct("<H16sHH32s"), struct.Struct("<H16sHQ32s")

# Where the header keeps what a writer has to update: offset, layout, first minor version.
_PLACES = {
    "encoding": (6, "H", 0),
    "minor": (25, "B", 0),
    "size": (94, "H", 0),
    "points_at": (96, "I", 0),
    "vlr_count": (100, "I", 0),
    "format": (104, "B", 0),
    "point_size": (105, "H", 0),
    "legacy_count": (107, "I", 0),
    "legacy_returns": (111, "5I", 0),
    "scales": (131, "3d", 0),
    "offsets": (155, "3d", 0),
    "bounds": (179, "6d", 0),
    "waveforms_at": (227, "Q", 3),
    "evlrs_at": (235, "Q", 4),
    "evlr_count": (243, "I", 4),
    "count": (247, "Q", 4),
    "returns": (255, "15Q", 4),
}
_SHORTEST = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375}  # the header, by minor version

STANDARD_TIME = 1 << 0  # in the global encoding
LASZIP = (b"laszip encoded", 22204)
EXTRA_BYTES = (b"LASF_Spec", 4)
WAVEFORMS = (b"LASF_Spec", 65535)
WKT = (b"LASF_Projection", 2112)
GEO_KEYS = (b"LASF_Projection", 34735)


@dataclass(frozen=True)
class Record:
    user: bytes
    number: int
    data: bytes
    description: bytes = b""
    reserved: int = 0

    @property
    def key(self) -> tuple[bytes, int]:
        return self.user.partition(b"\0")[0], self.number

    @classmethod
    def read(cls, file: BinaryIO, layout: struct.Struct, end: int) -> "Record":
        reserved, user, number, size, description = layout.unpack(file.read(layout.size))
        if file.tell() + size > end:
            raise ValueError("a record runs past its end: the file is damaged or cut short")
        return cls(user, number, file.read(size), description, reserved)

    def packed(self, extended: bool = False) -> bytes:
        head = (self.reserved, self.user, self.number, len(self.data), self.description)
        return (_EVLR if extended else _VLR).pack(*head) + self.data


@dataclass(frozen=True)
class Container:
    head: bytes
    vlrs: tuple[Record, ...] = ()
    padding: bytes = b""  # between them and the points
    evlrs: tuple[Record, ...] = ()  # in LAS 1.3, the waveform packets alone

    @classmethod
    def read(cls, file: BinaryIO) -> "Container":
        end = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = cls(file.read(_SHORTEST[4]))
        if start.head[:4] != b"LASF":
            raise ValueError("it does not start as a LAS file does")
        if end < _SHORTEST[0] or end < start["points_at"]:
            raise ValueError("it is cut short in its header")
        if not _SHORTEST.get(start["minor"], _SHORTEST[4]) <= start["size"] <= start["points_at"]:
            raise ValueError("its header is not as long as its version requires")
        file.seek(0)
        head = file.read(start["size"])
        vlrs = tuple(Record.read(file, _VLR, start["points_at"]) for _ in range(start["vlr_count"]))
        padding = file.read(start["points_at"] - file.tell())
        at, count = start["evlrs_at"], start["evlr_count"]
        if start["minor"] == 3 and start["encoding"] & 2 and start["waveforms_at"]:
            at, count = start["waveforms_at"], 1
        file.seek(min(at, end))
        return cls(head, vlrs, padding, tuple(Record.read(file, _EVLR, end) for _ in range(count)))

    def __getitem__(self, name: str) -> Any:
        at, layout, since = _PLACES[name]
        if self.head[25] < since:
            return 0
        values = struct.unpack_from("<" + layout, self.head, at)
        return values if len(values) > 1 else values[0]

    @property
    def count(self) -> int:
        return self["count"] or self["legacy_count"]

    def updated(self, **values: Any) -> "Container":
        """With those header entries that its version has."""
        head = bytearray(self.head)
        for name, value in values.items():
            at, layout, since = _PLACES[name]
            if head[25] >= since:
                struct.pack_into("<" + layout, head, at, *(value if len(layout) > 1 else [value]))
        return replace(self, head=bytes(head))

    def find(self, key: tuple[bytes, int]) -> Record | None:
        return next((record for record in self.vlrs + self.evlrs if record.key == key), None)

    def with_vlr(self, record: Record) -> "Container":
        """With `record` in place of the one of its kind, or else after the others."""
        vlrs = [record if old.key == record.key else old for old in self.vlrs]
        return replace(self, vlrs=(*vlrs, *([] if record in vlrs else [record])))

    def without(self, *users: bytes) -> "Container":
        vlrs, evlrs = (
            tuple(r for r in rs if r.key[0] not in users) for rs in (self.vlrs, self.evlrs)
        )
        return replace(self, vlrs=vlrs, evlrs=evlrs)

    def before_points(self) -> bytes:
        body = b"".join(record.packed() for record in self.vlrs) + self.padding
        start = self.updated(points_at=len(self.head) + len(body), vlr_count=len(self.vlrs))
        return start.head + body


@dataclass(kw_only=True)
class LasOrigin(Origin):
    container: Container
    crs: str | None  # as its records give it
    path: Path | None = None
