"""The coordinate system and units that a LAS file's records name."""

import struct
from typing import Any

from planish.io.crs import Units, in_units, parsed
from planish.io.las.container import GEO_KEYS, WKT, Container, Record
from planish.io.output import Output

# GeoTIFF 1.1 keys.
_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT = 1024, 2048, 3072, 3076
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL = 1, 2
_EPSG_CODES = range(1024, 32767)
_VERTICAL_DATUMS = range(5001, 5200)  # GeoTIFF 1.0 allowed them for a system. They have no unit
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # in EPSG's units of length
_WKT_RULES = 1 << 4  # in the global encoding


def georeference(container: Container) -> tuple[str | None, bool, Units]:
    """The system, whether it is in degrees, and the units where keys state them."""
    wkt, directory = container.find(WKT), container.find(GEO_KEYS)
    text = wkt.data.partition(b"\0")[0].decode(errors="replace").strip("' \r\n") if wkt else ""
    if not directory or (text and container["encoding"] & _WKT_RULES):
        return text or None, False, (None, None)
    entries = struct.iter_unpack("<4H", directory.data[8 : len(directory.data) // 8 * 8])
    keys = {key: value for key, place, _, value in entries if place == 0}
    degrees = keys.get(_MODEL) == _GEOGRAPHIC_MODEL and _PROJECTED not in keys
    across, up = keys.get(_GEOGRAPHIC if degrees else _PROJECTED, 0), keys.get(_VERTICAL, 0)
    units = (_METRES.get(keys.get(_UNIT, 0)), _METRES.get(keys.get(_VERTICAL_UNIT, 0)))
    if not text and across in _EPSG_CODES:
        text = f"EPSG:{across}" + f"+{up}" * (up in _EPSG_CODES and up not in _VERTICAL_DATUMS)
    return (in_units(text, units) if text and any(units) else text) or None, degrees, units


def with_crs(container: Container, output: Output) -> Container:
    """With the output's system in place of its own."""
    import pyproj

    container = container.without(WKT[0], b"liblas")  # libLAS adds the WKT under its own name
    if not output.crs:
        return container
    if (crs := parsed(output.crs)) is None:
        output.losses.append("the coordinate reference system, which PROJ does not know")
        return container
    if container["minor"] >= 4:
        container = container.updated(encoding=container["encoding"] | _WKT_RULES)
    elif directory := _directory(crs):
        return container.with_vlr(Record(*GEO_KEYS, directory, b"GeoTIFF keys"))
    else:
        output.notes.append("the system has no EPSG code, so it is stored as WKT, as in LAS 1.4")
    try:
        text = crs.to_wkt("WKT1_GDAL")  # the version that LAS 1.4 names
    except pyproj.exceptions.CRSError:
        text = crs.to_wkt()
    return container.with_vlr(Record(*WKT, text.encode() + b"\0", b"OGC coordinate system WKT"))


def _directory(crs: Any) -> bytes | None:
    """The GeoTIFF keys of a system that has EPSG codes."""
    across, *up = (part.to_epsg() for part in crs.sub_crs_list or [crs])
    if crs.is_geographic:
        keys = {_MODEL: _GEOGRAPHIC_MODEL, _GEOGRAPHIC: across}
    else:
        keys = {_MODEL: _PROJECTED_MODEL, _PROJECTED: across if crs.is_projected else None}
    keys |= {_VERTICAL: up[0]} if up else {}
    if not all(code and code < _EPSG_CODES.stop for code in keys.values()):
        return None
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return b"".join(struct.pack("<4H", *entry) for entry in entries)
