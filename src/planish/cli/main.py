"""The entry point, and its exit statuses."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from planish import __version__
from planish.cli import (
    deblur,
    denoise,
    evaluate_points,
    evaluate_views,
    info,
    planes,
    reconstruct,
    sample,
    train_depth,
    train_points,
    train_views,
)
from planish.cli.console import OutputClosedError, complain, output, prepare_streams
from planish.core.errors import PlanishError, system_errors

FAILED, INTERRUPTED = 1, 130  # argparse exits with 2 for wrong arguments
OUTPUT_CLOSED = 141  # what a shell reports of a program that SIGPIPE has ended
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Completion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, _: Any, shell: Any, *__: Any) -> None:
        import shtab

        output(shtab.complete(parser, shell) + "\n")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="planish", description="Clean 3D out of bad captures.")
    root.add_argument("--version", action="version", version=f"planish {__version__}")
    root.add_argument(
        "--completion",
        action=_Completion,
        choices=("bash", "zsh", "tcsh"),
        help="print a script that completes commands in that shell",
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (denoise, planes, reconstruct, deblur, info, sample):
        module.add(commands)
    for name, summary, modules in (
        ("evaluate", "score results", (evaluate_points, evaluate_views)),
        ("train", "train a model", (train_points, train_views, train_depth)),
    ):
        kinds = commands.add_parser(name, help=summary).add_subparsers(required=True)
        for module in modules:
            module.add(kinds)
    return root


def run(argv: Sequence[str] | None = None) -> int:
    try:
        with system_errors(PlanishError):
            return _dispatch(argv)
    except OutputClosedError:
        return OUTPUT_CLOSED
    except PlanishError as error:
        complain(error)
    except MemoryError:
        complain("out of memory")
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    return FAILED


def _dispatch(argv: Sequence[str] | None) -> int:
    try:
        arguments = parser().parse_args(argv)
    except SystemExit:
        output("")  # argparse does not flush its help
        raise
    if arguments.threads:  # the LAZ codec reads this when it is first used
        os.environ["RAYON_NUM_THREADS"] = str(arguments.threads)
    return int(arguments.run(arguments))


def _stop(*_: object) -> None:
    """Clean up as for Ctrl-C. A closing terminal hangs up twice, which must not cut that short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    prepare_streams()
    warnings.filterwarnings("ignore", module=r"PIL\.")  # the summary tells of damaged photos
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # planish's own threads do the work
    # Importing Numba and PyTorch makes a million objects, which the collector would search again
    # and again, and once more at the exit.
    gc.set_threshold(500_000)
    status = run()
    gc.freeze()
    sys.exit(status)
