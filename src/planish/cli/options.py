"""Arguments that several commands share."""

import argparse
import json
from typing import Any

BACKBONES = "dinov2-small (the default), da3-small, da3-base, da3-large, da3-giant, or a folder"


def command(commands: Any, name: str, summary: str, examples: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    general = parser.add_argument_group("general options")
    general.add_argument("--json", action="store_true", help="print results as JSON, one a line")
    general.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    general.add_argument("--threads", type=positive, metavar="N", help="default: all cores")
    return parser


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME|PATH", help="fast, default, best, or a model file")
    add_device(parser)


def add_photo_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the networks").add_argument
    add("--model", metavar="PATH", help="a model file (default: the shipped one)")
    add("--backbone", default="dinov2-small", metavar="NAME|FOLDER", help=BACKBONES)
    add("--steps", type=int, metavar="N", help="of the denoiser; 0 leaves it out")
    add_device(parser)


def photo_model(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("model", "backbone", "steps", "device")}


def add_device(parser: argparse.ArgumentParser) -> None:
    meaning = "where the networks run (default: auto, which is the CPU)"
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help=meaning)


def setting(text: str) -> tuple[str, Any]:
    """NAME=JSON."""
    name, _, value = text.partition("=")
    return name, json.loads(value)


def positive(text: str) -> int:
    """A count, such as 8 or 2e7."""
    if not 1 <= float(text) < 1e18 or float(text) % 1:
        raise ValueError(text)
    return int(float(text))
