"""A frame in which all three axes have one unit, for coordinates that do not."""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.geometry.cloud import Cloud
from planish.io.crs import LOCAL, parsed, system, units_of
from planish.io.degrees import are_degrees, in_question, in_range

_RADIUS, _SQUASH = 6378137.0, 0.00669437999014  # WGS 84: a, and the eccentricity squared
_UNITS = {1.0: "m", 0.01: "cm", 0.001: "mm", 0.3048: "ft"}
_TRUE_SCALE = 0.02  # the distortion that is ignored: UTM's and national grids' stay below it


@dataclass(frozen=True)
class Frame:
    """Lengths in it are in the file's horizontal unit, or in metres if that is the degree."""

    up: float = 1.0  # the vertical unit
    degrees: bool = False
    swapped: bool = False  # x is the latitude
    unit: str = ""
    note: str | None = None
    ground: tuple[float, float] = (1, 1)  # the true length of a map's unit along x and along y

    def _angles(self, xyz: Array) -> tuple[Array, Array]:
        return np.radians(xyz[:, int(self.swapped)]), np.radians(xyz[:, 1 - self.swapped])

    def metric(self, xyz: Array) -> Array:
        if not self.degrees:
            scales = (*self.ground, self.up)
            return xyz if scales == (1, 1, 1) else xyz * scales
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
            return np.array([[*self.ground, self.up]])
        xyz = np.where(np.abs(xyz) < 1e7, xyz, 0)
        latitude, height = self._angles(xyz)[1], xyz[:, 2] * self.up
        shrink = 1 - _SQUASH * np.sin(latitude) ** 2
        east = np.radians(_RADIUS / shrink**0.5 + height) * np.maximum(np.cos(latitude), 1e-9)
        north = np.radians(_RADIUS * (1 - _SQUASH) / shrink**1.5 + height)
        return np.column_stack(
            [*([north, east] if self.swapped else [east, north]), 0 * east + self.up]
        )


def same_system(first: str | None, second: str | None) -> bool:
    """A file that names none is taken to share its neighbours'."""
    if first is None or second is None or first == second:
        return True
    return bool(parsed(first) and parsed(second) and parsed(first).equals(parsed(second), True))


def check_crs(crs: str | None) -> None:
    if crs is not None and (not isinstance(crs, str) or system(crs) is None):
        raise InputError(
            f"{crs!r} is neither {LOCAL!r} nor a system that PROJ knows, such as EPSG:4326"
        )


def frame_of(cloud: Cloud, sample: Array, crs: str | None = None) -> Frame:
    """From `crs` if given, or else from what the file says, or else from the look of `sample`."""
    known, (across, up) = system(crs or cloud.crs), units_of(cloud, crs)
    stated = (cloud.origin and cloud.origin.degrees and not crs) or (known and known.degrees)
    (possible, swapped), note = in_range(sample), None
    if stated and possible:
        return Frame(up or 1, True, swapped, "m")
    if stated:
        note = "x and y are out of range for degrees, and are taken as lengths"
    elif not (known or across) and in_question(sample):
        if are_degrees(sample):
            angles = "latitude and longitude" if swapped else "longitude and latitude"
            note = f"x and y look like {angles}, and are taken as such. If they are not, give --crs"
            return Frame(up or 1, True, swapped, "m", note)
        note = "x and y are taken as lengths. If they are degrees, give --crs EPSG:4326"
    unit = next(
        (name for size, name in _UNITS.items() if across and abs(across / size - 1) < 1e-5), ""
    )
    ground = _ground_lengths(crs or cloud.crs, sample) if known and not known.degrees else (1, 1)
    if ground != (1, 1):
        note = f"lengths are true to the ground, where the map's unit measures {ground[0]:.3g}"
    return Frame(up / across if up and across else 1, unit=unit, note=note, ground=ground)


def _ground_lengths(crs: str | None, sample: Array) -> tuple[float, float]:
    """Of a unit step along x and along y at the cloud's centre, if a projection distorts them."""
    import pyproj

    projected = parsed(crs)
    if projected is None or not projected.is_projected or not len(sample):
        return 1, 1
    x, y = (np.median(sample[:, :2], axis=0) + np.array([[0, 0], [1, 0], [0, 1]])).T
    try:
        longitude, latitude = pyproj.Proj(projected)(x, y, inverse=True)
    except pyproj.exceptions.ProjError:  # PROJ cannot invert every projection
        return 1, 1
    steps = projected.get_geod().inv(
        longitude[[0, 0]], latitude[[0, 0]], longitude[1:], latitude[1:]
    )
    ground = steps[2] / projected.axis_info[0].unit_conversion_factor
    usable = np.isfinite(ground).all() and ground.min() > 0
    return tuple(ground.tolist()) if usable and np.abs(ground - 1).max() > _TRUE_SCALE else (1, 1)
