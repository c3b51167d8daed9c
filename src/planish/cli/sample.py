"""`planish sample`."""

import argparse
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import show, show_json
from planish.core.errors import InputError, require_photos
from planish.core.files import check_output, writing

_EXAMPLES = "  planish sample -o scan.laz\n  planish sample --photos -o photos/"


def add(commands: Any) -> None:
    summary = "make a small noisy scan, or shaken photos, to try"
    parser = options.command(commands, "sample", summary, _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="a new point file, or a new folder")
    add("--photos", action="store_true", help="make a folder of photos in place of a scan")


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output
    check_output(output, folder=arguments.photos)
    if output.exists():
        raise InputError(f"{output} exists. Choose another name")
    if arguments.photos:
        kind, count, remark = "photos", _write_photos(output), "with camera shake"
    else:
        kind, count, remark = "points", _write_scan(output), "with 1 cm of range noise"
    if arguments.json:
        show_json({"output": output, kind: count})
    elif not arguments.quiet:
        show(f"{output}: {count:,} simulated {kind}, {remark}", [])
    return 0


def _write_scan(path: Path) -> int:
    import numpy as np

    from planish.io.writing import write
    from planish.simulation.tripod import scan

    points, rays = scan(60_000)
    write(path, points + rays * np.random.default_rng(0).normal(0, 0.01, (len(points), 1)))
    return len(points)


def _write_photos(folder: Path) -> int:
    require_photos()
    from PIL import Image

    from planish.photos.simulation.courtyard import sample_photos

    photos = list(sample_photos())
    with writing(folder):
        folder.mkdir(parents=True)
        for number, photo in enumerate(photos, 1):
            Image.fromarray(photo).save(folder / f"{number}.jpg", quality=92)
    return len(photos)
