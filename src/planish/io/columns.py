"""Finding a table's x, y and z columns, and their units, from the names in its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from planish.core.errors import InputError
from planish.io.names import is_common, unique_names
from planish.io.units import METRES_IN, US_SURVEY_FOOT, Units

ColumnNames = Sequence[str] | None  # the user's name for each column; "" leaves one as it is

ADVICE = "Name the columns in their order, as in --columns id,x,y,z"

# In order of preference. x and y must come from one pair.
_HORIZONTAL_NAMES = (
    (("x",), ("y",)),
    (
        ("easting", "east", "rechtswert", "ost", "este"),
        ("northing", "north", "hochwert", "nord", "norte"),
    ),
    (("longitude", "long", "lon", "lng"), ("latitude", "lat")),
    (("e",), ("n",)),
)
_VERTICAL_NAMES = (
    *("z", "elevation", "elev", "ele", "height", "hgt", "altitude", "alt", "h"),
    *("höhe", "hoehe", "cota", "rl", "level", "up", "depth"),
)
# Words that an axis's name may have beside the axis.
_QUALIFIERS = {
    *("point", "points", "pt", "pos", "position", "coord", "coords", "coordinate", "coordinates"),
    *("cartesian", "world", "global", "local", "utm", "map", "grid", "wgs", "gps", "field"),
    *("deg", "degrees", "decimal", "dd", "value", "ortho", "orthometric", "ellipsoid"),
    *("ellipsoidal", "msl", *METRES_IN),
}
# Words that say that a column is something else.
_ATTRIBUTES = {
    *("id", "fid", "oid", "objectid", "index", "idx", "no", "nr", "num", "number", "name", "point"),
    *("pt", "code", "label", "class", "desc", "description", "unnamed", "station", "scan", "frame"),
    *("t", "time", "timestamp", "stamp", "date", "row", "ring", "channel", "laser", "ping", "beam"),
    *("range", "distance", "azimuth", "angle", "theta", "phi", "roll", "pitch", "yaw", "heading"),
    *("intensity", "signal", "reflectivity", "reflectance", "amplitude", "rgb", "alpha", "return"),
    *("normal", "curvature", "error", "err", "sigma", "std", "sd", "accuracy", "quality"),
    *("confidence", "velocity", "speed", "vx", "vy", "vz", "temperature", "temp", "weight"),
}
_PARAVIEW = re.compile(r"Points[:_]([012])").fullmatch  # its names for x, y and z
_BRACKETS = re.compile(r"[(\[].*")


def stated_columns(columns: str | Sequence[str] | None) -> ColumnNames:
    """The value of `--columns` as a list, in which "_" becomes ""."""
    if columns is None:
        return None
    names = columns.split(",") if isinstance(columns, str) else columns
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise InputError(f"columns must be names, such as 'id,x,y,z', not {columns!r}")
    names = ["" if name.strip() == "_" else name.strip() for name in names]
    if None in named_axes(names) or ambiguous_axes(names):
        raise InputError("columns must name x, y and z once each, as in 'id,x,y,z'")
    return names


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns, and which of them are the coordinates."""

    names: list[str]
    axes: list[int]  # the columns of x, y and z
    notes: tuple[str, ...] = ()  # on what was inferred

    @classmethod
    def stated(cls, stated: Sequence[str], width: int, header: Sequence[str] = ()) -> Columns:
        """Columns that the user leaves unnamed keep the name that they have in the `header`."""
        if len(stated) > width:
            raise ValueError(f"--columns names {len(stated)} columns, and it has {width}")
        names = [*header] or [""] * width
        for at, name in enumerate(stated):
            names[at] = name or names[at]
        return cls(unique_names(names), [at for at in named_axes(stated) if at is not None])

    @property
    def degrees(self) -> bool:
        """Whether y is named as a latitude."""
        return _stem(self.names[self.axes[1]]).startswith("lat")

    @property
    def metres(self) -> Units:
        """The units, from such names as "Easting (m)" or "Z[ft]"."""
        return _unit(self.names[self.axes[0]]), _unit(self.names[self.axes[2]])


def _words(name: str) -> list[str]:
    """The words of a name in lower case, without digits. "posX" is "pos" and "x"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _unit(name: str) -> float | None:
    """Metres per unit, if the name ends in a unit."""
    words = _words(name)
    if "us" in words and {"ft", "feet", "foot"} & set(words):
        return US_SURVEY_FOOT
    return METRES_IN.get(words[-1]) if words[1:] else None


def _stem(name: str) -> str:
    """What is left of a name without its unit and qualifiers."""
    if component := _PARAVIEW(name):
        return "xyz"[int(component[1])]
    words = [word for word in _words(_BRACKETS.sub("", name)) if word not in _QUALIFIERS]
    return re.sub(r"^(?:point|pos|coord)(?=[xyz]$)|(?<=^[xyz])(?:pos|coord)$", "", " ".join(words))


def _best_matches(names: Sequence[str], aliases: Sequence[str]) -> list[int]:
    """The columns that match best. A bare "x" comes before "local_x", and "X1" before "X2"."""
    ranks = {}
    for at, name in enumerate(names):
        if (stem := _stem(name)) in aliases:
            bare = _BRACKETS.sub("", name)
            qualified = bool(set(_words(bare)) - {stem, *METRES_IN})
            ranks[at] = (aliases.index(stem), qualified, re.findall(r"\d+", bare))
    best = min(ranks.values(), default=None)
    return [at for at, rank in ranks.items() if rank == best]


def _candidates(names: Sequence[str]) -> list[list[int]]:
    """The best matching columns for x, for y and for z."""
    pairs = [[_best_matches(names, aliases) for aliases in pair] for pair in _HORIZONTAL_NAMES]
    most_complete = max(pairs, key=lambda pair: sum(map(bool, pair)))
    return [*most_complete, _best_matches(names, _VERTICAL_NAMES)]


def named_axes(names: Sequence[str]) -> list[int | None]:
    """The columns of x, y and z, as far as the names tell."""
    return [matches[0] if matches else None for matches in _candidates(names)]


def ambiguous_axes(names: Sequence[str]) -> list[str]:
    """The names that match one axis equally well, or none."""
    return next(([names[at] for at in found] for found in _candidates(names) if found[1:]), [])


def names_attribute(name: str) -> bool:
    """Whether the name says that its column is no coordinate."""
    # A lone letter such as "b" or "g" may just as well count the columns.
    return (is_common(name) and len(name) > 1) or bool(_ATTRIBUTES & set(_words(name)))


def is_known(name: str) -> bool:
    """Whether the name is that of an axis or of a usual attribute."""
    return names_attribute(name) or is_common(name) or named_axes([name]) != [None] * 3
