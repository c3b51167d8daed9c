"""A scan's cartesianBounds, sphericalBounds and indexBounds, recomputed from its points."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.io.e57.scan import CARTESIAN, SPHERICAL
from planish.io.e57.tree import FieldArrays, Float, Integer, integer
from planish.io.output import ValueRange


def _ends(stem: str) -> tuple[str, str]:
    return f"{stem}Minimum", f"{stem}Maximum"


# For each structure, the two entries that bound each column.
BOUNDS = {
    "cartesianBounds": dict(zip(CARTESIAN, map(_ends, "xyz"), strict=True)),
    "sphericalBounds": dict(
        zip(
            SPHERICAL,
            [_ends("range"), ("azimuthStart", "azimuthEnd"), _ends("elevation")],
            strict=True,
        )
    ),
    "indexBounds": {f"{stem}Index": _ends(stem) for stem in ("row", "column", "return")},
}


@dataclass
class ScanBounds:
    """Gathers the `structures` of a scan anew from the rows that are written."""

    structures: dict[str, dict[str, Any]]
    prototype: dict[str, Any]
    _ranges: dict[str, ValueRange] = field(default_factory=dict)

    def add(self, columns: FieldArrays, present: Array) -> None:
        """A row without a point still has its place in the grid."""
        for structure in self.structures:
            for name in BOUNDS[structure].keys() & columns.keys():
                values = columns[name] if structure == "indexBounds" else columns[name][present]
                stored = _as_stored(values, self.prototype.get(name))
                self._ranges[name] = self._ranges.get(name, ValueRange(whole=False)).including(
                    stored
                )

    def updated(self) -> dict[str, dict[str, Any]]:
        """The structures with their new minima and maxima."""
        result = {structure: dict(entries) for structure, entries in self.structures.items()}
        for structure, entries in result.items():
            for name, ends in BOUNDS[structure].items():
                found = self._ranges.get(name, ValueRange())
                pairs = zip(ends, (found.low, found.high), strict=True)
                for end, value in pairs if found.low <= found.high else ():
                    entries[end] = integer(int(value)) if "Index" in name else Float(value)
        return result


def _as_stored(values: Array, node: Any) -> Array:
    """`values` after the rounding of their prototype's `node`."""
    if isinstance(node, Float) and node.single:
        return values.astype(np.float32)
    if isinstance(node, Integer) and node.scale:
        return np.floor((values - node.offset) / node.scale + 0.5) * node.scale + node.offset
    return values
