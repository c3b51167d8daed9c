"""Reading LAS, LAZ and COPC."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import laszip
import lazrs
import numpy as np

from planish.cloud import Cloud
from planish.formats.las.container import EXTRA_BYTES, LASZIP, Container, LasOrigin
from planish.formats.las.georeference import georeference
from planish.formats.output import spans

_POINTWISE = b"\x01\x00"  # LASzip's first compressor, which only LASzip reads


def skim(path: Path) -> Iterator[Cloud]:
    return read(path, laspy.DecompressionSelection.base().decompress_z())


def read(path: Path, layers: Any = None) -> Iterator[Cloud]:
    try:
        with path.open("rb") as file:
            yield from _read(file, layers or laspy.DecompressionSelection.all())
    except (laspy.LaspyException, lazrs.LazrsError, laszip.LaszipError, RuntimeError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # lazrs raises it, and it cannot be imported
            raise
        raise ValueError(f"its compressed points are damaged ({error})") from error


def _read(file: BinaryIO, layers: Any) -> Iterator[Cloud]:
    container = Container.read(file)
    count = container["count"] or container["legacy_count"]
    codec = container.find(LASZIP)
    pointwise = codec is not None and codec.data[:2] == _POINTWISE
    room = count if pointwise or not count else _room(file, container)
    if count > room:
        raise ValueError(f"its header claims {count:,} points, and it holds at most {room:,}")
    if not count and _payload(file, container) > 32 + container["point_size"]:
        raise ValueError("it holds points that its header does not count, so it was not finished")
    origin = origin_of(container)
    scales, offsets = np.array(container["scales"]), np.array(container["offsets"])
    if not (np.isfinite([scales, offsets]).all() and scales.all()):
        raise ValueError("its header has no usable scale and offset")
    backend = laspy.LazBackend.Laszip if pointwise else laspy.LazBackend.LazrsParallel
    file.seek(0)
    with laspy.LasReader(
        file, closefd=False, laz_backend=backend, read_evlrs=False, decompression_selection=layers
    ) as reader:
        reader.header.point_count = count
        for rows in spans(count):
            points = reader.read_points(rows.stop - rows.start)
            xyz = np.column_stack([points.array[axis] for axis in "XYZ"]) * scales + offsets
            names = list(points.point_format.dimension_names)[3:]
            fields = {name: np.array(points[name]) for name in names}
            yield Cloud(xyz, fields, origin.crs, origin=origin)


def _payload(file: BinaryIO, container: Container) -> int:
    """The bytes between the records before the points and those after."""
    after = sum(60 + len(record.data) for record in container.evlrs)
    return file.seek(0, io.SEEK_END) - after - container["points_at"]


def _room(file: BinaryIO, container: Container) -> int:
    """The most points that the file can hold."""
    start, end = container["points_at"], file.seek(0, io.SEEK_END)
    if not container["format"] & 0x80:
        return int(_payload(file, container) // max(container["point_size"], 1))
    codec = container.find(LASZIP)
    if codec is None:
        raise ValueError("it is compressed, and has no record that says how")
    file.seek(start)
    (table,) = struct.unpack("<q", file.read(8))
    if table == -1:  # the writer could not seek, and put the offset last
        file.seek(end - 8)
        (table,) = struct.unpack("<q", file.read(8))
    file.seek(min(max(table, 0), end))
    if not start < table <= end - 8 or struct.unpack("<II", file.read(8))[1] > end - start:
        raise ValueError("it is cut short: the table of its compressed chunks is missing")
    file.seek(start)
    return sum(points for points, _ in lazrs.read_chunk_table(file, lazrs.LazVlr(codec.data)))


def origin_of(container: Container) -> LasOrigin:
    kind = "LAZ" if container["format"] & 0x80 else "LAS"
    kind = "COPC" if container.find((b"copc", 1)) else kind
    crs, degrees, metres = georeference(container)
    skipped = (b"copc", LASZIP[0], *([b"LASF_Projection"] if crs else []))
    kept = container.without(*skipped)
    keys = dict.fromkeys(r.key for r in kept.vlrs + kept.evlrs if r.key != EXTRA_BYTES)
    records = [f"LAS record {user.decode(errors='replace')!r} {number}" for user, number in keys]
    ends = np.array(container["offsets"]) + np.outer([-(2**31), 2**31 - 1], container["scales"])
    return LasOrigin(
        format="LAS",
        description=f"{kind} 1.{container['minor']}, point format {container['format'] & 0x3F}",
        records=["the LAS header", *records],
        limits=(ends.min(0), ends.max(0)),
        steps=np.abs(container["scales"]),
        degrees=degrees,
        metres=metres,
        container=container,
        crs=crs,
    )
