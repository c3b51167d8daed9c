"""Denoising files. Each is read twice: once for its coordinates, once to be written again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from planish.cloud import Cloud
from planish.errors import InputError, PlanishError, ReadError
from planish.files import writing
from planish.formats.output import Extent
from planish.formats.reading import chunks
from planish.formats.writing import Export
from planish.pipeline.edit import Editor
from planish.pipeline.frame import frame_of, same_system
from planish.pipeline.options import Options
from planish.pipeline.summary import Summary
from planish.points.estimate import Model
from planish.points.models import ModelLike, load_model
from planish.points.tiling.cloud import FEWEST, Progress, TiledCloud, no_progress
from planish.points.tiling.partition import Sample
from planish.points.tiling.workers import Workers
from planish.threads import thread_count

_RESOLUTION = 1 / 200  # of the spacing: the rounding that an output may add


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    finished: bool = False  # the input only gives its neighbours their context


@dataclass
class _Added:
    """A file's rows in the cloud."""

    job: Job
    export: Export
    start: int
    stop: int = 0
    template: Cloud = field(init=False)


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
    job, workers = Job(Path(input), Path(output)), Workers(thread_count(threads), scheduler)
    ((_, result),) = denoise_together(
        [job], load_model(model), Options(**options), workers, progress
    )
    if isinstance(result, PlanishError):
        raise result
    return result


def denoise_together(
    jobs: Sequence[Job], model: Model, options: Options, workers: Workers, progress: Progress
) -> Iterator[tuple[Job, Summary | PlanishError]]:
    """Treat the files as one cloud. One that fails is left out, and the others go on."""
    if options.outliers != "keep" and not model.finds_strays:
        raise InputError("this model does not find outliers. The default one does")
    with writing(jobs[0].output), TiledCloud(jobs[0].output.resolve().parent) as cloud:
        added: list[_Added] = []
        for job in jobs:
            start = len(cloud)
            try:
                added.append(_add(cloud, job, options, added, progress))
            except PlanishError as error:
                cloud.truncate(start)
                yield job, error
        if not added:
            return
        frame = frame_of(added[0].template, cloud.sample.rows, options.crs)
        cloud.estimate(model, workers, frame.metric, progress)
        for each in (each for each in added if not each.job.finished):
            try:
                summary = _write(
                    cloud, each, Editor(options, frame, each.export, each.template), progress
                )
            except PlanishError as error:
                yield each.job, error
            else:
                summary.outliers = summary.outliers if model.finds_strays else None
                yield each.job, summary


def _add(
    cloud: TiledCloud, job: Job, options: Options, others: list[_Added], progress: Progress
) -> _Added:
    added = _Added(job, Export(job.output), len(cloud))
    if (
        not options.overwrite
        and job.output.exists()
        and job.input.exists()
        and job.output.samefile(job.input)
    ):
        raise InputError(f"{job.output} is the input. To replace it, add --overwrite")
    for number, chunk in enumerate(chunks(job.input)):
        try:
            if not number:
                added.template = _template(chunk, options, others)
            cloud.add(chunk.xyz, options.chosen(chunk))
        except InputError as error:
            raise InputError(f"cannot denoise {job.input}: {error}") from error
        added.export.survey(chunk)
        progress("reading", len(cloud), None)
    added.stop = len(cloud)
    return added


def _template(chunk: Cloud, options: Options, others: list[_Added]) -> Cloud:
    if options.outliers == "remove" and chunk.origin and chunk.origin.indexed:
        raise InputError("its faces or other records refer to its points, so none can be removed")
    if others and not options.crs and not same_system(chunk.crs, others[0].template.crs):
        raise InputError(f"its coordinate system is not that of {others[0].job.input}")
    return chunk.part(np.arange(0))


def _write(cloud: TiledCloud, added: _Added, editor: Editor, progress: Progress) -> Summary:
    extent, sample, untouched, outliers, most = Extent(), Sample(100_000), 0, 0, 0.0
    sample.add(np.empty((0, 2)))
    for points, estimates in cloud.chunks(added.start, added.stop):
        change, seen = editor.change(points, estimates), ~np.isnan(estimates["noise"])
        extent.add(change.xyz[change.kept])
        sample.add(np.column_stack([estimates["noise"][seen], change.distance[seen]]))
        untouched, outliers = untouched + int((~seen).sum()), outliers + int(change.outlier.sum())
        most = max(most, float(change.distance.max()))

    def edited() -> Iterator[Cloud]:
        at = added.start
        for chunk in chunks(added.job.input):
            points, estimates = cloud.read(at, at := min(at + len(chunk), added.stop))
            if points.tobytes() != chunk.xyz.tobytes():
                break
            yield editor.edited(chunk, estimates)
            progress("writing", at - added.start, added.stop - added.start)
        else:
            if at == added.stop:
                return
        raise ReadError(f"{added.job.input} changed while it was being denoised")

    frame, enough = editor.frame, not np.isnan(cloud.spacing)
    resolution = cloud.spacing * _RESOLUTION / frame.lengths(np.array(extent.bounds)).max(0)
    output = added.export.write(edited(), extent, resolution if enough else None)
    noise, moved = sample.rows.T if len(sample.rows) else ([np.nan], [0.0])
    notes = [frame.note] if frame.note else []
    if not enough:
        notes.append(f"with under {FEWEST} distinct points to go by, none is moved")
    elif editor.steps is not None and np.median(noise) < editor.steps[2] * frame.up:
        notes.append(
            f"the file's grid of {editor.steps[2]:g} is coarser than the noise, so few points move"
        )
    return Summary(
        input=added.job.input,
        output=added.job.output,
        points=added.stop - added.start,
        written=extent.count - output.dropped,
        untouched=untouched,
        outliers=outliers,
        unit=frame.unit,
        spacing=cloud.spacing,
        noise=float(np.median(noise)),
        moved_median=float(np.median(moved)),
        moved_95=float(np.percentile(moved, 95)),
        moved_most=most,
        notes=notes + output.notes,
        losses=output.losses,
    )
