"""Choosing the header, the coordinate grid and the extra bytes of a LAS file to write."""

import io
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import laspy
import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud
from planish.formats.las.container import EXTRA_BYTES, WKT, Container, LasOrigin, Record
from planish.formats.names import COLOURS, NORMALS, unused
from planish.formats.output import Output, column, type_code
from planish.formats.registry import FORMATS

Sources = dict[str, Callable[[Cloud], Array]]  # for each dimension of the point format

_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # extra bytes' types 1 to 10
_DESCRIPTOR = struct.Struct("<2xBB32s156x")
_MOST_EXTRA = 65535 // _DESCRIPTOR.size


def layout(output: Output) -> tuple[Container, Sources]:
    origin = output.template.origin
    if isinstance(origin, LasOrigin):
        container = _on_grid(origin.container, output)
        names = container.point_format().dimension_names
        sources = {n: _field(n) for n in names if n in output.template.fields}
        stored = set(sources)
    else:
        container = _on_grid(_new_container(output), output, fresh=True)
        sources, stored = _standard(container, output)
    if output.template.crs != (origin.crs if isinstance(origin, LasOrigin) else None):
        container = _with_crs(container, output)
    return _with_extra_bytes(container, output, stored, sources), sources


def _field(name: str) -> Callable[[Cloud], Array]:
    return partial(column, source=(name, ()))


def _new_container(output: Output) -> Container:
    number = 6 if output.full_colour() is None else 8 if "nir" in output.template.fields else 7
    header = laspy.LasHeader(version="1.4", point_format=number)
    header.generating_software, header.global_encoding.wkt = "planish", True
    with io.BytesIO() as file:
        header.write_to(file)
        return Container.read(file)


def _on_grid(container: Container, output: Output, fresh: bool = False) -> Container:
    """A file keeps its scale and offset for as long as they reach all points."""
    low, high = output.extent.bounds
    scales, offsets = np.array(container["scales"]), np.array(container["offsets"])
    steps = np.round((np.array([low, high]) - offsets) / scales)
    if not fresh and ((-(2**31) <= steps) & (steps < 2**31)).all():
        return container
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
    for dimension in list(container.point_format().dimensions)[3:]:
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


def _with_crs(container: Container, output: Output) -> Container:
    import pyproj

    container = container.without(WKT[0])
    if not output.template.crs:
        return container
    try:
        crs = pyproj.CRS(output.template.crs)
    except pyproj.exceptions.CRSError:
        output.losses.append("the coordinate reference system, which PROJ does not know")
        return container
    try:
        text = crs.to_wkt("WKT1_GDAL")  # the version that LAS 1.4 names
    except pyproj.exceptions.CRSError:
        text = crs.to_wkt()
    if container["minor"] >= 4:
        container = container.updated(encoding=container["encoding"] | 16)
    return container.with_vlr(Record(*WKT, text.encode() + b"\0", b"OGC coordinate system WKT"))


def _with_extra_bytes(
    container: Container, output: Output, stored: set[str], sources: Sources
) -> Container:
    """Describe the remaining fields after the file's own extra bytes, and add their sources."""
    columns = output.columns(stored, forbidden=r"\x00")
    if not columns:
        return container
    point_format, size = container.point_format(), container["point_size"]
    record = container.find(EXTRA_BYTES) or Record(*EXTRA_BYTES, b"", b"Extra bytes")
    described = record.data if point_format.num_extra_bytes else b""
    for dimension in point_format.extra_dimensions:
        if dimension.description == "Un-registered ExtraBytes":
            described += _DESCRIPTOR.pack(0, dimension.num_elements, dimension.name.encode())
    taken = [*point_format.dimension_names, *point_format.dtype().names]
    for name, source in columns.items():
        if len(described) >= _MOST_EXTRA * _DESCRIPTOR.size:
            output.losses.append(f"field '{name}', past the {_MOST_EXTRA} that LAS can add")
            continue
        wanted = FORMATS[".las"].names[name] if name in NORMALS else name
        wanted = f"{name}_original" if name in taken else wanted
        own = unused(wanted.encode()[:28].decode(errors="ignore"), taken)
        own = wanted if len(wanted.encode()) <= 32 and wanted not in taken else own
        if own != name and name not in NORMALS:
            output.notes.append(f"field '{name}' is stored as the extra bytes '{own}'")
        code = type_code(output.template.fields[source[0]].dtype)
        described += _DESCRIPTOR.pack(_TYPES.index(code) + 1, 0, own.encode())
        sources[own], size = partial(column, source=source), size + np.dtype(code).itemsize
        taken.append(own)
    return container.with_vlr(replace(record, data=described)).updated(point_size=size)
