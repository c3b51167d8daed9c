"""Writing E57: the source's tree with new points if that was E57 too, or else one new scan."""

import os
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np
from pye57 import libe57

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud
from planish.io.e57.bounds import BOUNDS, ScanBounds
from planish.io.e57.origin import GPS_ADJUSTMENT, HISTORY, SCAN, E57Origin
from planish.io.e57.scan import (
    CARTESIAN,
    GEOMETRY,
    NORMAL,
    SPHERICAL,
    ScanPose,
    coordinate_fields,
    file_coordinates,
    file_normals,
    invalid_state_field,
    stacked,
)
from planish.io.e57.tree import (
    CompressedVector,
    E57Vector,
    FieldArrays,
    Float,
    Integer,
    fields_of,
    integer,
    store,
)
from planish.io.names import EXTENSION
from planish.io.output import FieldColumn, Output, column, finite
from planish.io.registry import FORMATS

_STANDARD = {
    "intensity": "intensity",
    "red": "colorRed",
    "green": "colorGreen",
    "blue": "colorBlue",
    "gps_time": "timeStamp",
}
_EXTENSIONS = {
    "nor": "http://www.libe57.org/E57_NOR_surface_normals.txt",
    "planish": "urn:planish:fields",
}

FieldSources = dict[str, FieldColumn]  # by the name in the prototype

_VALID, _INVALID = 0, 2  # of a point's invalid state. 1 means that only its direction is known
_FLOAT32_ERROR = 2**-24  # relative
_NEGLIGIBLE = 1e-4  # metres


def write(output: Output) -> None:
    origin = output.template.origin
    if not isinstance(origin, E57Origin):
        origin = _new_origin(output)
    root = dict(origin.root)
    if output.crs or root.get("coordinateMetadata", "").strip():
        root["coordinateMetadata"] = output.crs or ""
    if output.history:
        root[HISTORY] = "\n".join(output.history)
    scans = root.pop("data3D").items
    present = {name for scan in scans for name in fields_of(scan["points"].prototype)}
    added = _new_fields(output, present)
    prefixes = {name.partition(":")[0] for name in [*added, *root]}
    extensions = {p: uri for p, uri in _EXTENSIONS.items() if p in prefixes} | origin.extensions
    try:
        image = libe57.ImageFile(os.fsencode(output.path), "w")
        try:
            for prefix, uri in extensions.items():
                image.extensionsAdd(prefix, uri)
            for name, value in root.items():
                store(image, image.root(), name, value)
            _write_scans(image, output, scans, added)
            image.close()
        finally:
            image.cancel()
    except libe57.E57Exception as error:
        raise ValueError(str(error).splitlines()[0]) from error


def _new_origin(output: Output) -> E57Origin:
    prototype: dict[str, Any] = dict.fromkeys(CARTESIAN, Float())
    if output.extent.missing:
        prototype["cartesianInvalidState"] = Integer(_VALID, _VALID, _INVALID)
    scan = {
        "guid": f"{{{uuid.uuid4()}}}",
        "cartesianBounds": {},
        "points": CompressedVector(prototype, 0),
    }
    if full := output.colour_maximum():
        kind: Callable[[int], Any] = (
            Float if output.template.fields["red"].dtype.kind == "f" else integer
        )
        ends = product(("Red", "Green", "Blue"), (("Minimum", 0), ("Maximum", full)))
        scan["colorLimits"] = {f"color{name}{end}": kind(value) for name, (end, value) in ends}
    if "intensity" in output.ranges and (found := output.ranges["intensity"]).low <= found.high:
        scan["intensityLimits"] = {
            "intensityMinimum": Float(found.low),
            "intensityMaximum": Float(found.high),
        }
    if output.has("gps_time") and output.source and output.source.standard_time:
        scan["acquisitionStart"] = {"dateTimeValue": Float(GPS_ADJUSTMENT)}
    root = {
        "formatName": "ASTM E57 3D Imaging Data File",
        "guid": f"{{{uuid.uuid4()}}}",
        "versionMajor": integer(1),
        "versionMinor": integer(0),
        "e57LibraryVersion": libe57.E57_LIBRARY_ID,
        "data3D": E57Vector([scan]),
        "images2D": E57Vector([]),
    }
    return E57Origin(format="E57", root=root, extensions={"": libe57.E57_V1_0_URI})


def _new_fields(output: Output, present: set[str]) -> FieldSources:
    """The fields that no scan has yet. Those that E57 has no name for go in an extension."""
    own = {*present, *([SCAN] if SCAN in output.template.raw else []), *NORMAL}
    names = FORMATS[".e57"].names | _STANDARD
    added: FieldSources = {
        n: (n, ()) for n in NORMAL if n in output.template.fields and n not in present
    }
    for name, source in output.columns(own, forbidden=r"^(?=[\d.-])|[^A-Za-z0-9_.-]").items():
        standard = name in names and names[name] not in present
        added[names[name] if standard else EXTENSION + name] = source
    return added


def _field_node(output: Output, field: str) -> Float | Integer:
    """The prototype's node for a field of the cloud."""
    dtype = output.template.fields[field].dtype
    if dtype.kind == "f":
        return Float(single=dtype.itemsize <= 4)
    if output.range_of(field).high >= 2**63:
        raise ValueError(f"field '{field}' is too large for E57's integers")
    if dtype.itemsize == 8 and (found := output.range_of(field)).low <= found.high:
        return Integer(0, min(int(found.low), 0), max(int(found.high), 1))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Integer(0, low, min(high, 2**63 - 1))


def _by_scan(output: Output) -> Iterator[tuple[int, Cloud]]:
    for chunk in output.chunks:
        scans = chunk.raw.get(SCAN, np.zeros(len(chunk), int))
        if len(chunk) and scans.min() == scans.max():
            yield int(scans[0]), chunk
            continue
        for index in np.unique(scans):
            yield int(index), chunk.part(scans == index)


def _write_scans(
    image: Any, output: Output, scans: list[dict[str, Any]], added: FieldSources
) -> None:
    data = store(image, image.root(), "data3D", E57Vector([]))
    parts = groupby(_by_scan(output), key=lambda part: part[0])
    upcoming = next(parts, None)
    rows_changed = output.extent.count != sum(scan["points"].count for scan in scans)
    for index, scan in enumerate(scans):
        pose = ScanPose.of(scan)
        prototype = {
            n: _with_wider_limits(n, node, output, pose)
            for n, node in scan["points"].prototype.items()
        }
        prototype |= {name: _field_node(output, source[0]) for name, source in added.items()}
        has_points = upcoming is not None and upcoming[0] == index
        chunks = (chunk for _, chunk in upcoming[1]) if upcoming and has_points else ()
        # The grid of a scan stays what it was for as long as it has all its rows.
        stale = [name for name in BOUNDS if isinstance(scan.get(name), dict)]
        stale = [name for name in stale if rows_changed or name != "indexBounds"]
        bounds = ScanBounds({name: scan[name] for name in stale}, prototype)
        rows = map(partial(_records, fields_of(prototype), added, pose, bounds), chunks)
        stale += ["pointGroupingSchemes"] * rows_changed
        kept = {name: value for name, value in scan.items() if name not in stale}
        points = CompressedVector(prototype, int(has_points), rows)  # libE57Format counts them
        node = store(image, data, None, kept | {"points": points})
        for name, value in bounds.updated().items():
            store(image, node, name, value)
        upcoming = next(parts, None) if has_points else upcoming
    if upcoming:
        raise ValueError("the points of each scan must stay together, and the scans in order")
    if rows_changed and any("pointGroupingSchemes" in scan for scan in scans):
        output.losses.append("the grouping of points by line, since rows were removed")


@np.errstate(all="ignore")  # a far point may overflow, and then needs all the room there is
def _with_wider_limits(name: str, node: Any, output: Output, pose: ScanPose) -> Any:
    """The prototype's `node`, with limits and precision for wherever the points now are."""
    if name not in CARTESIAN + SPHERICAL:
        return node
    corners = np.array(list(product(*np.array(output.extent.bounds).T)))
    max_range = float(np.linalg.norm(pose.local(corners), axis=1).max())
    is_angle = name in ("sphericalAzimuth", "sphericalElevation")
    limit = 4 * np.pi if is_angle else max_range
    if isinstance(node, Float):
        allowed = max(output.tolerance.min(), _NEGLIGIBLE)
        return Float(single=node.single and max_range * _FLOAT32_ERROR <= allowed)
    scale = node.scale or 1
    note = f"coordinates stay on the file's grid of {scale:g}"
    if name in CARTESIAN and scale > 10 * output.tolerance.max() and note not in output.notes:
        output.notes.append(note)
    ends = np.array([-limit - node.offset, limit - node.offset]) / scale
    return replace(
        node, low=min(node.low, int(ends.min()) - 1), high=max(node.high, int(ends.max()) + 1)
    )


@np.errstate(all="ignore")  # rows without a point may hold infinities
def _records(
    prototype: dict[str, Any],
    added: FieldSources,
    pose: ScanPose,
    bounds: ScanBounds,
    chunk: Cloud,
) -> FieldArrays:
    """A chunk as a scan's fields. Points that have not moved keep their stored values."""
    zeros, present = np.zeros(len(chunk)), finite(chunk.xyz)
    columns = {name: chunk.fields.get(name, zeros) for name in prototype}
    columns |= {name: column(chunk, source) for name, source in added.items()}
    before = {name: chunk.raw.get(name, zeros) for name in prototype if name in GEOMETRY}
    xyz_before = file_coordinates(before, pose)
    moved = present & (chunk.xyz != xyz_before).any(1)
    spherical = "sphericalBounds" in bounds.structures or any(n in prototype for n in SPHERICAL)
    new = coordinate_fields(pose.local(chunk.xyz), spherical)
    if (azimuth := before.get("sphericalAzimuth")) is not None:
        # An azimuth outside the standard's -pi to pi stays in the turn that the file gave it.
        turns = np.round((azimuth - new["sphericalAzimuth"]) / (2 * np.pi))
        new["sphericalAzimuth"] += np.where(np.abs(azimuth) > np.pi, 2 * np.pi * turns, 0)
    columns |= {n: np.where(moved, new[n], old) if n in new else old for n, old in before.items()}
    if (state := invalid_state_field(prototype)) in prototype:
        columns[state] = np.where(
            present, _VALID, np.where(finite(xyz_before), _INVALID, columns[state])
        )
    elif (finite(xyz_before) & ~present).any():
        raise ValueError("this scan has no way to mark a row as missing. Leave the row out")
    if all(name in prototype for name in NORMAL):
        columns |= _local_normals(columns, chunk, pose)
    bounds.add(new | columns, present)
    return columns


def _local_normals(columns: FieldArrays, chunk: Cloud, pose: ScanPose) -> FieldArrays:
    """The normals in the scan's frame: the stored values, if they have not changed."""
    normals: Array = stacked(columns, NORMAL)
    if (before := file_normals(chunk.raw, pose)) and np.array_equal(
        stacked(before, NORMAL), normals
    ):
        return {name: chunk.raw[name] for name in NORMAL}
    return dict(zip(NORMAL, (normals @ pose.rotation).clip(-1, 1).T, strict=True))
