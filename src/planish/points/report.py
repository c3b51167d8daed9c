"""What the report shows of a denoised cloud, gathered as its chunks pass."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.geometry import neighbours
from planish.geometry.cloud import Cloud
from planish.geometry.sampling import LocalPatches, StreamSample
from planish.io.names import COLOURS, with_common_names
from planish.report.page import packed, write_page

_OVERVIEW = 60_000  # points, and up to twice that
_PLACES, _AROUND = 6, 6000
_LIGHT = np.array([0.5, 0.62, 0.6])

# The columns of a row.
_XYZ, _MOVE, _NOISE, _COLOUR = slice(0, 3), slice(3, 6), 6, slice(7, 10)


class CloudReport:
    """A thinned overview, and a few places at full density, since thinning hides noise."""

    def __init__(self, sample: Array, flat: Callable[[Array, Array], Array]) -> None:
        """`flat` gives points as offsets from a centre, in one unit and with z up."""
        self._centre = np.median(sample, axis=0) if len(sample) else np.zeros(3)
        self._flat, self._overview = flat, StreamSample(_OVERVIEW)
        count = min(_PLACES, 1 + len(sample) // _AROUND)
        self._around = LocalPatches(_spread(flat(sample, self._centre), count), _AROUND)

    def add(self, chunk: Cloud, moves: Array, noise: Array) -> None:
        fields, none = with_common_names(chunk.fields), np.zeros(len(chunk))
        numeric = all(
            n in fields and fields[n].ndim == 1 and fields[n].dtype.kind in "fiu" for n in COLOURS
        )
        colours = [fields[name] if numeric else none for name in COLOURS]
        rows = np.column_stack([chunk.xyz, moves, noise, *colours])[~np.isnan(noise)]
        rows[:, _XYZ] = self._flat(rows[:, _XYZ], self._centre)
        self._overview.add(rows)
        self._around.add(rows)

    def write(self, path: Path, name: str, entries: Sequence[tuple[str, str]], unit: str) -> None:
        rows, around = self._overview.rows, self._around
        brightest = np.nan_to_num(rows[:, _COLOUR]).max(initial=0)
        full = next(full for full in (1, 255, 65535, brightest) if brightest <= full)
        places = [around.rows[around.place == place] for place in np.unique(around.place)]
        places.sort(key=lambda place: np.ptp(place[:, _XYZ], axis=0).max())  # the densest first
        data = {
            "unit": unit,
            "coloured": bool(brightest),
            "share": self._overview.share,
            "views": [_view(each, full) for each in [rows, *places] if len(each)],
        }
        write_page(path, "clouds", name, entries, data)


def _spread(points: Array, count: int) -> Array:
    """Typical places, well apart: the points nearest the centres of a few clusters."""
    if not len(points):
        return np.zeros((1, 3))
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    for _ in range(5):
        member = neighbours.closest(centres, points)
        centres = np.array([np.median(points[member == at], axis=0) for at in np.unique(member)])
    return points[neighbours.closest(points, centres)]


def _view(rows: Array, full: float) -> dict[str, Any]:
    """Coordinates are offsets from the view's own middle, which float32 holds without jitter."""
    before = rows[:, _XYZ] - np.median(rows[:, _XYZ], axis=0)
    shades = [np.abs(neighbours.normals(p) @ _LIGHT) for p in (before, before + rows[:, _MOVE])]
    return {
        "xyz": packed(before, "<f4"),
        "move": packed(rows[:, _MOVE], "<f4"),
        "noise": packed(rows[:, _NOISE], "<f4"),
        "colour": packed(np.nan_to_num(rows[:, _COLOUR] / full).clip(0, 1) * 255, "u1"),
        "shade": [packed(255 * shade.clip(0, 1), "u1") for shade in shades],
    }
