"""Choosing the header, the coordinate grid and the extra bytes of a LAS file to write."""

import io
from collections.abc import Callable
from functools import partial

import laspy
import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud
from planish.io.las.container import STANDARD_TIME, Container, LasOrigin
from planish.io.las.extra_bytes import (
    MOST,
    Descriptor,
    described_by,
    descriptors,
    point_format_of,
)
from planish.io.las.georeference import with_crs
from planish.io.names import COLOURS, NORMALS, unused
from planish.io.output import Output, column, type_code
from planish.io.registry import FORMATS

Sources = dict[str, Callable[[Cloud], Array]]  # for each dimension of the point format

_WEEK = 7 * 24 * 3600  # seconds


def layout(output: Output) -> tuple[Container, Sources]:
    origin = output.template.origin
    if isinstance(origin, LasOrigin):
        container = _on_grid(origin.container, output)
        names = point_format_of(container).dimension_names
        sources = {n: _field(n) for n in names if n in output.template.fields}
        stored = set(sources)
    else:
        container = _on_grid(_new_container(output), output, fresh=True)
        sources, stored = _standard(container, output)
    if output.template.crs != (origin.crs if isinstance(origin, LasOrigin) else None):
        container = with_crs(container, output)
    return _with_extra_bytes(container, output, stored, sources), sources


def _field(name: str) -> Callable[[Cloud], Array]:
    return partial(column, source=(name, ()))


def _new_container(output: Output) -> Container:
    number = 6 if output.full_colour() is None else 8 if "nir" in output.template.fields else 7
    header = laspy.LasHeader(version="1.4", point_format=number)
    header.generating_software, header.global_encoding.wkt = "planish", True
    with io.BytesIO() as file:
        header.write_to(file)
        container = Container.read(file)
    return container.updated(
        encoding=container["encoding"] | STANDARD_TIME * _standard_time(output)
    )


def _standard_time(output: Output) -> bool:
    """As the source states, or else if the times cannot be seconds of a GPS week."""
    if not output.has("gps_time"):
        return False
    if output.source and output.source.standard_time:
        return True
    found = output.range_of("gps_time")
    standard = found.low < 0 or found.high > _WEEK
    kind = "adjusted standard GPS time" if standard else "seconds of a GPS week"
    output.notes.append(f"the input does not state its kind of time, which is taken as {kind}")
    return standard


@np.errstate(over="ignore")
def _on_grid(container: Container, output: Output, fresh: bool = False) -> Container:
    """A file keeps its scale and offset for as long as they reach all points."""
    low, high = output.extent.bounds
    scales, offsets = np.array(container["scales"]), np.array(container["offsets"])
    steps = np.round((np.array([low, high]) - offsets) / scales)
    if not fresh and ((-(2**31) <= steps) & (steps < 2**31)).all():
        return container
    if not np.isfinite([high - low, high + low]).all():
        raise ValueError("its coordinates are too large for any scale")
    if fresh:
        scales = 10.0 ** np.floor(np.log10(np.minimum(output.tolerance, 1e-3)))
    scales = np.maximum(scales, 10.0 ** np.ceil(np.log10(np.maximum(high - low, 1e-30) / 4e9)))
    offsets = np.round((low + high) / 2e6 / scales) * 1e6 * scales
    grid = f"a grid of {' x '.join(f'{scale:g}' for scale in scales)}"
    if (scales > np.maximum(output.tolerance, container["scales"] if not fresh else 0)).any():
        output.losses.append(f"detail finer than {grid}, since the points span too far")
    output.notes.append(
        f"coordinates are stored on {grid}" + ("" if fresh else ", at a new offset")
    )
    return container.updated(scales=scales, offsets=offsets)


def _standard(container: Container, output: Output) -> tuple[Sources, set[str]]:
    """The standard dimensions that a foreign cloud fills, and the fields that they hold in full."""
    fields, sources = output.template.fields, Sources()
    for name in ("return_number", "number_of_returns"):
        sources[name] = lambda chunk: np.ones(len(chunk), np.uint8)
    stored = set()
    for dimension in list(point_format_of(container).dimensions)[3:]:
        name = dimension.name
        if not output.has(name):
            continue
        found = output.range_of(name)
        if name in COLOURS:
            sources[name] = partial(output.colour, name=name, top=65535)
            stored |= {name} if found.fits(0, 65535) else set()
        elif name == "gps_time" or found.fits(dimension.min, dimension.max):
            sources[name] = _field(name)
            exact = name != "gps_time" or fields[name].dtype.kind == "f" or found.high <= 2**53
            stored |= {name} if exact else set()
        elif name == "intensity" and 0 < found.high - found.low < np.inf:
            sources[name] = partial(_stretched, low=found.low, high=found.high)
    if output.full_colour() in (1, 255):
        output.notes.append("colours are scaled to 16 bits, as LAS requires")
    return sources, stored


def _stretched(chunk: Cloud, low: float, high: float) -> Array:
    share = (chunk.fields["intensity"].astype(np.float64) - low) / (high - low)
    return np.nan_to_num(share * 65535).round()


def _with_extra_bytes(
    container: Container, output: Output, stored: set[str], sources: Sources
) -> Container:
    """Describe the remaining fields after the file's own extra bytes, and add their sources."""
    columns = output.columns(stored, forbidden=r"\x00")
    if not columns:
        return container
    point_format, size = point_format_of(container), container["point_size"]
    described, spare = descriptors(container)
    described += [Descriptor.untyped(spare)] if spare else []
    taken = [*point_format.dimension_names, *point_format.dtype().names, *"xyz"]
    for name, source in columns.items():
        if len(described) >= MOST:
            output.losses.append(f"field '{name}', past the {MOST} that LAS can add")
            continue
        wanted = FORMATS[".las"].names[name] if name in NORMALS else name
        wanted = f"{name}_original" if name in taken else wanted
        own = unused(wanted.encode()[:28].decode(errors="ignore"), taken)
        own = wanted if len(wanted.encode()) <= 32 and wanted not in taken else own
        if own != name and name not in NORMALS:
            output.notes.append(f"field '{name}' is stored as the extra bytes '{own}'")
        code = type_code(output.template.fields[source[0]].dtype)
        described.append(Descriptor.of(own, code))
        sources[own], size = partial(column, source=source), size + np.dtype(code).itemsize
        taken.append(own)
    return described_by(container, described).updated(point_size=size)
