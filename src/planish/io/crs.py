"""Coordinate reference systems and their units, through PROJ."""

import re
from dataclasses import dataclass
from functools import cache
from math import isclose
from typing import Any

from planish.geometry.cloud import Cloud

LOCAL = "local"  # as a system: Cartesian coordinates that are on no map
Units = tuple[float | None, float | None]  # metres in a unit across and a unit up
# EPSG's name for each unit, and its symbol in the name of a system.
_UNITS = {1.0: ("metre", "m"), 0.3048: ("foot", "ft"), 1200 / 3937: ("US survey foot", "ftUS")}


@dataclass(frozen=True)
class System:
    name: str
    degrees: bool
    metres: Units


@cache
def parsed(crs: str) -> Any:
    """What PROJ makes of a WKT text or a code, or None."""
    import pyproj

    try:
        return pyproj.CRS(crs)
    except (pyproj.exceptions.CRSError, UnicodeError):
        return None


def system(crs: str | None) -> System | None:
    if crs == LOCAL:
        return System(LOCAL, False, (None, None))
    if not crs or (found := parsed(crs)) is None:
        return None
    across, _, up, *_ = [axis.unit_conversion_factor for axis in found.axis_info] + [None] * 3
    return System(found.name, found.is_geographic, (None if found.is_geographic else across, up))


def units_of(cloud: Cloud, crs: str | None = None) -> Units:
    """Those of `crs` if it is given, or else those that the file states, or else its system's."""
    stated = cloud.origin.metres if cloud.origin and not crs else (None, None)
    known = system(crs or cloud.crs)
    across, up = known.metres if known else (None, None)
    return stated[0] or across, stated[1] or up


def differ(first: Units, second: Units) -> bool:
    """Whether a unit that both give is another."""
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


def _part_in_units(part: Any, units: Units) -> Any:
    """The horizontal or vertical part of a system. Its projection has units of its own."""
    import pyproj

    whole = part.to_json_dict()
    definition = whole.get("source_crs", whole)  # it may be bound to a datum shift
    axes, changed = definition["coordinate_system"]["axis"], None
    for axis, info in zip(axes, part.axis_info, strict=True):
        vertical = axis["direction"] in ("up", "down")
        unit = units[1] if vertical else None if part.is_geographic else units[0]
        if unit and not isclose(unit, info.unit_conversion_factor):
            name, changed = _UNITS.get(unit, (f"{unit:g} m",) * 2)
            axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": unit}
    if not changed:
        return part
    for identified in (definition, definition["coordinate_system"]):
        identified.pop("id", None)
    stem = re.sub(r" \((m|ft|ftUS)\)$", "", definition["name"])
    definition["name"] = f"{stem} ({changed})"
    return pyproj.CRS.from_json_dict(whole)
