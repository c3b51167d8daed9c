"""Arguments that several commands share."""

import argparse
from typing import Any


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
    parser.add_argument("--model", metavar="NAME|PATH", help="a shipped model, or a model file")
    add_device(parser)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="where PD-LTS runs (default: cpu)"
    )


def positive(text: str) -> int:
    """A count, such as 8 or 2e7."""
    if not 1 <= float(text) < 1e18 or float(text) % 1:
        raise ValueError(text)
    return int(float(text))
