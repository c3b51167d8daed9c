"""`planish reconstruct`."""

import argparse
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from planish.cli import options
from planish.cli.console import Progress, complain, show, show_json, show_table

_EXAMPLES = """\
  planish reconstruct photos/ -o scene/
  planish reconstruct walk.mp4 -o scene/ --undistort --report scene.html
  planish reconstruct left/ right/ -o scene/ --intrinsics 2950 --mesh"""


def add(commands: Any) -> None:
    summary = "get cameras, depth, a cloud and sharper photos from blurred ones"
    parser = options.command(commands, "reconstruct", summary, _EXAMPLES)
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("photos", nargs="+", type=Path, metavar="PHOTOS", help="folders, photos or videos")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--intrinsics", type=numbers, metavar="F|FX,FY,CX,CY[,K1]", help="if known, in pixels")
    add("--frames", type=options.positive, metavar="N", help="to take from a video")

    add = parser.add_argument_group("more to write").add_argument
    add("--report", type=Path, metavar="FILE.html", help="a page that shows the result")
    add("--undistort", action="store_true", help="images and cameras without lens distortion")
    add("--glb", action="store_true", help="the cloud and the cameras as scene.glb")
    add("--mesh", action="store_true", help="a mesh fused from the depth maps")
    options.add_photo_model(parser)


def numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    from planish import reconstruct

    names = ("intrinsics", "frames", "report", "undistort", "glb", "mesh", "threads")
    asked = {name: getattr(arguments, name) for name in names} | options.photo_model(arguments)
    with closing(Progress(arguments, "")) as progress:
        result = reconstruct(arguments.photos, arguments.output, progress=progress, **asked)
    seconds = round(time.monotonic() - started, 1)
    if arguments.json:
        show_json({"output": arguments.output, **result.summary(), "seconds": seconds})
    elif arguments.quiet:
        for kind, sentence in result.troubles():
            complain(sentence, kind)
    else:
        entries = result.figures() + result.troubles()
        if result.renewed:
            entries.append(("renewed", f"{', '.join(result.renewed)}, which the folder had before"))
        show_table(result.table())
        show(arguments.output, [*entries, ("time", f"{seconds} s")])
    return 0
