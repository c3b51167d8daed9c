"""`planish deblur`."""

import argparse
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, show_photos
from planish.core.allocator import use_huge_pages

_EXAMPLES = """\
  planish deblur shaken.jpg -o sharp/
  planish deblur photos/ walk.mp4 -o sharp/ --overwrite"""


def add(commands: Any) -> None:
    parser = options.command(commands, "deblur", "undo camera shake in photos", _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("photos", nargs="+", type=Path, metavar="PHOTOS", help="folders, photos or videos")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="where NAME.png goes")
    add("--overwrite", action="store_true", help="replace files that are there")
    add("--frames", type=options.positive, metavar="N", help="to take from a video")
    add("--model", metavar="PATH", help="a model file (default: the shipped one)")
    options.add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    use_huge_pages()
    from planish import deblur

    names = ("frames", "overwrite", "model", "device", "threads")
    asked = {name: getattr(arguments, name) for name in names}
    with closing(Progress(arguments, "")) as progress:
        result = deblur(arguments.photos, arguments.output, progress=progress, **asked)
    changed = f"{sum(photo.changed for photo in result.photos)} of {len(result.photos)} photos"
    show_photos(arguments, result, [("changed", changed), *result.troubles()], started)
    return 0
