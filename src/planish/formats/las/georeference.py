"""The coordinate system and units that a LAS file's records name."""

import struct

from planish.formats.las.container import GEO_KEYS, WKT, Container

# GeoTIFF 1.1 keys, and EPSG's units of length.
_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _VERTICAL, _VERTICAL_UNIT = (
    1024,
    2048,
    3072,
    3076,
    4096,
    4099,
)
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_WKT_RULES = 1 << 4  # in the global encoding


def georeference(
    container: Container,
) -> tuple[str | None, bool, tuple[float | None, float | None]]:
    """The system, whether it is in degrees, and the units where keys state them."""
    wkt, directory = container.find(WKT), container.find(GEO_KEYS)
    text = wkt.data.partition(b"\0")[0].decode(errors="replace").strip("' \r\n") if wkt else ""
    if not directory or (text and container["encoding"] & _WKT_RULES):
        return text or None, False, (None, None)
    entries = struct.iter_unpack("<4H", directory.data[8 : len(directory.data) // 8 * 8])
    keys = {key: value for key, place, _, value in entries if place == 0}
    degrees = keys.get(_MODEL) == 2 and _PROJECTED not in keys
    codes = [keys.get(key, 0) for key in (_GEOGRAPHIC if degrees else _PROJECTED, _VERTICAL)]
    # Codes from 5001 to 5199 name ellipsoids and datums, which have no unit.
    known = [str(code) for code in codes if 1024 <= code < 32767 and not 5000 < code < 5200]
    crs = "EPSG:" + "+".join(known) if known[:1] == [str(codes[0])] else None
    units = (_METRES.get(keys.get(_UNIT, 0)), _METRES.get(keys.get(_VERTICAL_UNIT, 0)))
    return text or crs, degrees, units
