"""The world's frame and scale: from GPS, from a known distance, or from how cameras are held.

Whatever sets it, y points down.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.errors import InputError
from planish.photos.camera import Camera, kabsch, rigid
from planish.photos.input.gps import Position
from planish.photos.similarity import Similarity

_DOWN = np.array([0.0, 1, 0])
_TO_MAP = np.array(
    [[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]
)  # from east, down, north to east, north, up
_PITCH_WEIGHT = 0.02  # of the mean y axis pointing down, beside each x axis lying level
_MIN_POSITIONS = 4
_MIN_SPREAD = 8  # the positions' RMS distance from their mean, over their error
_LEAST_ERROR = 1.0  # metres. A receiver's errors drift slowly, and so hide in the fit
_OUTLIER = 4  # times the median residual
_HELD_TILT = np.radians(5)  # the error of the direction of gravity, as the cameras show it
_SAMPLES, _REFITS = 40, 2


class Georeference(NamedTuple):
    crs: str  # a projected system, as an EPSG code
    world_to_crs: Array  # [4, 4] to its easting and northing, and the EXIF's altitude


@dataclass(frozen=True)
class World:
    description: str = "arbitrary: the median depth is 1"  # names no place
    metric: bool = False
    georeference: Georeference | None = field(default=None, repr=False)


class Distance(NamedTuple):
    """Between the cameras of two photos."""

    first: str
    second: str
    metres: float

    @classmethod
    def checked(cls, given: Any) -> Distance | None:
        if given is None:
            return None
        try:
            first, second, metres = given
            if first != second and 0 < float(metres) < np.inf:
                return cls(first, second, float(metres))
        except TypeError, ValueError:
            pass
        raise InputError(
            f"a distance is two photos' names and the metres between, not {given!r:.80}"
        )


def gravity(cameras: Sequence[Camera]) -> Array:
    """[3] down. People hold a camera's x axis level, so it is most nearly normal to those."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(1, 0, 2)
    mean_down = (down + 1e-3 * forward).mean(0)  # a drone's y axes may cancel
    mean_down /= np.linalg.norm(mean_down)
    tilt = np.eye(3) - np.outer(mean_down, mean_down)
    normal = np.linalg.eigh(right.T @ right + _PITCH_WEIGHT * tilt)[1][:, 0]
    return normal if normal @ mean_down > 0 else -normal


def levelling(cameras: Sequence[Camera], scale: float = 1) -> Similarity:
    """To a frame at the first camera, with y down and x level to that camera's right."""
    down = gravity(cameras)
    forward = np.cross(cameras[0].rotation[0], down)
    forward /= np.linalg.norm(forward)
    rotation = np.array([np.cross(down, forward), down, forward])
    return Similarity.about(cameras[0].centre, scale, rotation)


def from_gps(
    cameras: Mapping[int, Camera], positions: Mapping[int, Position]
) -> tuple[Similarity, World] | str:
    """To metres east, down and north of the cameras' middle, or the reason why not."""
    views = [view for view in cameras if view in positions]
    if len(views) < _MIN_POSITIONS:
        return f"fewer than {_MIN_POSITIONS} posed photos have a position"
    crs, mapped = _projected([positions[view] for view in views])
    level = levelling(list(cameras.values()))
    centres = level.points(np.array([cameras[view].centre for view in views]))
    has_heights = bool(np.isfinite(mapped).all() and np.ptp(mapped[:, 2]))
    targets = np.nan_to_num(mapped) @ _TO_MAP
    axes = [0, 1, 2] if has_heights else [0, 2]

    def residuals(fit: Similarity) -> Array:
        return lengths((fit.points(centres) - targets)[:, axes])

    # Least median of squares finds a start that stray positions do not bend.
    rng, error = np.random.default_rng(0), _LEAST_ERROR
    samples = (rng.permutation(len(views))[:_MIN_POSITIONS] for _ in range(_SAMPLES))
    starts = (_fit(centres[rows], targets[rows], axes, error) for rows in samples)
    fit = min(starts, key=lambda start: float(np.median(residuals(start))))
    for _ in range(_REFITS):
        inliers = residuals(fit) <= _OUTLIER * max(np.median(residuals(fit)), _LEAST_ERROR)
        fit = _fit(centres[inliers], targets[inliers], axes, error)
        residual = float(np.sqrt(np.mean(residuals(fit)[inliers] ** 2)))
        error = max(residual, _LEAST_ERROR)
    spread = np.sqrt(targets[inliers][:, axes].var(0).sum())
    if spread < _MIN_SPREAD * error:
        return f"they spread over {spread:.1f} m, which is too little beside their error"

    origin = fit.points(centres).mean(0)
    rotation = fit.rotation @ level.rotation
    middle = np.mean([cameras[view].centre for view in views], 0)
    description = (
        f"metres, by the GPS of {inliers.sum()} photos, with a residual of {residual:.2f} m (RMS)"
    )
    world = World(description, True, Georeference(crs, rigid(_TO_MAP, _TO_MAP @ origin)))
    return Similarity.about(middle, fit.scale, rotation), world


def _fit(centres: Array, targets: Array, axes: list[int], error: float) -> Similarity:
    """The least-squares similarity between [n, 3] levelled centres and positions, on those axes.

    Where the positions leave the tilt open, as along a straight path, the centres stay level.
    """
    on_axes = np.isin(np.arange(3), axes)
    a, b = ((own - own.mean(0)) * on_axes for own in (centres, targets))
    scale = np.sqrt((b**2).sum() / ((a**2).sum() + 1e-30))
    tilt_error = error / (scale * np.linalg.svd(a, compute_uv=False)[1] + 1e-30)
    # The direction of gravity counts as one more point, as far out as its weight demands.
    if not on_axes.all():
        prior = _DOWN * np.linalg.norm(b)
    else:
        prior = _DOWN * (error / _HELD_TILT if tilt_error > _HELD_TILT / 2 else 0)
    rotation = kabsch(np.vstack([scale * a, prior]), np.vstack([b, prior]))
    scale = float((a @ rotation.T * b).sum() / ((a**2).sum() + 1e-30))
    return Similarity(scale, rotation, targets.mean(0) - scale * rotation @ centres.mean(0))


def _projected(positions: Sequence[Position]) -> tuple[str, Array]:
    """The UTM zone, or near a pole UPS, of the middle position, and [n, 3] coordinates in it."""
    import pyproj

    longitudes, latitudes, altitudes = np.array(positions).T
    longitude, latitude, _ = sorted(positions)[len(positions) // 2]
    zone = int((longitude + 180) // 6) % 60 + 1 if -80 <= latitude <= 84 else 61
    crs = f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}"
    to_crs = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    planar = np.nan_to_num(to_crs.transform(longitudes, latitudes), posinf=0, neginf=0)
    return crs, np.c_[planar.T, altitudes]
