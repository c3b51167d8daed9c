"""`planish denoise`."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planish.cli import options
from planish.cli.console import Progress, complain, show, show_json
from planish.core.errors import InputError, PlanishError
from planish.core.files import writing

if TYPE_CHECKING:
    from planish.points.files.accuracy import Accuracy
    from planish.points.files.summary import Summary
    from planish.points.model.estimate import Model

_EXAMPLES = """\
  planish denoise scan.laz -o clean.laz
  planish denoise scan.e57 -o clean.ply --outliers remove --add normals
  planish denoise tiles/ -o clean/ --together --classes 2,6
  planish denoise tiles/ -o clean/ --checkpoints gcp.csv --tolerance 5cm --report qc.html"""

OUT_OF_TOLERANCE = 3  # the exit status


def add(commands: Any) -> None:
    parser = options.command(commands, "denoise", "take the noise out of point files", _EXAMPLES)
    parser.set_defaults(run=run)
    add_files(parser)
    options.add_model(parser)

    add = parser.add_argument_group("what changes").add_argument
    add("--strength", type=float, default=1.0, help="the share of each move, 0 to 1 (default: 1)")
    add(
        "--max-move",
        type=length,
        metavar="LENGTH",
        help="the farthest that a point may move, such as 2cm",
    )
    add("--noise", type=length, metavar="LENGTH", help=_NOISE)
    add("--sensor", default="auto", metavar="KIND", help=_SENSOR)
    add("--classes", type=numbers, metavar="N,N", help="denoise these LAS classes alone")
    add("--outliers", choices=("keep", "mark", "remove"), default="keep", help="default: keep")
    add("--outliers-in", choices=("chosen", "all"), default="chosen", help=_OUTLIERS_IN)
    add("--outlier-threshold", type=float, default=0.5, metavar="P", help=THRESHOLD)
    add("--add", type=words, action="extend", default=[], metavar="FIELD,FIELD", help=_ADD)

    add = parser.add_argument_group("evidence").add_argument
    add("--checkpoints", type=Path, metavar="FILE", help="surveyed points to test the ground at")
    add("--checkpoint-columns", metavar="NAME,NAME", help="of that file, such as id,y,x,z")
    add("--tolerance", type=length, metavar="LENGTH", help=_TOLERANCE)
    add("--report", type=Path, metavar="FILE.html", help="also write a page that shows the change")
    place: dict[str, Any] = {"type": float, "nargs": 2, "action": "append", "metavar": ("X", "Y")}
    add("--report-at", default=[], help="a place that the page holds at full density", **place)


def add_files(parser: argparse.ArgumentParser) -> None:
    """The arguments of any command that writes point files again."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="point files, or folders of them")
    add(
        "-o", "--output", required=True, help="a file, whose extension sets the format, or a folder"
    )
    add("--crs", help="the coordinate system, if the file has none or a wrong one, or 'local'")
    add("--columns", metavar="NAME,NAME", help="of a table or a raw sweep, such as id,y,x,z")
    add("--las-format", type=int, choices=(6, 7, 8), help="write LAS 1.4 in that point format")
    add("--overwrite", action="store_true", help="replace any file of the output's name")

    add = parser.add_argument_group("many files").add_argument
    add("--format", metavar="EXTENSION", help="convert them, such as to laz or copc.laz")
    add("--together", action="store_true", help="treat them as one cloud, so that borders agree")
    add("--redo", action="store_true", help="do not skip those that are done")
    add("--scheduler", metavar="ADDRESS", help="run the tiles on this Dask cluster")


_NOISE = "the instrument's standard deviation; no point moves more than three times as far"
_SENSOR = "auto (the default), airborne, scanner, spinning, depth-camera, mesh or unknown"
_ADD = "new fields: normals, displacement, move, noise"
_OUTLIERS_IN = "seek them in the classes that --classes chose (the default), or in all"
THRESHOLD = "the probability over which a point is an outlier (default: 0.5)"
_TOLERANCE = f"the greatest vertical RMSE that passes; otherwise the status is {OUT_OF_TOLERANCE}"


def length(text: str) -> float | str:
    """A number, or else text that `Options` checks for a unit."""
    try:
        return float(text)
    except ValueError:
        return text


def words(text: str) -> list[str]:
    return text.split(",")


def numbers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def run(arguments: argparse.Namespace) -> int:
    from planish.cli.precompile import precompiling
    from planish.core.threads import thread_count
    from planish.points.loading import load_model

    with precompiling(1 if arguments.device == "cuda" else thread_count(arguments.threads)):
        return run_files(arguments, lambda: load_model(arguments.model, arguments.device))


def run_files(arguments: argparse.Namespace, load: Callable[[], Model]) -> int:
    """Those `Options` that are not among the `arguments` have their defaults."""
    from planish.core.allocator import share_one_arena
    from planish.core.threads import thread_count
    from planish.points.files.batch import into_folder, run_group
    from planish.points.files.denoise import Job
    from planish.points.files.review import Review
    from planish.points.options import Options
    from planish.points.tiling.workers import Workers

    share_one_arena()
    if any(path.suffix.lower() in (".las", ".laz") for path in arguments.inputs):
        _import_laspy_alone()
    names = {each.name for each in fields(Options)}
    asked = Options(**{name: value for name, value in vars(arguments).items() if name in names})
    model, output = load(), Path(arguments.output)
    workers = Workers(thread_count(arguments.threads), arguments.scheduler)
    if batch := _is_folder(arguments):
        jobs = into_folder(arguments.inputs, output, arguments.format, asked)
    else:
        jobs = [Job(arguments.inputs[0], output)]
    groups = [jobs] if arguments.together else [[job] for job in jobs]
    review = Review(asked, len(groups), output if batch else None)
    if batch:
        with writing(output):
            output.mkdir(parents=True, exist_ok=True)
    redo = arguments.redo or asked.wants_evidence or not batch  # evidence needs every file's moves

    summaries: dict[Path, Summary | None] = dict.fromkeys(job.input for job in jobs)
    failed, accuracy = False, None
    for group in groups:
        with closing(Progress(arguments)) as progress:
            for job, result in run_group(group, model, asked, workers, review, progress, redo):
                progress.close()
                failed |= isinstance(result, PlanishError)
                if result and not isinstance(result, PlanishError):
                    summaries[job.input] = result
                    if not batch:
                        accuracy = result.accuracy = review.finish(summaries)
                _report(arguments, job, result)
    if batch and (accuracy := review.finish(summaries)) and arguments.json:
        show_json({"status": "checked", "accuracy": asdict(accuracy)})
    if accuracy:
        _report_accuracy(arguments, accuracy)
    return 1 if failed else OUT_OF_TOLERANCE if accuracy and accuracy.passed is False else 0


def _import_laspy_alone() -> None:
    """laspy imports these if it can, for features that the command does not use."""
    hidden = [name for name in ("pyproj", "requests") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail
    try:
        import_module("laspy")
    finally:
        for name in hidden:
            del sys.modules[name]


def _is_folder(arguments: argparse.Namespace) -> bool:
    from planish.io.registry import FORMATS

    output, many = Path(arguments.output), len(arguments.inputs) > 1 or arguments.inputs[0].is_dir()
    if arguments.output.endswith(("/", os.sep)) or output.is_dir():
        return True
    if (many or arguments.format) and output.suffix.lower() in FORMATS:
        raise InputError(
            f"with several inputs or --format, the output must be a folder, not {output}"
        )
    return many or bool(arguments.format) or not output.suffix


def _report(arguments: argparse.Namespace, job: Any, result: Summary | PlanishError | None) -> None:
    files = {"input": job.input, "output": job.output}
    if isinstance(result, PlanishError):
        complain(result)
        if arguments.json:
            show_json({"status": "failed", **files, "error": str(result)})
    elif arguments.json:
        show_json(
            {"status": "done", **asdict(result)} if result else {"status": "skipped", **files}
        )
    elif result is None:
        if not arguments.quiet:
            show(f"{job.output} is up to date, and is left as it is (--redo makes it again)", [])
    elif not arguments.quiet:
        show(f"{job.input} -> {job.output}", result.entries())
    elif result.losses:
        complain(f"{job.output} cannot hold: {'; '.join(result.losses)}", "warning")


def _report_accuracy(arguments: argparse.Namespace, accuracy: Accuracy) -> None:
    if not (arguments.json or arguments.quiet):
        show(f"vertical accuracy at {arguments.checkpoints}", accuracy.entries())
    elif accuracy.passed is False:
        complain(accuracy.verdict, "tolerance")
