"""A frame in which all three axes have one unit, for coordinates that do not."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud, Origin
from planish.errors import InputError

_RADIUS, _SQUASH = 6378137.0, 0.00669437999014  # WGS 84: a, and the eccentricity squared
_UNITS = {1.0: "m", 0.01: "cm", 0.001: "mm", 0.3048: "ft"}
_TALL = 100  # times its width: a cloud in degrees looks so, and little else does


@dataclass(frozen=True)
class Frame:
    """Lengths in it are in the file's horizontal unit, or in metres if that is the degree."""

    up: float = 1.0  # the vertical unit
    degrees: bool = False
    swapped: bool = False  # x is the latitude
    unit: str = ""
    note: str | None = None

    def _angles(self, xyz: Array) -> tuple[Array, Array]:
        return np.radians(xyz[:, int(self.swapped)]), np.radians(xyz[:, 1 - self.swapped])

    def metric(self, xyz: Array) -> Array:
        if not self.degrees:
            return xyz if self.up == 1 else xyz * (1, 1, self.up)
        (longitude, latitude), height = self._angles(xyz), xyz[:, 2] * self.up
        radius = _RADIUS / np.sqrt(1 - _SQUASH * np.sin(latitude) ** 2)
        across, along = (radius + height) * np.cos(latitude), radius * (1 - _SQUASH) + height
        columns = [across * np.cos(longitude), across * np.sin(longitude), along * np.sin(latitude)]
        return np.column_stack(columns)

    def local(self, xyz: Array, vectors: Array) -> Array:
        """Vectors of the metric frame, along the file's own axes at `xyz`."""
        if not self.degrees:
            return vectors
        (longitude, latitude), (x, y, z) = (
            self._angles(np.nan_to_num(xyz, posinf=0, neginf=0)),
            vectors.T,
        )
        out = np.cos(longitude) * x + np.sin(longitude) * y
        east = np.cos(longitude) * y - np.sin(longitude) * x
        north = np.cos(latitude) * z - np.sin(latitude) * out
        up = np.cos(latitude) * out + np.sin(latitude) * z
        return np.column_stack([north, east, up] if self.swapped else [east, north, up])

    def flat(self, xyz: Array, centre: Array) -> Array:
        """Offsets from `centre` in the frame's unit, along the file's axes there."""
        return self.local(centre[None], self.metric(xyz) - self.metric(centre[None]))

    def lengths(self, xyz: Array) -> Array:
        """How long a unit of each axis is at `xyz`."""
        if not self.degrees:
            return np.array([[1, 1, self.up]])
        xyz = np.where(np.abs(xyz) < 1e7, xyz, 0)
        latitude, height = self._angles(xyz)[1], xyz[:, 2] * self.up
        shrink = 1 - _SQUASH * np.sin(latitude) ** 2
        east = np.radians(_RADIUS / shrink**0.5 + height) * np.maximum(np.cos(latitude), 1e-9)
        north = np.radians(_RADIUS * (1 - _SQUASH) / shrink**1.5 + height)
        return np.column_stack(
            [*([north, east] if self.swapped else [east, north]), 0 * east + self.up]
        )


@dataclass(frozen=True)
class System:
    name: str
    degrees: bool
    metres: tuple[float | None, float | None]


@cache
def system(crs: str) -> System | None:
    """What PROJ makes of a WKT text or a code."""
    import pyproj

    try:
        parsed = pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        return None
    across, _, up, *_ = [axis.unit_conversion_factor for axis in parsed.axis_info] + [None] * 3
    return System(parsed.name, parsed.is_geographic, (None if parsed.is_geographic else across, up))


def same_system(first: str | None, second: str | None) -> bool:
    """A file that names none is taken to share its neighbours'."""
    if first is None or second is None or first == second:
        return True
    import pyproj

    return bool(system(first) and system(second) and pyproj.CRS(first).equals(second, True))


def check_crs(crs: str | None) -> None:
    if crs is not None and system(crs) is None:
        raise InputError(f"{crs!r} is not a coordinate system that PROJ knows, such as EPSG:4326")


def frame_of(cloud: Cloud, sample: Array, crs: str | None = None) -> Frame:
    """From `crs` if given, or else from what the file says, or else from the look of `sample`."""
    stated = cloud.origin if cloud.origin and not crs else Origin()
    known = system(text) if (text := crs or cloud.crs) else None
    across, up = (
        a or b for a, b in zip(stated.metres, known.metres if known else (None, None), strict=True)
    )
    low, high = np.percentile(sample, [0.1, 99.9], axis=0) if len(sample) else np.zeros((2, 3))
    x, y, _ = np.maximum(-low, high)
    # A header may say degrees of coordinates that cannot be.
    possible = min(x, y) <= 90 and max(x, y) <= 360
    width, depth, height = high - low
    guessed = (
        not (known or across)
        and 0 < _TALL * max(width, depth) < height
        and min(x, y) > height / 1e4
    )
    guessed = guessed and min(x, y) > 20 * max(width, depth)
    if possible and (stated.degrees or (known and known.degrees)):
        return Frame(up or 1, True, bool(y > 90), "m")
    if possible and guessed:
        note = "x and y look like degrees, and are taken as such. If they are not, give --crs"
        return Frame(1, True, bool(y > 90), "m", note)
    unit = next(
        (name for size, name in _UNITS.items() if across and abs(across / size - 1) < 1e-5), ""
    )
    return Frame(up / across if up and across else 1, unit=unit)
