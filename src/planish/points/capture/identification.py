"""How a file was measured: what the user says, else what it states, else what its points show."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array, unit
from planish.core.errors import InputError
from planish.geometry.cloud import Cloud, Origin, triangles
from planish.io.frame import Frame
from planish.points.capture import classes, recognition
from planish.points.capture.depth_camera import Pinhole, find_pinhole
from planish.points.capture.meshes import Welded
from planish.points.model.estimate import FEWEST
from planish.points.model.sensors import CONTEXT, Sensor
from planish.points.tiling.cloud import measured, real_points

_SAMPLE = 30_000  # points that the tests of an airborne survey look at
_ORIGIN = np.zeros(3)


@dataclass(frozen=True)
class Capture:
    frame: Frame
    sensor: Sensor = Sensor.UNKNOWN
    evidence: str = "nothing in the file shows it"
    station: Array | None = None  # of the first scan, in the metric frame
    camera: Pinhole | None = None
    mesh: Welded | None = None

    def context(self, chunk: Cloud, chosen: Collection[int] | None = None) -> Array:
        """The chunk's `CONTEXT`. Only the `chosen` classes are to be denoised, if any are named."""
        context = np.zeros(len(chunk), CONTEXT)
        asprs = self.sensor == Sensor.AIRBORNE or (chunk.origin or Origin()).format == "LAS"
        classes.label(context, chunk.fields, chosen, asprs)
        if self.sensor != Sensor.UNKNOWN:
            context["direction"] = directions = np.nan_to_num(self._directions(chunk))
            context["sensor"] = self.sensor * directions.any(1)
        return context

    def _directions(self, chunk: Cloud) -> Array:
        if self.mesh:
            return self.mesh.normals
        if self.sensor == Sensor.AIRBORNE and not self.frame.degrees:
            return np.broadcast_to([0.0, 0.0, 1.0], chunk.xyz.shape)
        xyz, stated = np.where(measured(chunk.xyz)[0][:, None], chunk.xyz, 0), _viewpoints(chunk)
        if self.sensor == Sensor.AIRBORNE:
            stations = self.frame.metric(xyz + np.array([0, 0, 1]))
        elif stated is not None and "scan" in chunk.raw and not np.isnan(stated).all():
            stations = self.frame.metric(stated)[chunk.raw["scan"]]
        else:
            assert self.station is not None
            stations = self.station
        return unit(stations - self.frame.metric(xyz))


def _viewpoints(chunk: Cloud) -> Array | None:
    return chunk.origin.viewpoints if chunk.origin else None


def capture_of(chunk: Cloud, frame: Frame, stated: Sensor | None = None) -> Capture:
    """From a file's first chunk, or from the whole of a mesh."""
    points = frame.metric(real_points(chunk.xyz))
    if stated != Sensor.UNKNOWN and len(points) >= FEWEST:
        for test in (_depth_camera, _mesh, _airborne, _scanner):
            if capture := test(chunk, points, frame, stated):
                return replace(capture, evidence="as given") if stated else capture
        if stated == Sensor.DEPTH_CAMERA:
            raise InputError("its points are no frame of a camera that looks along an axis")
        if stated == Sensor.MESH:
            raise InputError("it is no mesh: most of its points belong to no face")
    return Capture(frame) if stated is None else Capture(frame, evidence="as given")


def _station(chunk: Cloud, frame: Frame) -> Array:
    """Where the first scan was taken, or else the origin."""
    stated = _viewpoints(chunk)
    if stated is None or not len(stated) or np.isnan(stated[0]).any():
        return _ORIGIN
    return frame.metric(stated[:1])[0]


def _depth_camera(
    chunk: Cloud, points: Array, frame: Frame, stated: Sensor | None
) -> Capture | None:
    origin, station = chunk.origin or Origin(), _station(chunk, frame)
    if stated not in (None, Sensor.DEPTH_CAMERA) or frame.degrees:
        return None
    is_frame = stated is not None or (origin.gridded and origin.format == "PCD")
    if camera := find_pinhole(points, station, is_frame):
        evidence = "the points lie on the rays of a pinhole camera"
        return Capture(frame, Sensor.DEPTH_CAMERA, evidence, station, camera)
    return None


def _mesh(chunk: Cloud, points: Array, frame: Frame, stated: Sensor | None) -> Capture | None:
    if stated not in (None, Sensor.MESH) or chunk.faces is None:
        return None
    mesh = Welded(frame.metric(chunk.xyz), triangles(chunk.faces))
    if mesh.normals.any(1).mean() < 0.5:
        return None
    return Capture(frame, Sensor.MESH, "the file has faces", mesh=mesh)


def _airborne(chunk: Cloud, points: Array, frame: Frame, stated: Sensor | None) -> Capture | None:
    if stated is not None:
        return Capture(frame, stated) if stated == Sensor.AIRBORNE else None
    sample = real_points(chunk.xyz[:: 1 + len(chunk) // _SAMPLE])
    if len(sample) < FEWEST:
        return None
    sample = frame.flat(sample, np.median(sample, axis=0))
    if not recognition.covers_terrain(sample):
        return None
    if np.any(classes.column(chunk.fields, "classification") == classes.GROUND):
        sign = "classified ground"
    elif np.any(classes.early_returns(chunk.fields)):
        sign = "several returns to a pulse"
    elif recognition.has_canopy(sample):
        sign = "a canopy"
    else:
        return None
    return Capture(frame, Sensor.AIRBORNE, f"an even density in plan, and {sign}")


def _scanner(chunk: Cloud, points: Array, frame: Frame, stated: Sensor | None) -> Capture | None:
    """A pose is checked too, since many files use it as a mere offset."""
    station = _station(chunk, frame)
    if stated is not None:
        scans = stated in (Sensor.SCANNER, Sensor.SPINNING)
        return Capture(frame, stated, station=station) if scans else None
    if "scan" in chunk.raw:
        points = frame.metric(real_points(chunk.xyz[chunk.raw["scan"] == 0]))
    place = "the file's viewpoint" if station.any() else "the origin"
    alone = (stations := _viewpoints(chunk)) is None or len(stations) == 1
    if alone and not frame.degrees and recognition.is_sweep(points, station):
        return Capture(frame, Sensor.SPINNING, f"a few scan lines circle {place}", station)
    if not frame.degrees and recognition.is_scan(points, station):
        return Capture(frame, Sensor.SCANNER, f"the rays from {place} are evenly spaced", station)
    return None
