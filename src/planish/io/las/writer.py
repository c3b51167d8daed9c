"""Writing LAS and LAZ: the points in one pass, then the EVLRs, then the completed header."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import laspy
import numpy as np

from planish.core.arrays import Array
from planish.core.threads import ThreadPool
from planish.geometry.cloud import Cloud
from planish.io.las import copc
from planish.io.las.compression import compress
from planish.io.las.container import (
    COPC,
    EXTERNAL_WAVEFORMS,
    LASZIP,
    WAVEFORMS,
    LasContainer,
    LasOrigin,
)
from planish.io.las.conversion import DimensionSources
from planish.io.las.extra_bytes import descriptors, point_format_of, with_descriptors
from planish.io.las.layout import layout
from planish.io.las.waveforms import copy_waveforms
from planish.io.output import Output, ValueRange
from planish.io.registry import is_copc

_SPATIAL_INDEX = (b"LAStools", 30)  # it refers to points by row
_RETURN_NUMBERS, _LEGACY_RETURNS = 16, 5  # 0 to 15; the legacy header counts 1 to 5


def write(output: Output) -> None:
    container, sources = layout(output)
    if as_copc := is_copc(output.target):
        output.notes.append("COPC stores the points in the order of its octree")
    elif container.find(COPC):
        output.notes.append("this is not COPC, so COPC's index records are left out")
    container = container.without(COPC[0], LASZIP[0])
    point_format = point_format_of(container)
    container, returns = (
        container.updated(point_format=point_format.id),
        np.zeros(_RETURN_NUMBERS, np.int64),
    )
    # What a file says of all its points holds until some of them are removed.
    origin, described = output.template.origin, descriptors(container)[0]
    kept = output.extent.count - output.extent.missing
    points_removed = isinstance(origin, LasOrigin) and origin.container.count != kept
    names = list(point_format.extra_dimension_names)
    extremes: dict[int, list[Array]] = {
        at: []
        for at, descriptor in enumerate(described)
        if points_removed and descriptor.has_bounds
    }
    if extremes:
        container = with_descriptors(container, described)
    if (points_removed or as_copc) and container.find(_SPATIAL_INDEX):
        output.losses += ["the spatial index, since points were removed"] * (not as_copc)
        container = container.without_kinds({_SPATIAL_INDEX})

    def packed() -> Iterator[Array]:
        for chunk in output.present():
            records, counts = _packed(chunk, container, point_format, sources, output.pool)
            returns[:] += counts
            for at, found in extremes.items() if len(chunk) else ():
                found.append(described[at].extremes(records[names[at]]))
            yield records.view(np.uint8)

    with output.path.open("w+b") as file:
        if output.suffix == ".las":
            file.write(container.before_points())
            file.writelines(packed())
        elif as_copc:
            bounds, scratch = _stored_bounds(container, output), output.path.parent
            container = copc.write_points(
                file, container, point_format, packed(), bounds, scratch, output.pool.size
            )
        else:
            container = compress(file, container, point_format, packed(), output.pool.size)
        for at, found in extremes.items():
            if sum(map(len, found)):
                described[at] = described[at].with_bounds(np.concatenate(found))
                container = with_descriptors(container, described)
        _finish(file, _with_counts_and_bounds(container, output, returns))
    if isinstance(origin, LasOrigin) and container["global_encoding"] & EXTERNAL_WAVEFORMS:
        copy_waveforms(output, origin)


def _quantised(xyz: Array, container: LasContainer) -> Array:
    """`xyz` [n, 3] as the file's integers X, Y and Z, in float64."""
    steps = np.subtract(xyz, container["offsets"], order="F")  # NumPy is quicker along columns
    steps /= container["scales"]
    return np.rint(steps, out=steps)


def _stored_bounds(container: LasContainer, output: Output) -> Array:
    """[2, 3]: the least and the greatest x, y and z on the file's grid."""
    steps = _quantised(np.array(output.extent.bounds), container)
    return steps * container["scales"] + container["offsets"]


def _packed(
    chunk: Cloud,
    container: LasContainer,
    point_format: Any,
    sources: DimensionSources,
    pool: ThreadPool,
) -> tuple[Array, Array]:
    """A chunk as point records, and the count of each return number."""
    records = np.zeros(len(chunk), point_format.dtype())
    columns = {
        name: _storable(source(chunk), point_format.dimension_by_name(name))
        for name, source in (sources.items() if len(chunk) else ())
    }

    def pack(rows: slice) -> Array:
        points = laspy.ScaleAwarePointRecord(records[rows], point_format, np.ones(3), np.zeros(3))
        for axis, steps in zip("XYZ", _quantised(chunk.xyz[rows], container).T, strict=True):
            points.array[axis] = steps
        for name, values in columns.items():
            # Setting a few bits is slow, and most flags are set nowhere.
            if name not in points.sub_fields_dict or values[rows].any():
                points[name] = values[rows]
        return np.bincount(points["return_number"], minlength=_RETURN_NUMBERS)

    return records, np.sum(pool.map_blocks(pack, len(chunk)), axis=0)


def _storable(values: Array, dimension: Any) -> Array:
    """`values` in the type of a dimension of whole numbers, or else as they are."""
    dtype = dimension.dtype.base if dimension.dtype else np.dtype(np.uint8)
    if dtype.kind == "f" or dimension.is_scaled:
        return values
    low = np.iinfo(dtype).min
    high = np.iinfo(dtype).max if dimension.dtype else dimension.max  # or it is a few bits
    if values.dtype != dtype and not ValueRange().including(values).fits(low, high):
        name = dimension.name
        raise ValueError(f"in this file, '{name}' holds whole numbers from {low} to {high}")
    return values.astype(dtype, copy=False)


def _with_counts_and_bounds(
    container: LasContainer, output: Output, returns: Array
) -> LasContainer:
    """`returns` counts the points of each return number."""
    count = output.extent.count - output.extent.missing
    # LAS 1.4 may leave the older counts at zero.
    legacy = container["version_minor"] < 4 or (container["legacy_point_count"] and count < 2**32)
    return container.updated(
        point_count=count,
        points_by_return=returns[1:],
        legacy_point_count=count if legacy else 0,
        legacy_points_by_return=returns[1 : 1 + _LEGACY_RETURNS] * bool(legacy),
        bounds=_stored_bounds(container, output)[::-1].T.ravel() * bool(count),
    )


def _finish(file: BinaryIO, container: LasContainer) -> None:
    """Add the records that follow the points, and go back to complete the header."""
    end = file.seek(0, io.SEEK_END)
    container = container.updated(
        evlr_offset=end * bool(container.evlrs), evlr_count=len(container.evlrs)
    )
    for record in container.evlrs:
        if record.key == WAVEFORMS or container["version_minor"] == 3:
            container = container.updated(waveform_offset=file.tell())
        file.write(record.packed(extended=True))
    file.seek(0)
    file.write(container.before_points())
