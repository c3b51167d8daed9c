"""Writing LAS and LAZ."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import laspy
import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud
from planish.io.las.compression import compress
from planish.io.las.container import LASZIP, WAVEFORMS, Container, LasOrigin
from planish.io.las.extra_bytes import described_by, descriptors, point_format_of
from planish.io.las.layout import Sources, layout
from planish.io.las.waveforms import EXTERNAL, carry_over
from planish.io.output import Output, Range

_SPATIAL_INDEX = (b"LAStools", 30)  # it refers to points by row


def write(output: Output) -> None:
    container, sources = layout(output)
    if container.find((b"copc", 1)):
        output.notes.append("this is not COPC, so COPC's index records are left out")
    container = container.without(b"copc", LASZIP[0])
    point_format = point_format_of(container)
    container, returns = container.updated(format=point_format.id), np.zeros(16, np.int64)
    # What a file says of all its points holds until some of them are removed.
    origin, described = output.template.origin, descriptors(container)[0]
    kept = output.extent.count - output.extent.missing
    thinned = isinstance(origin, LasOrigin) and origin.container.count != kept
    names = list(point_format.extra_dimension_names)
    extremes: dict[int, list[Array]] = {
        at: [] for at, descriptor in enumerate(described) if thinned and descriptor.bounded
    }
    if extremes:
        container = described_by(container, described)
    if thinned and container.find(_SPATIAL_INDEX):
        output.losses.append("the spatial index, since points were removed")
        evlrs = tuple(record for record in container.evlrs if record.key != _SPATIAL_INDEX)
        container = replace(container, evlrs=evlrs)

    def packed() -> Iterator[Array]:
        for chunk in output.present():
            points = _packed(chunk, container, point_format, sources)
            returns[:] += np.bincount(points["return_number"], minlength=16)
            for at, found in extremes.items() if len(chunk) else ():
                found.append(described[at].extremes(points.array[names[at]]))
            yield points.array.view(np.uint8)

    with output.path.open("w+b") as file:
        if output.suffix == ".las":
            file.write(container.before_points())
            file.writelines(packed())  # type: ignore[arg-type]
        else:
            container = compress(file, container, point_format, packed())
        for at, found in extremes.items():
            if sum(map(len, found)):
                described[at] = described[at].bounding(np.concatenate(found))
                container = described_by(container, described)
        _finish(file, _counted(container, output, returns))
    if isinstance(origin, LasOrigin) and container["encoding"] & EXTERNAL:
        carry_over(output, origin)


def _steps(xyz: Array, container: Container) -> Array:
    return np.round((xyz - container["offsets"]) / container["scales"])


def _packed(chunk: Cloud, container: Container, point_format: Any, sources: Sources) -> Any:
    points = laspy.ScaleAwarePointRecord.zeros(
        len(chunk), point_format=point_format, scales=np.ones(3), offsets=np.zeros(3)
    )
    for axis, steps in zip("XYZ", _steps(chunk.xyz, container).T, strict=True):
        points.array[axis] = steps
    for name, source in sources.items() if len(chunk) else ():
        values, dimension = source(chunk), point_format.dimension_by_name(name)
        dtype = dimension.dtype.base if dimension.dtype else np.dtype(np.uint8)
        if dtype.kind != "f" and not dimension.is_scaled:
            low = np.iinfo(dtype).min
            high = np.iinfo(dtype).max if dimension.dtype else dimension.max  # or it is a few bits
            if values.dtype != dtype and not Range().including(values).fits(low, high):
                raise ValueError(f"in this file, '{name}' holds whole numbers from {low} to {high}")
            values = values.astype(dtype, copy=False)
        points[name] = values
    return points


def _counted(container: Container, output: Output, returns: Array) -> Container:
    count = output.extent.count - output.extent.missing
    ends = _steps(np.array(output.extent.bounds[::-1]), container)
    ends = ends * container["scales"] + container["offsets"]
    # LAS 1.4 may leave the older counts at zero.
    legacy = container["minor"] < 4 or (container["legacy_count"] and count < 2**32)
    return container.updated(
        count=count,
        returns=returns[1:],
        legacy_count=count if legacy else 0,
        legacy_returns=returns[1:6] * bool(legacy),
        bounds=ends.T.ravel() * bool(count),
    )


def _finish(file: BinaryIO, container: Container) -> None:
    """Add the records that follow the points, and go back to complete the header."""
    end = file.seek(0, 2)
    container = container.updated(
        evlrs_at=end * bool(container.evlrs), evlr_count=len(container.evlrs)
    )
    for record in container.evlrs:
        if record.key == WAVEFORMS or container["minor"] == 3:
            container = container.updated(waveforms_at=file.tell())
        file.write(record.packed(extended=True))
    file.seek(0)
    file.write(container.before_points())
