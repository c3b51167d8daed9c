"""`planish denoise`."""

import argparse
import os
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, complain, show, show_json
from planish.core.errors import InputError, PlanishError
from planish.points.files.summary import Summary

_EXAMPLES = """\
  planish denoise scan.laz -o clean.laz
  planish denoise scan.e57 -o clean.ply --outliers remove --add normals
  planish denoise tiles/ -o clean/ --together --classes 2,6"""


def add(commands: Any) -> None:
    parser = options.command(commands, "denoise", "take the noise out of point files", _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="point files, or folders of them")
    add(
        "-o", "--output", required=True, help="a file, whose extension sets the format, or a folder"
    )
    options.add_model(parser)
    add("--report", type=Path, metavar="FILE.html", help="also write a page that shows the change")
    add("--overwrite", action="store_true", help="replace any file of the output's name")

    add = parser.add_argument_group("what changes").add_argument
    add("--strength", type=float, default=1.0, help="the share of each move, 0 to 1 (default: 1)")
    add("--max-move", type=float, metavar="LENGTH", help="the farthest that a point may move")
    add("--noise", type=float, metavar="LENGTH", help=_NOISE)
    add("--sensor", default="auto", metavar="KIND", help=_SENSOR)
    add("--classes", type=numbers, metavar="N,N", help="denoise these LAS classes alone")
    add("--outliers", choices=("keep", "mark", "remove"), default="keep", help="default: keep")
    add("--add", type=words, action="extend", default=[], metavar="FIELD,FIELD", help=_ADD)
    add("--crs", help="the coordinate system, if the file has none or a wrong one, or 'local'")
    add("--columns", metavar="NAME,NAME", help="of a table or a raw sweep, such as id,y,x,z")

    add = parser.add_argument_group("many files").add_argument
    add("--format", metavar="EXTENSION", help="convert them, such as to laz")
    add("--together", action="store_true", help="treat them as one cloud, so that borders agree")
    add("--redo", action="store_true", help="do not skip those that are done")
    add("--scheduler", metavar="ADDRESS", help="run the tiles on this Dask cluster")


_NOISE = "the instrument's standard deviation; no point moves more than three times as far"
_SENSOR = "auto (the default), airborne, scanner, spinning, depth-camera, mesh or unknown"
_ADD = "new fields: normals, displacement, noise"


def words(text: str) -> list[str]:
    return text.split(",")


def numbers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def run(arguments: argparse.Namespace) -> int:
    from planish.core.threads import thread_count
    from planish.points.files.batch import into_folder, run_group
    from planish.points.files.denoise import Job
    from planish.points.loading import load_model
    from planish.points.options import Options
    from planish.points.tiling.workers import Workers

    asked = Options(**{each.name: getattr(arguments, each.name) for each in fields(Options)})
    model, output = load_model(arguments.model, arguments.device), Path(arguments.output)
    workers = Workers(thread_count(arguments.threads), arguments.scheduler)
    if _is_folder(arguments):
        if asked.report:
            raise InputError("--report needs one input, and a file as the output")
        jobs = into_folder(arguments.inputs, output, arguments.format, asked.overwrite)
        redo = arguments.redo
    else:
        jobs, redo = [Job(arguments.inputs[0], output)], True

    failed = False
    for group in [jobs] if arguments.together else [[job] for job in jobs]:
        with closing(Progress(arguments)) as progress:
            for job, result in run_group(group, model, asked, workers, progress, redo):
                progress.close()
                failed |= isinstance(result, PlanishError)
                _report(arguments, job, result)
    return int(failed)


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
