"""The descriptors of the bytes that follow a point's standard dimensions."""

import struct
from dataclasses import dataclass, replace

import laspy
import numpy as np

from planish.core.arrays import Array
from planish.io.las.container import EXTRA_BYTES, Container, Record
from planish.io.names import unused

_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # data types 1 to 10
_SIZE = 192
MOST = 65535 // _SIZE  # in one record
# Each option's bit, and where a descriptor keeps its three values.
_NO_DATA, _MINIMUM, _MAXIMUM, _SCALE, _OFFSET = ((1 << n, 40 + 24 * n) for n in range(5))
_UNDESCRIBED = "ExtraBytes"  # as laspy calls them


@dataclass(frozen=True)
class Descriptor:
    data: bytes

    @classmethod
    def of(cls, name: str, code: str) -> "Descriptor":
        return cls(struct.pack("<2xBB32s156x", _TYPES.index(code) + 1, 0, name.encode()))

    @classmethod
    def untyped(cls, size: int) -> "Descriptor":
        if size > 255:
            raise ValueError(f"no field can be added after {size} bytes without a description")
        return cls(struct.pack("<2xBB32s156x", 0, size, _UNDESCRIBED.encode()))

    @property
    def name(self) -> str:
        return self.data[4:36].partition(b"\0")[0].decode(errors="replace")

    @property
    def dtype(self) -> np.dtype:
        """Type 0 is as many bytes as the options say. 11 to 30 are pairs and triples."""
        kind, options = self.data[2:4]
        if kind > 3 * len(_TYPES):
            raise ValueError(f"its extra bytes {self.name!r} are of the unknown type {kind}")
        more, index = divmod(kind - 1, len(_TYPES))
        code, count = (_TYPES[index], more + 1) if kind else ("u1", options)
        return np.dtype((code, () if count == 1 else (count,)))

    def _option(self, option: tuple[int, int], code: str = "f8") -> Array | None:
        if not (self.data[2] and self.data[3] & option[0]):
            return None
        count = self.dtype.itemsize // self.dtype.base.itemsize
        return np.frombuffer(self.data, "<" + code, count, option[1]).copy()

    def parameters(self, name: str) -> laspy.ExtraBytesParams:
        scales, offsets = self._option(_SCALE), self._option(_OFFSET)
        if scales is None and offsets is not None:
            scales = np.ones_like(offsets)
        if scales is not None and offsets is None:
            offsets = np.zeros_like(scales)
        return laspy.ExtraBytesParams(name, self.dtype, scales=scales, offsets=offsets)

    @property
    def bounded(self) -> bool:
        return bool(self.data[2] and self.data[3] & (_MINIMUM[0] | _MAXIMUM[0]))

    def extremes(self, stored: Array) -> Array:
        """The least and greatest of the unscaled values, as two rows if there are any."""
        rows, blank = stored.reshape(len(stored), -1), self._option(_NO_DATA, self._wide)
        rows = rows[((rows == rows) & (rows != blank)).all(1)]  # noqa: PLR0124
        return np.array([rows.min(0), rows.max(0)]) if len(rows) else rows

    def bounding(self, stored: Array) -> "Descriptor":
        data = bytearray(self.data)
        for (bit, at), ends in zip((_MINIMUM, _MAXIMUM), self.extremes(stored), strict=False):
            if data[3] & bit:
                data[at : at + 8 * len(ends)] = ends.astype("<" + self._wide).tobytes()
        return Descriptor(bytes(data))

    @property
    def _wide(self) -> str:
        """The type in which it keeps values."""
        return self.dtype.base.kind + "8"


def _standard(container: Container) -> laspy.PointFormat:
    point_format = laspy.PointFormat(container["format"] & 0x3F)
    if container["point_size"] < point_format.size:
        raise ValueError(f"its points are too short for point format {point_format.id}")
    return point_format


def descriptors(container: Container) -> tuple[list[Descriptor], int]:
    """Those of all its records as far as a point has room for them, and the bytes left over."""
    room, found = container["point_size"] - _standard(container).size, []
    for descriptor in declared(container):
        if not room or descriptor.dtype.itemsize > room:
            break
        if descriptor.dtype.itemsize:
            found.append(descriptor)
            room -= descriptor.dtype.itemsize
    return found, room


def declared(container: Container) -> list[Descriptor]:
    records = (r.data for r in container.vlrs + container.evlrs if r.key == EXTRA_BYTES)
    return [
        Descriptor(data[at - _SIZE : at])
        for data in records
        for at in range(_SIZE, len(data) + 1, _SIZE)
    ]


def point_format_of(container: Container) -> laspy.PointFormat:
    point_format, (described, spare) = _standard(container), descriptors(container)
    taken = {*point_format.dimension_names, *point_format.dtype().names, *"xyz"}
    for descriptor in described:
        taken.add(name := unused(descriptor.name or _UNDESCRIBED, taken))
        point_format.add_extra_dimension(descriptor.parameters(name))
    if spare:
        kind = laspy.DimensionKind.UnsignedInteger
        name = unused(_UNDESCRIBED, taken)
        point_format.dimensions.append(laspy.DimensionInfo(name, kind, 8 * spare, spare, False))
    return point_format


def described_by(container: Container, described: list[Descriptor]) -> Container:
    """With these in a single record, which is all that most programs read."""
    first = container.find(EXTRA_BYTES) or Record(*EXTRA_BYTES, b"", b"Extra bytes")
    vlrs = tuple(r for r in container.vlrs if r.key != EXTRA_BYTES or r is first)
    evlrs = tuple(r for r in container.evlrs if r.key != EXTRA_BYTES)
    record = replace(first, data=b"".join(descriptor.data for descriptor in described))
    return replace(container, vlrs=vlrs, evlrs=evlrs).with_vlr(record)
