"""Writing one file of an estimated cloud again, and summing up what changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.core.progress import Progress
from planish.core.threads import ThreadPool
from planish.geometry.cloud import Cloud
from planish.io.history import as_line
from planish.io.reading import chunks
from planish.io.writing import Export
from planish.points.capture.classes import column
from planish.points.capture.identification import Capture
from planish.points.files.edit import Change, Editor
from planish.points.files.review import Review
from planish.points.files.summary import Summary
from planish.points.files.tally import Counts, Tally, sums_by_class
from planish.points.model.estimate import FEWEST
from planish.points.options import Options
from planish.points.tiling.cloud import TiledCloud

_RESOLUTION = 1 / 200  # of the spacing: the rounding that an output may add


@dataclass
class Source:
    """A file, and its rows in the cloud."""

    path: Path
    export: Export
    template: Cloud
    capture: Capture
    start: int
    stop: int


def rewrite(
    cloud: TiledCloud,
    source: Source,
    editor: Editor,
    sensor_noise: float | None,
    run: dict[str, Any],
    review: Review,
    progress: Progress,
) -> Summary:
    """`run` is the record of how the output is made."""
    frame, options, tally = editor.frame, editor.options, Tally()

    def counted(points: Array, _: Array, estimates: Array) -> tuple[Array, Array, Change, Counts]:
        change = editor.change(points, estimates)
        return points, estimates, change, Counts.of(estimates, change)

    # A writer needs the extent first. Working the changes out again is quicker than storing them.
    review.begin(source.path)
    for points, estimates, change, counts in cloud.map(counted, source.start, source.stop):
        tally.add(counts)
        review.survey(points, estimates, change)

    def edit(placed: tuple[int, Cloud]) -> tuple[Cloud, Array, Change, Array | int, Cloud]:
        start, chunk = placed
        points, estimates = cloud.read(start, start + len(chunk))
        if not np.array_equal(points.view(np.uint64), chunk.xyz.view(np.uint64)):
            raise _changed(source)
        change, classes = editor.change(points, estimates), column(chunk.fields, "classification")
        sums = 0 if classes is None else sums_by_class(classes, change)
        return chunk, estimates, change, sums, editor.edited(chunk, estimates, change)

    def edited() -> Iterator[Cloud]:
        done, placed = 0, _again(source, options, cloud.pool)
        for chunk, estimates, change, sums, result in cloud.in_parallel(edit, placed):
            tally.by_class += sums
            review.add(chunk, estimates, change)
            yield result
            progress("writing", done := done + len(chunk), source.stop - source.start)

    enough = not np.isnan(cloud.spacing)
    resolution = cloud.spacing * _RESOLUTION / frame.lengths(np.array(tally.extent.bounds)).max(0)
    output = source.export.write(
        edited(), tally.extent, resolution if enough else None, as_line(run), cloud.pool
    )
    noise, moved = tally.noise_and_distance
    notes = list(source.template.origin.notes if source.template.origin else ())
    notes += [frame.note] if frame.note else []
    others = tally.left_alone.keys() & {"not_chosen", "only_searched"}
    if others and tally.untouched == source.stop - source.start:
        present = ", ".join(str(each.code) for each in tally.classes)
        notes.append(f"the chosen classes have too few points to denoise. The file has {present}")
    elif not enough:
        notes.append(f"with under {FEWEST} distinct points to go by, none is moved")
    elif options.strength and editor.steps is not None and noise < editor.steps[2] * frame.up:
        notes.append(
            f"moves snap to the file's grid of {editor.steps[2]:g}, coarser than the noise"
        )
    if others and options.outliers != "keep" and options.outliers_in == "chosen":
        notes.append("only the chosen classes were searched for outliers: see --outliers-in")
    return Summary(
        input=source.path,
        output=source.export.path,
        points=source.stop - source.start,
        written=tally.extent.count - output.dropped,
        untouched=tally.untouched,
        outliers=None if options.outliers == "keep" else tally.outliers,
        unit=frame.unit,
        spacing=cloud.spacing,
        noise=noise,
        moved_median=float(np.median(moved)),
        moved_95=float(np.percentile(moved, 95)),
        moved_most=tally.most,
        held_back=None if options.max_move is None else tally.held_back,
        sensor=source.capture.sensor.option,
        sensor_evidence=source.capture.evidence,
        sensor_noise=sensor_noise,
        left_alone=tally.left_alone,
        classes=tally.classes,
        provenance=run,
        notes=notes + output.notes,
        losses=output.losses,
    )


def _again(source: Source, options: Options, pool: ThreadPool) -> Iterator[tuple[int, Cloud]]:
    """The file's chunks, each after its first row in the cloud."""
    at = source.start
    for chunk in chunks(source.path, columns=options.columns, pool=pool):
        if at + len(chunk) > source.stop:
            raise _changed(source)
        yield at, chunk
        at += len(chunk)
    if at < source.stop:
        raise _changed(source)


def _changed(source: Source) -> ReadError:
    return ReadError(f"{source.path} changed while it was being denoised")
