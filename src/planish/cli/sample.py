"""`planish sample`."""

import argparse
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import show, show_json
from planish.core.errors import InputError
from planish.core.files import check_output

_EXAMPLES = "  planish sample -o scan.laz"


def add(commands: Any) -> None:
    parser = options.command(commands, "sample", "make a small noisy scan to try", _EXAMPLES)
    parser.set_defaults(run=run)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new point file")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from planish.io.writing import write
    from planish.simulation.tripod import scan

    check_output(arguments.output)
    if arguments.output.exists():
        raise InputError(f"{arguments.output} exists. Choose another name")
    points, rays = scan(60_000)
    write(
        arguments.output, points + rays * np.random.default_rng(0).normal(0, 0.01, (len(points), 1))
    )
    if arguments.json:
        show_json({"output": arguments.output, "points": len(points)})
    elif not arguments.quiet:
        show(
            f"{arguments.output}: {len(points):,} simulated points, with 1 cm of range noise",
            [],
        )
    return 0
