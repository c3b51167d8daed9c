"""Coordinate reference systems (CRS), given as WKT or EPSG codes, and their units, through PROJ."""

import re
from dataclasses import dataclass
from functools import cache
from math import isclose
from typing import Any

from planish.geometry.cloud import Cloud
from planish.io.units import FOOT, METRE, US_SURVEY_FOOT, Units

LOCAL = "local"  # as a CRS: Cartesian coordinates without georeference
# EPSG's name for each unit, and its symbol in the name of a system.
_UNITS = {METRE: ("metre", "m"), FOOT: ("foot", "ft"), US_SURVEY_FOOT: ("US survey foot", "ftUS")}


@dataclass(frozen=True)
class CrsInfo:
    name: str
    degrees: bool  # it is geographic
    metres: Units


@cache
def parsed(crs: str) -> Any:
    """The `pyproj.CRS` of a WKT text or a code, or None if PROJ does not know it."""
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError, UnicodeError:
        return None


def system(crs: str | None) -> CrsInfo | None:
    """The name and units of `crs`, or None if it is absent or unknown."""
    if crs == LOCAL:
        return CrsInfo(LOCAL, False, (None, None))
    if not crs or (found := parsed(crs)) is None:
        return None
    factors = [axis.unit_conversion_factor for axis in found.axis_info]
    horizontal = factors[0] if factors and not found.is_geographic else None
    vertical = factors[2] if len(factors) > 2 else None
    return CrsInfo(found.name, found.is_geographic, (horizontal, vertical))


def units_of(cloud: Cloud, crs: str | None = None) -> Units:
    """The units of `crs` if given, or else those that the file states, or else its CRS's."""
    stated = cloud.origin.metres if cloud.origin and not crs else (None, None)
    known = system(crs or cloud.crs)
    horizontal, vertical = known.metres if known else (None, None)
    return stated[0] or horizontal, stated[1] or vertical


def differ(first: Units, second: Units) -> bool:
    """Whether they disagree on a unit that both know."""
    return any(a and b and not isclose(a, b) for a, b in zip(first, second, strict=True))


@cache
def in_units(crs: str, units: Units) -> str:
    """`crs` with its axes in these units: as EPSG codes if it has any, or else as WKT."""
    import pyproj

    known = system(crs)
    if not known or not differ(known.metres, units):
        return crs
    whole = parsed(crs)
    parts = [_part_in_units(part, units) for part in whole.sub_crs_list or [whole]]
    codes = [part.to_epsg() for part in parts]
    if all(codes):
        return "EPSG:" + "+".join(map(str, codes))
    name = " + ".join(part.name for part in parts)
    return (pyproj.crs.CompoundCRS(name, parts) if parts[1:] else parts[0]).to_wkt()


def with_height_unit(crs: str, metres: float) -> str:
    """A horizontal `crs` with heights in that unit, over an unknown datum, unless it is implied."""
    import pyproj

    horizontal = parsed(crs)
    if isclose(metres, horizontal.axis_info[0].unit_conversion_factor):
        return crs
    unit = f'UNIT["{_UNITS[metres][0]}",{metres!r}]'
    heights = parsed(f'VERT_CS["unknown",VERT_DATUM["unknown",2005],{unit},AXIS["Up",UP]]')
    return pyproj.crs.CompoundCRS(horizontal.name, [horizontal, heights]).to_wkt()


def _part_in_units(part: Any, units: Units) -> Any:
    """One part of a compound CRS with its axes in `units`, by editing its PROJJSON.

    The parameters of a projection, such as the false easting, state their own units and stay.
    """
    import pyproj

    projjson = part.to_json_dict()
    definition = projjson.get("source_crs", projjson)  # it may be bound to a datum shift
    axes, symbol = definition["coordinate_system"]["axis"], None
    for axis, info in zip(axes, part.axis_info, strict=True):
        vertical = axis["direction"] in ("up", "down")
        unit = units[1] if vertical else None if part.is_geographic else units[0]
        if unit and not isclose(unit, info.unit_conversion_factor):
            name, symbol = _UNITS.get(unit, (f"{unit:g} m",) * 2)
            axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": unit}
    if not symbol:
        return part
    for identified in (definition, definition["coordinate_system"]):
        identified.pop("id", None)
    stem = re.sub(r" \((m|ft|ftUS)\)$", "", definition["name"])
    definition["name"] = f"{stem} ({symbol})"
    return pyproj.CRS.from_json_dict(projjson)
