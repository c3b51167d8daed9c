"""Denoising files. Each is read twice: once for its coordinates, once to be written again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError, PlanishError
from planish.core.files import as_path, check_output, writing
from planish.core.progress import Progress, check_progress, no_progress
from planish.core.threads import thread_count
from planish.geometry.cloud import Cloud
from planish.io.frame import frame_of, same_system
from planish.io.reading import chunks
from planish.io.writing import Export
from planish.points.capture.identification import Capture, capture_of
from planish.points.estimation import CapturedRows, Wanted, estimate_cloud
from planish.points.files.edit import Editor
from planish.points.files.review import Review
from planish.points.files.rewrite import Source, rewrite
from planish.points.files.summary import Summary
from planish.points.loading import ModelLike, load_model
from planish.points.model.estimate import Model
from planish.points.model.placeholders import sample_of
from planish.points.model.sensors import Sensor
from planish.points.options import Options
from planish.points.provenance import provenance
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    finished: bool = False  # the input only gives its neighbours their context


def denoise_file(
    input: str | os.PathLike[str],  # noqa: A002
    output: str | os.PathLike[str],
    model: ModelLike = None,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Summary:
    """Denoise a file of any size. `options` are those of `planish denoise`: see `Options`."""
    job = Job(as_path(input, "the input"), as_path(output, "the output"))
    workers = Workers(thread_count(threads), scheduler)
    check_progress(progress)
    check_output(job.output)
    loaded, asked = load_model(model), Options.of(options)
    review = Review(asked)
    ((_, result),) = denoise_together([job], loaded, asked, workers, review, progress)
    if isinstance(result, PlanishError):
        raise result
    result.accuracy = review.finish({job.input: result})
    return result


def denoise_together(
    jobs: Sequence[Job],
    model: Model,
    options: Options,
    workers: Workers,
    review: Review,
    progress: Progress,
) -> Iterator[tuple[Job, Summary | PlanishError]]:
    """Treat the files as one cloud. One that fails is left out, and the others go on."""
    if options.outliers != "keep" and not model.finds_outliers:
        raise InputError("this model does not find outliers. The default one does")
    with writing(jobs[0].output), TiledCloud(jobs[0].output.resolve().parent, workers) as cloud:
        sources: dict[Job, Source] = {}
        for job in jobs:
            first = next(iter(sources.values()), None)
            try:
                with cloud.all_or_nothing():
                    sources[job] = _add(cloud, job, options, first, len(jobs) == 1, progress)
            except PlanishError as error:
                yield job, error
        if not sources:
            return
        sample, template = cloud.sample, next(iter(sources.values())).template
        run = provenance(model, options, len(sources))
        try:
            frame = frame_of(template, sample, options.crs)
            options = options.in_unit_of(frame)
            review.admit(template, frame, sample)
        except InputError as error:
            yield from (
                (job, InputError(f"cannot denoise {job.input}: {error}")) for job in sources
            )
            return
        parts = [CapturedRows(each.capture, each.start, each.stop) for each in sources.values()]
        described = options.report is not None or not {"normals", "noise"}.isdisjoint(options.add)
        wanted = Wanted(outliers=options.outliers != "keep", held_points=described)
        noise = estimate_cloud(cloud, parts, frame, model, options.sigma, wanted, progress)
        for job, source in sources.items():
            try:
                if not job.finished:
                    editor = Editor(options, frame, source.export, source.template, sample)
                    yield job, rewrite(cloud, source, editor, noise, run, review, progress)
            except PlanishError as error:
                yield job, error


def _add(
    cloud: TiledCloud,
    job: Job,
    options: Options,
    first: Source | None,
    alone: bool,
    progress: Progress,
) -> Source:
    export = Export(job.output, options.crs, options.las_format)
    start = len(cloud)
    both = job.output.exists() and job.input.exists()
    if both and job.output.samefile(job.input) and not options.overwrite:
        raise InputError(f"{job.output} is the input. To replace it, add --overwrite")
    # LAS written back to LAS has its types already, so its classes and returns are enough.
    known = export.format.name == "LAS" and job.input.suffix.lower() in (".las", ".laz")

    def captured() -> Iterator[tuple[Cloud, Capture]]:
        capture = None
        for chunk in _mesh_as_one(chunks(job.input, not known, options.columns, cloud.pool)):
            _check(chunk, options, first)
            capture = capture or _capture(chunk, options, first, alone)
            yield chunk, capture

    def labelled(pair: tuple[Cloud, Capture]) -> tuple[Cloud, Capture, Array]:
        chunk, capture = pair
        return chunk, capture, capture.context(chunk, options.classes, options.outliers_in == "all")

    try:
        for chunk, capture, context in cloud.in_parallel(labelled, captured()):  # noqa: B007
            cloud.add(chunk.xyz, context)
            if not known:
                export.survey(chunk)
            progress("reading", len(cloud), None)
    except InputError as error:
        raise InputError(f"cannot denoise {job.input}: {error}") from error
    return Source(job.input, export, chunk.part(np.arange(0)), capture, start, len(cloud))


def _mesh_as_one(parts: Iterator[Cloud]) -> Iterator[Cloud]:
    """A face may join vertices of any chunks."""
    for chunk in parts:
        yield chunk if chunk.faces is None else Cloud.join([chunk, *parts])


def _capture(chunk: Cloud, options: Options, first: Source | None, alone: bool) -> Capture:
    frame = frame_of(chunk, sample_of(chunk.xyz), options.crs)
    if first and first.capture.sensor == Sensor.AIRBORNE:  # a survey's tile may be a mere sliver
        return replace(first.capture, frame=frame)
    capture = capture_of(chunk, frame, options.stated_sensor)
    if capture.camera and not alone:
        return Capture(frame, evidence="a depth camera's frame, but taken together with others")
    return capture


def _check(chunk: Cloud, options: Options, first: Source | None) -> None:
    if options.outliers == "remove" and chunk.origin and chunk.origin.indexed:
        raise InputError("its faces or other records refer to its points, so none can be removed")
    if first and not options.crs and not same_system(chunk.crs, first.template.crs):
        raise InputError(f"its coordinate system is not that of {first.path}")
