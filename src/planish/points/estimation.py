"""From a cloud and what is known of its capture to the final estimate of each point."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.core.progress import Progress, no_progress
from planish.io.frame import Frame
from planish.points.capture.classes import GROUND, ByClass
from planish.points.capture.depth_camera import InDisparity
from planish.points.capture.identification import Capture
from planish.points.capture.noise import UNIFORM, bound_moves, sensor_noise
from planish.points.capture.range_image import flying_pixels, particles
from planish.points.model.estimate import FEWEST, Model
from planish.points.model.sensors import Sensor
from planish.points.outliers import stray_finder
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers


class Part(NamedTuple):
    """The rows of a cloud that came from one file."""

    capture: Capture
    start: int
    stop: int


def estimate_cloud(
    cloud: TiledCloud,
    parts: Sequence[Part],
    frame: Frame,
    model: Model,
    workers: Workers,
    noise: float | None,
    strays: bool,
    progress: Progress = no_progress,
) -> float | None:
    """Estimate every point. Returns the sensor's noise, if it is stated or can be measured."""
    first, everything = parts[0].capture, (0, len(cloud))
    strays = strays and model.finds_strays
    if first.camera:
        model = InDisparity(model, first.camera)
    if cloud.has_context:
        model = ByClass(model, strays)
    cloud.estimate(model, workers, frame.metric, progress)
    if np.isnan(cloud.spacing):
        return noise
    if noise is None and first.sensor in UNIFORM:
        noise = sensor_noise(first.sensor, cloud.chunks(*everything))
    if noise is not None:
        cloud.revise(partial(bound_moves, noise), *everything)
    for capture, start, stop in parts:
        if capture.mesh:
            cloud.revise(capture.mesh.revise, start, stop, stop - start)
    if strays and first.sensor not in (Sensor.SPINNING, Sensor.DEPTH_CAMERA):
        _mark_scattered(cloud, frame)
    for capture, start, stop in parts:
        if strays and capture.station is not None:
            cloud.revise(partial(_mark_by_rays, capture), start, stop)
    return noise


def _seen(frame: Frame, points: Array, estimates: Array) -> tuple[Array, Array, Array]:
    """The rows that the model saw, their points in the metric frame, and their estimates."""
    rows = np.flatnonzero(~np.isnan(estimates["noise"]))
    return rows, frame.metric(points[rows]), estimates[rows]


def _mark_by_rays(capture: Capture, points: Array, context: Array, estimates: Array) -> None:
    """Add to `stray` what adjacent rays show. Only the first scan's station is sure to be known."""
    rows, points, found = _seen(capture.frame, points, estimates)
    offsets = points - capture.station
    own = lengths(unit(offsets) + context["direction"][rows]) < 1e-5
    if own.sum() < FEWEST:
        return
    if capture.sensor == Sensor.SPINNING:
        marked = particles(offsets[own], found["spacing"][own])
    else:
        marked = flying_pixels(offsets[own], found["noise"][own])
    estimates["stray"][rows[own][marked]] = 1


def _mark_scattered(cloud: TiledCloud, frame: Frame) -> None:
    """Add to `stray` what only the whole cloud shows."""
    chunks = cloud.chunks(0, len(cloud))
    stray = stray_finder(_seen(frame, points, found)[1:] for points, _, found in chunks)

    def revise(points: Array, context: Array, estimates: Array) -> None:
        rows, points, found = _seen(frame, points, estimates)
        estimates["stray"][rows] = stray(points, found)
        ground = (context["sensor"] == Sensor.AIRBORNE) & (context["group"] == GROUND)
        estimates["stray"][ground] = 0

    cloud.revise(revise, 0, len(cloud))
