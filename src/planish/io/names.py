"""Field names across formats. The common names are LAS's in laspy's spelling, and nx, ny, nz."""

import re
from collections.abc import Container, Iterable, Sequence

import numpy as np

from planish.core.arrays import Array

COLOURS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")

MAX_COLUMNS = 4096  # PCL's longest descriptor has under 2,000 values
EXTENSION = "planish:"  # starts the names of fields for which E57 has none

_ALIASES = {
    "intensity": ("intensity", "scalarintensity", "reflectance"),
    "classification": ("classification", "scalarclassification", "lasclassification", "class"),
    "gps_time": ("gpstime", "scalargpstime"),
    "return_number": ("returnnumber",),
    "number_of_returns": ("numberofreturns",),
    "point_source_id": ("pointsourceid", "ptsrcid", "laspointsourceid"),
    "user_data": ("userdata",),
    **{name: (name, name[0], f"diffuse{name}", f"color{name}") for name in COLOURS},
    **{name: (name, f"normal{name[1]}", f"nornormal{name[1]}") for name in NORMALS},
}
_COMMON = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


def common_name(name: str) -> str:
    """The common name for a known alias, in any letter case. Other names stay."""
    name = name.removeprefix(EXTENSION)
    return _COMMON.get(re.sub(r"[ _:]", "", name.lower()), name)


def is_common(name: str) -> bool:
    return common_name(name) in _ALIASES


def find(names: Iterable[str], common: str) -> str | None:
    """The first of `names` that means `common`."""
    matches = [name for name in names if common_name(name) == common]
    return common if common in matches else next(iter(matches), None)


def unused(name: str, taken: Container[str]) -> str:
    """`name`, numbered if it is taken."""
    number, candidate = 1, name
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def check_width(columns: int) -> None:
    """Refuse a header that claims so many columns that it would exhaust memory."""
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and at most {MAX_COLUMNS:,} can be read")


def unique_names(names: Sequence[str]) -> list[str]:
    """The names of a table's columns, with one for each that has none, and no two alike."""
    check_width(len(names))
    result: dict[str, None] = {}
    for at, name in enumerate(names):
        result[unused(name or f"column{at + 1}", result)] = None
    return list(result)


def common_names(names: Iterable[str]) -> dict[str, str]:
    """The common name for each of `names`. Of several that mean the same, one takes it."""
    result = {name: name for name in names}
    taken = set(result)
    for name in result:
        if (common := common_name(name)) not in taken:
            result[name] = common
            taken.add(common)
    return result


def with_common_names(fields: dict[str, Array]) -> dict[str, Array]:
    """The fields as any format can take them. PCL's packed colour becomes three fields."""
    result: dict[str, Array] = {}
    common = common_names(fields)
    for name, values in fields.items():
        packed = name in ("rgb", "rgba") and values.ndim == 1 and values.itemsize == 4
        if packed and not any(find(fields, colour) for colour in COLOURS):
            bits = np.ascontiguousarray(values).view(np.uint32)
            # 0xAARRGGBB, whether the field's type is an integer or a float
            shifts = {"red": 16, "green": 8, "blue": 0} | ({"alpha": 24} if name == "rgba" else {})
            result |= {part: (bits >> shift).astype(np.uint8) for part, shift in shifts.items()}
        else:
            result[common[name]] = values
    return result


def axes(names: Iterable[str]) -> list[str]:
    """The names of x, y and z, in either letter case."""
    names = list(names)
    found = [next((n for n in (axis, axis.upper()) if n in names), None) for axis in "xyz"]
    if None in found:
        raise ValueError(f"it has no x, y and z among its fields ({', '.join(names)[:200]})")
    return [name for name in found if name]
