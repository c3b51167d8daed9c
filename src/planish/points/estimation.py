"""The method in outline: from a cloud and what is known of its capture to each point's estimate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from planish.core.arrays import Array
from planish.core.progress import Progress, no_progress
from planish.io.frame import Frame
from planish.points import outliers
from planish.points.capture.classes import GROUND, ByClass
from planish.points.capture.depth_camera import InDisparity
from planish.points.capture.identification import Capture
from planish.points.capture.noise import UNIFORM, bound_moves, scatter, sensor_noise
from planish.points.capture.range_image import flying_pixels, particles
from planish.points.denoiser import GraphModel
from planish.points.model.estimate import ESTIMATE, FEWEST, Adapter, Model
from planish.points.model.prior import PriorHistogram
from planish.points.model.sensors import Sensor
from planish.points.tiling.cloud import TiledCloud

_HEAVY = 0.35  # spacings of noise, below which a second network gains nothing and loses relief


class CapturedRows(NamedTuple):
    """The rows of a cloud that came from one file."""

    capture: Capture
    start: int
    stop: int


class Wanted(NamedTuple):
    """What is needed beside the moves. Each takes further work."""

    outliers: bool = False
    held_points: bool = False  # normals and noise of vegetation and of modelled meshes


class _Still(Adapter):
    """Finds no noise, without running its model."""

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        return np.zeros(len(points), ESTIMATE)


def estimate_cloud(
    cloud: TiledCloud,
    files: Sequence[CapturedRows],
    frame: Frame,
    model: Model,
    noise: float | None,
    wanted: Wanted,
    progress: Progress = no_progress,
) -> float | None:
    """Give every point its `ESTIMATE`, in the metric `frame`.

    `noise` is the sensor's standard deviation, if the user states it. Returns that, or the one
    that was measured, or None if the sensor's noise differs from place to place.
    """
    first, *others = (each.capture for each in files)
    sensor = first.sensor if all(c.sensor == first.sensor for c in others) else Sensor.UNKNOWN
    find_outliers = wanted.outliers and model.finds_outliers

    cloud.partition(model, frame.metric, progress)
    if cloud.has_enough:
        _run_passes(cloud, _adapted(model, cloud, [first, *others], wanted))
    cloud.restore_order()
    if not cloud.has_enough:
        return noise

    if model.moves_points:
        noise = _limit_moves(cloud, files, sensor, noise)
    if find_outliers and sensor not in (Sensor.SPINNING, Sensor.DEPTH_CAMERA):
        _score_by_density(cloud, frame, any_ground=not model.moves_points)
    for capture, start, stop in files:
        if find_outliers and capture.stations is not None:
            cloud.revise(partial(_score_by_rays, capture), start, stop)
    return noise


def _adapted(model: Model, cloud: TiledCloud, captures: list[Capture], wanted: Wanted) -> Model:
    """The model as it runs on each tile of this cloud."""
    if isinstance(model, GraphModel) and cloud.workers.scheduler is None:
        model = model.for_tiles()
    if not any(wanted) and all(each.mesh and each.mesh.is_modelled for each in captures):
        model = _Still(model)
    if model.moves_points and captures[0].camera:
        model = InDisparity(model, captures[0].camera)
    if model.moves_points and cloud.has_context:
        model = ByClass(model, wanted.outliers and model.finds_outliers, wanted.held_points)
    return model


def _limit_moves(
    cloud: TiledCloud, files: Sequence[CapturedRows], sensor: Sensor, noise: float | None
) -> float | None:
    """By the sensor's noise, which is returned, and by the faces of meshes."""
    if noise is None and sensor in UNIFORM:
        noise = sensor_noise(sensor, cloud.map(partial(scatter, sensor), 0, len(cloud)))
    if noise is not None:
        cloud.revise(partial(bound_moves, noise), 0, len(cloud))
    for capture, start, stop in files:
        if capture.mesh:
            cloud.revise(capture.mesh.revise, start, stop, size=stop - start)
    return noise


def _run_passes(cloud: TiledCloud, model: Model) -> None:
    """An informed network runs again, with the noise and spacing that its first pass shows."""
    if not (isinstance(model, GraphModel) and model.architecture.informed):
        cloud.run("denoising", model)
        return
    histogram = PriorHistogram()
    cloud.run("denoising", model, observer=histogram.add)
    prior = histogram.prior()
    slight = model.first_pass is not None and prior["noise"] < _HEAVY * prior["spacing"]
    if prior["trust"] and not slight:
        cloud.run("refining", replace(model, prior=prior))


def _seen(frame: Frame, points: Array, estimates: Array) -> tuple[Array, Array, Array]:
    """The rows that the model saw, their points in the metric frame, and their estimates."""
    rows = np.flatnonzero(~np.isnan(estimates["noise"]))
    if len(rows) == len(points):
        return rows, frame.metric(points), estimates
    return rows, frame.metric(points.take(rows, 0)), estimates.take(rows)


def _score_by_density(cloud: TiledCloud, frame: Frame, any_ground: bool) -> None:
    """Raise the outlier probability by what only the whole cloud shows.

    The ground of an airborne survey is no outlier, nor with `any_ground` is that of other clouds.
    """
    chunks = cloud.map(lambda xyz, _, found: _seen(frame, xyz, found)[1:], 0, len(cloud))
    score = outliers.density_scorer(chunks, cloud.pool)

    def revise(points: Array, context: Array, estimates: Array) -> None:
        rows, points, found = _seen(frame, points, estimates)
        estimates["stray"][rows] = score(points, found)
        trusted = any_ground | (context["sensor"] == Sensor.AIRBORNE)
        estimates["stray"][trusted & (context["group"] == GROUND)] = 0

    cloud.revise(revise, 0, len(cloud))


def _score_by_rays(capture: Capture, points: Array, context: Array, estimates: Array) -> None:
    """Set the outlier probability to 1 where a scan's adjacent rays show it."""
    assert capture.stations is not None
    rows, points, found = _seen(capture.frame, points, estimates)
    scans = np.where(context["sensor"][rows] > 0, context["scan"][rows], np.int32(-1))
    for scan in np.flatnonzero(np.bincount(scans + 1)[1:] >= FEWEST):
        own = scans == scan
        offsets = points[own] - capture.stations[scan]
        if capture.sensor == Sensor.SPINNING:
            marked = particles(offsets, found["spacing"][own])
        else:
            marked = flying_pixels(offsets, found["noise"][own])
        estimates["stray"][rows[own][marked]] = 1
