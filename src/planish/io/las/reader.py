"""Reading LAS and LAZ. COPC is read as the LAZ 1.4 that it is, without its octree."""

import copy
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import laszip
import lazrs
import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.threads import SERIAL, ThreadPool
from planish.geometry.cloud import Cloud
from planish.io.chunking import spans
from planish.io.history import from_text
from planish.io.las.container import (
    COPC,
    EVLR_HEADER,
    EXTERNAL_WAVEFORMS,
    EXTRA_BYTES,
    HISTORY,
    LASZIP,
    STANDARD_TIME,
    LasContainer,
    LasOrigin,
)
from planish.io.las.decompression import decompressor
from planish.io.las.extra_bytes import declared, descriptors, point_format_of
from planish.io.las.georeference import georeference
from planish.io.las.threads import batch_bytes
from planish.io.leftover import uncounted_note

_ALL = laspy.DecompressionSelection.all()
_SKIMMED = ("classification", "withheld", "return_number", "number_of_returns")
_SKIMMED_LAYERS = _ALL.base().decompress_z().decompress_classification().decompress_flags()
_EMPTY_SLACK = 32  # bytes that a file without points may hold, such as an empty chunk table


def skim(path: Path, pool: ThreadPool) -> Iterator[Cloud]:
    """`read`, with all fields zero but `_SKIMMED`. LAZ 1.4 then decodes only some of its layers."""
    return read(path, pool, values=False)


def read(path: Path, pool: ThreadPool, values: bool = True) -> Iterator[Cloud]:
    try:
        with path.open("rb") as file:
            yield from _read(file, values, path, pool)
    except (laspy.LaspyException, lazrs.LazrsError, laszip.LaszipError, RuntimeError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # lazrs raises it, and it cannot be imported
            raise
        raise ValueError(f"its compressed points are damaged ({error})") from error


def from_laspy(points: Any) -> Cloud:
    """A `LasData`, or a chunk from `chunk_iterator`, as if it had been read from its file."""
    if isinstance(points, laspy.LasData):
        header, points = copy.deepcopy(points.header), points.points
    elif isinstance(points, laspy.ScaleAwarePointRecord):
        header = laspy.LasHeader(point_format=copy.deepcopy(points.point_format))
        header.scales, header.offsets = points.scales, points.offsets
    else:
        raise InputError(f"laspy's {type(points).__name__} holds no coordinates")
    with io.BytesIO() as file:
        laspy.LasData(header, points.copy()).write(file, do_compress=False)
        return Cloud.join(list(_read(file, True, None, SERIAL)))


def _read(file: BinaryIO, values: bool, path: Path | None, pool: ThreadPool) -> Iterator[Cloud]:
    container = LasContainer.read(file)
    scales, offsets = np.array(container["scales"]), np.array(container["offsets"])
    if not (np.isfinite([scales, offsets]).all() and scales.all()):
        raise ValueError("its header has no usable scale and offset")
    origin, point_format = origin_of(container), point_format_of(container)
    origin.path = path
    if len(declared(container)) > len(descriptors(container)[0]):
        origin.notes.append("it describes more extra bytes than its points have")
    fill = _point_reader(file, origin, _ALL if values else _SKIMMED_LAYERS, pool.size)
    parts, size = list(spans(container.count)), point_format.size
    at_once = max(batch_bytes(pool.size, size) // max(parts[0].stop * size, 1), 1)
    for at in range(0, len(parts), at_once):
        batch = parts[at : at + at_once]
        records = np.zeros(batch[-1].stop - batch[0].start, point_format.dtype())
        if len(records):
            fill(records.view(np.uint8))
        for part in np.split(records, [rows.start - batch[0].start for rows in batch[1:]]):
            xyz, fields = _unpacked(part, point_format, scales, offsets, values, pool)
            yield Cloud(xyz, fields, origin.crs, origin=origin)


def _unpacked(
    records: Array, point_format: Any, scales: Array, offsets: Array, values: bool, pool: ThreadPool
) -> tuple[Array, dict[str, Array]]:
    """The coordinates and fields of point records."""
    xyz, fields = np.empty((len(records), 3)), {}
    first = laspy.PackedPointRecord(records[:1], point_format)
    for name in list(point_format.dimension_names)[3:]:  # after X, Y and Z
        sample = np.array(first[name])
        fields[name] = np.zeros((len(records), *sample.shape[1:]), sample.dtype)

    def unpack(rows: slice) -> None:
        points = laspy.PackedPointRecord(records[rows], point_format)
        for axis, name in enumerate("XYZ"):
            np.add(points.array[name] * scales[axis], offsets[axis], out=xyz[rows, axis])
        for name in fields if values else _SKIMMED:
            fields[name][rows] = np.asarray(points[name])

    pool.map_blocks(unpack, len(records))
    return xyz, fields


def _point_reader(
    file: BinaryIO, origin: LasOrigin, layers: Any, threads: int
) -> Callable[[Array], Any]:
    """What fills a buffer with the next points, once their count has been checked."""
    container = origin.container
    count, size = container.count, container["record_length"]
    after = sum(EVLR_HEADER.size + len(record.data) for record in container.evlrs)
    payload = file.seek(0, io.SEEK_END) - after - container["point_data_offset"]
    if not count and payload > _EMPTY_SLACK + size:
        raise ValueError("it holds points that its header does not count, so it was not finished")
    fill: Callable[[Array], Any]
    if count and container.compressed:
        source = decompressor(file, container, layers, threads)
        fill, fewest, most = source.fill, source.fewest, source.most
    else:
        file.seek(container["point_data_offset"])
        fill, fewest, most = file.readinto, payload // size, max(payload // size, 0)  # type: ignore[attr-defined]
    if count > most:
        raise ValueError(f"its header claims {count:,} points, and it holds at most {most:,}")
    if 0 < count < fewest:
        origin.notes.append(uncounted_note(fewest - count, "points", exactly=fewest == most))
    return fill


def origin_of(container: LasContainer) -> LasOrigin:
    kind = "LAZ" if container.compressed else "LAS"
    kind = "COPC" if container.find(COPC) else kind
    version = f"1.{container['version_minor']}"
    crs, degrees, metres = georeference(container)
    skipped = (COPC[0], LASZIP[0], HISTORY[0], *([b"LASF_Projection"] if crs else []))
    kept = container.without(*skipped)
    keys = dict.fromkeys(r.key for r in kept.vlrs + kept.evlrs if r.key != EXTRA_BYTES)
    records = [f"LAS record {user.decode(errors='replace')!r} {number}" for user, number in keys]
    records += ["the waveforms in its .wdp file"] * bool(
        container["global_encoding"] & EXTERNAL_WAVEFORMS
    )
    ends = np.array(container["offsets"]) + np.outer([-(2**31), 2**31 - 1], container["scales"])
    runs = b"\n".join(r.data for r in container.vlrs + container.evlrs if r.key == HISTORY)
    return LasOrigin(
        format="LAS",
        description=f"{kind} {version}, point format {container.point_format_id}",
        records=["the LAS header", *records],
        history=from_text(runs.decode(errors="replace")),
        limits=(ends.min(0), ends.max(0)),
        steps=np.abs(container["scales"]),
        degrees=degrees,
        metres=metres,
        standard_time=bool(container["global_encoding"] & STANDARD_TIME),
        container=container,
        crs=crs,
    )
