"""`planish normals` and `planish outliers`, which leave the points where they are."""

import argparse
from typing import Any

from planish.cli import denoise, options

_NORMALS = """\
  planish normals scan.laz -o scan.ply
  planish normals tiles/ -o with-normals/ --together"""
_OUTLIERS = """\
  planish outliers scan.laz -o marked.laz
  planish outliers scan.e57 -o kept.e57 --remove --threshold 0.9"""
_SENSOR = "auto, or a kind as for denoise, to find flying pixels and snow too"


def add(commands: Any) -> None:
    parser = options.command(commands, "normals", "add normals to point files", _NORMALS)
    parser.set_defaults(run=run, strength=0, add=["normals"], sensor="unknown")
    denoise.add_files(parser)

    parser = options.command(commands, "outliers", "mark or remove stray points", _OUTLIERS)
    parser.set_defaults(run=run, strength=0, outliers="mark")
    denoise.add_files(parser)
    add = parser.add_argument
    add("--remove", action="store_const", dest="outliers", const="remove", help="do not just mark")
    threshold: dict[str, Any] = {"dest": "outlier_threshold", "type": float, "default": 0.5}
    add("--threshold", metavar="P", help=denoise.THRESHOLD, **threshold)
    add("--sensor", default="unknown", metavar="KIND", help=_SENSOR)
    add("--classes", type=denoise.numbers, metavar="N,N", help="search these LAS classes alone")


def run(arguments: argparse.Namespace) -> int:
    from planish.points.planes import PlaneFit

    return denoise.run_files(arguments, PlaneFit)
