"""`planish info`."""

import argparse
import math
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planish.cli import options
from planish.cli.console import Progress, complain, show, show_json
from planish.core.errors import PlanishError
from planish.points.files.wording import length, run_entries

if TYPE_CHECKING:
    from planish.points.files.info import Info

_EXAMPLES = """\
  planish info scan.laz
  planish info tiles/ --json"""


def add(commands: Any) -> None:
    parser = options.command(commands, "info", "describe point files and their noise", _EXAMPLES)
    parser.set_defaults(run=run)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add = parser.add_argument
    add("--columns", metavar="NAMES", help="of a table or raw sweep, in order, such as id,x,y,z")
    add("--crs", help="the coordinate system, such as EPSG:4326, or local for plain lengths")


def run(arguments: argparse.Namespace) -> int:
    from planish.io.frame import check_crs
    from planish.io.reading import point_files
    from planish.points.files.info import describe

    check_crs(arguments.crs)
    failed = False
    for path in point_files(arguments.files):
        try:
            with closing(Progress(arguments)) as progress:
                info = describe(path, arguments.threads, progress, arguments.columns, arguments.crs)
        except PlanishError as error:
            complain(error)
            failed = True
            continue
        if arguments.json:
            show_json(asdict(info))
            continue
        missing = f" ({info.missing:,} without coordinates)" * bool(info.missing)
        spans = (
            f"{low:.10g} to {high:.10g}" for low, high in zip(info.low, info.high, strict=True)
        )
        entries = [
            ("format", info.format),
            ("points", f"{info.points:,}{missing}"),
            *[("faces", f"{info.faces:,}")] * bool(info.faces),
            ("fields", ", ".join(info.fields) or "none"),
            ("CRS", info.crs or "none"),
            *zip("xyz", spans, strict=True),
            ("spacing", length(info.spacing, info.unit)),
            ("noise", length(info.noise, info.unit)),
            ("density", _density(info)),
            *((f"class {code}", f"{count:,}") for code, count in info.classes.items()),
            *(entry for each in info.history for entry in run_entries(each)),
            *(("note", note) for note in info.notes),
        ]
        show(path, entries)
    return int(failed)


def _density(info: Info) -> str:
    """Per square metre, as specifications state it, wherever the unit is known."""
    if math.isnan(info.density):
        return "unknown"
    unit, cell = ("m", info.metres**2) if info.metres else ("unit", 1)
    text = f"{length(info.density / cell, '')} points per square {unit} in plan"
    if info.first_return_density is not None:
        text += f", of which {length(info.first_return_density / cell, '')} are first returns"
    return text
