"""The Extra Bytes VLR of LAS 1.4, which describes the bytes after a point's standard dimensions."""

import struct
from dataclasses import dataclass, replace

import laspy
import numpy as np

from planish.core.arrays import Array
from planish.io.las.container import EXTRA_BYTES, LasContainer, Vlr
from planish.io.names import unused

_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # data types 1 to 10
_DESCRIPTOR = struct.Struct("<2xBB32s156x")  # its data type, options and name. 192 bytes
_NAME_END = 36  # in a descriptor
MAX_DESCRIPTORS = 65535 // _DESCRIPTOR.size  # in one record
# Each option's bit, and where a descriptor keeps its three values.
_NO_DATA, _MINIMUM, _MAXIMUM, _SCALE, _OFFSET = ((1 << n, 40 + 24 * n) for n in range(5))
_UNDESCRIBED = "ExtraBytes"  # as laspy calls them


@dataclass(frozen=True)
class Descriptor:
    """One extra field: the specification's EXTRA_BYTES structure, as its bytes."""

    data: bytes

    @classmethod
    def of(cls, name: str, code: str) -> Descriptor:
        return cls(_DESCRIPTOR.pack(_TYPES.index(code) + 1, 0, name.encode()))

    @classmethod
    def untyped(cls, size: int) -> Descriptor:
        if size > 255:
            raise ValueError(f"no field can be added after {size} bytes without a description")
        return cls(_DESCRIPTOR.pack(0, size, _UNDESCRIBED.encode()))

    @property
    def data_type(self) -> int:
        return _DESCRIPTOR.unpack(self.data)[0]

    @property
    def options(self) -> int:
        return _DESCRIPTOR.unpack(self.data)[1]

    @property
    def name(self) -> str:
        return _DESCRIPTOR.unpack(self.data)[2].partition(b"\0")[0].decode(errors="replace")

    def renamed(self, name: str) -> Descriptor:
        head = _DESCRIPTOR.pack(self.data_type, self.options, name.encode())
        return Descriptor(head[:_NAME_END] + self.data[_NAME_END:])

    @property
    def dtype(self) -> np.dtype:
        """Type 0 is as many bytes as the options say. 11 to 30 are pairs and triples."""
        kind, options = self.data_type, self.options
        if kind > 3 * len(_TYPES):
            raise ValueError(f"its extra bytes {self.name!r} are of the unknown type {kind}")
        more, index = divmod(kind - 1, len(_TYPES))
        code, count = (_TYPES[index], more + 1) if kind else ("u1", options)
        return np.dtype((code, () if count == 1 else (count,)))

    def _option(self, option: tuple[int, int], code: str = "f8") -> Array | None:
        """The option's value for each element of the field, if its bit is set."""
        bit, offset = option
        if not (self.data_type and self.options & bit):
            return None
        count = self.dtype.itemsize // self.dtype.base.itemsize
        return np.frombuffer(self.data, "<" + code, count, offset).copy()

    def parameters(self, name: str) -> laspy.ExtraBytesParams:
        scales, offsets = self._option(_SCALE), self._option(_OFFSET)
        if scales is None and offsets is not None:
            scales = np.ones_like(offsets)
        if scales is not None and offsets is None:
            offsets = np.zeros_like(scales)
        return laspy.ExtraBytesParams(name, self.dtype, scales=scales, offsets=offsets)

    @property
    def has_bounds(self) -> bool:
        return bool(self.data_type and self.options & (_MINIMUM[0] | _MAXIMUM[0]))

    def extremes(self, stored: Array) -> Array:
        """The least and greatest of the unscaled values, as two rows if there are any."""
        rows, no_data = stored.reshape(len(stored), -1), self._option(_NO_DATA, self._any_type)
        rows = rows[(~np.isnan(rows) & (rows != no_data)).all(1)]
        return np.array([rows.min(0), rows.max(0)]) if len(rows) else rows

    def with_bounds(self, stored: Array) -> Descriptor:
        """A copy whose minimum and maximum, where it has them, are those of `stored`."""
        data = bytearray(self.data)
        for (bit, at), ends in zip((_MINIMUM, _MAXIMUM), self.extremes(stored), strict=False):
            if self.options & bit:
                data[at : at + 8 * len(ends)] = ends.astype("<" + self._any_type).tobytes()
        return Descriptor(bytes(data))

    @property
    def _any_type(self) -> str:
        """The specification's "anytype", of 8 bytes, for no-data, minimum and maximum."""
        return self.dtype.base.kind + "8"


def _standard(container: LasContainer) -> laspy.PointFormat:
    point_format = laspy.PointFormat(container.point_format_id)
    if container["record_length"] < point_format.size:
        raise ValueError(f"its points are too short for point format {point_format.id}")
    return point_format


def descriptors(container: LasContainer) -> tuple[list[Descriptor], int]:
    """The `declared` descriptors for which a point has room, and the bytes left over."""
    room, found = container["record_length"] - _standard(container).size, []
    for descriptor in declared(container):
        if not room or descriptor.dtype.itemsize > room:
            break
        if descriptor.dtype.itemsize:
            found.append(descriptor)
            room -= descriptor.dtype.itemsize
    return found, room


def declared(container: LasContainer) -> list[Descriptor]:
    """The descriptors of all Extra Bytes records, in order."""
    records = (r.data for r in container.vlrs + container.evlrs if r.key == EXTRA_BYTES)
    return [
        Descriptor(data[at - _DESCRIPTOR.size : at])
        for data in records
        for at in range(_DESCRIPTOR.size, len(data) + 1, _DESCRIPTOR.size)
    ]


def names_in_use(point_format: laspy.PointFormat) -> set[str]:
    """The names that a further extra field cannot have."""
    return {*point_format.dimension_names, *point_format.dtype().names, *"xyz"}


def point_format_of(container: LasContainer) -> laspy.PointFormat:
    """laspy's point format, with every extra byte as a part of some dimension."""
    point_format, (described, spare) = _standard(container), descriptors(container)
    taken = names_in_use(point_format)
    for descriptor in described:
        taken.add(name := unused(descriptor.name or _UNDESCRIBED, taken))
        point_format.add_extra_dimension(descriptor.parameters(name))
    if spare:
        kind = laspy.DimensionKind.UnsignedInteger
        name = unused(_UNDESCRIBED, taken)
        point_format.dimensions.append(laspy.DimensionInfo(name, kind, 8 * spare, spare, False))
    return point_format


def with_descriptors(container: LasContainer, described: list[Descriptor]) -> LasContainer:
    """With these in a single record, which is all that most programs read."""
    first = container.find(EXTRA_BYTES) or Vlr(*EXTRA_BYTES, b"", b"Extra bytes")
    vlrs = tuple(r for r in container.vlrs if r.key != EXTRA_BYTES or r is first)
    evlrs = tuple(r for r in container.evlrs if r.key != EXTRA_BYTES)
    record = replace(first, data=b"".join(descriptor.data for descriptor in described))
    return replace(container, vlrs=vlrs, evlrs=evlrs).with_vlr(record)
