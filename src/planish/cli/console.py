"""What the commands show."""

import argparse
import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from planish.core.files import writing
from planish.core.plain import without_nan

_LOG_EVERY = 60  # seconds


class OutputClosedError(Exception):
    """The program that read standard output has had enough, as `head` does."""


def prepare_streams() -> None:
    """Stand in for closed streams. The next file to be opened would get their descriptor."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # Results must not vanish in silence, so writing them still fails.
            _redirect(descriptor, os.O_WRONLY if name == "stderr" else os.O_RDONLY)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))
    for stream in (sys.stdout, sys.stderr):
        # Unbuffered, a failure would reach argparse, which ignores it. `_write` flushes.
        stream.reconfigure(errors="backslashreplace", write_through=False)  # type: ignore[union-attr]


def _redirect(descriptor: int, mode: int) -> None:
    """To the null device."""
    null = os.open(os.devnull, mode)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        _redirect(stream.fileno(), os.O_WRONLY)  # or Python tries again at the exit, and complains
        raise


def output(text: str) -> None:
    """Every result goes through here."""
    with writing("to standard output"):
        try:
            _write(sys.stdout, text)
        except BrokenPipeError as error:
            raise OutputClosedError from error


def log(line: str) -> None:
    """To standard error. If that fails, nowhere is left to say so, and the work goes on."""
    with suppress(OSError):
        _write(sys.stderr, f"{line}\n")


def printable(text: object) -> str:
    """Names in files may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def complain(error: object, kind: str = "error") -> None:
    log(f"planish: {kind}: {printable(error)}")


def show(title: object, entries: Sequence[tuple[str, object]]) -> None:
    output(f"{printable(title)}\n")
    for name, value in entries:
        output(f"  {name:<10}{printable(value)}\n")


def show_photos(
    arguments: argparse.Namespace, result: Any, entries: list[tuple[str, str]], started: float
) -> None:
    """A run on photos, as JSON, as its troubles alone, or as its table and `entries`."""
    seconds = round(time.monotonic() - started, 1)
    if arguments.json:
        show_json({"output": arguments.output, **result.summary(), "seconds": seconds})
    elif arguments.quiet:
        for kind, sentence in result.troubles():
            complain(sentence, kind)
    else:
        show_table(result.table())
        show(arguments.output, [*entries, ("time", f"{seconds} s")])


def show_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        output(
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)])
            + "\n"
        )


def show_json(value: Mapping[str, Any]) -> None:
    """One object on one line. JSON has no NaN, so that becomes null."""
    output(json.dumps(without_nan(value), default=str) + "\n")


class Progress:
    """One bar at a time on standard error, if that is a terminal."""

    def __init__(self, arguments: argparse.Namespace, unit: str = " points") -> None:
        self._shown, self._unit = sys.stderr.isatty() and not arguments.quiet, unit
        self._bar: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if not self._shown:
            return
        if stage != self._stage:
            from tqdm import tqdm

            self.close()
            self._stage = stage
            style: dict[str, Any] = {"unit": self._unit, "unit_scale": True, "leave": False}
            self._bar = tqdm(desc=printable(stage), initial=done, total=total, **style)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._stage = None, ""


class TrainingLog:
    """A bar, and now and then a line with the mean loss since the last one."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._progress = arguments, Progress(arguments, " steps")
        self._started = self._logged = time.monotonic()
        self._stage, self._total, self._count = "", 0.0, 0

    def __call__(self, stage: str, step: int, steps: int, loss: float) -> None:
        if stage != self._stage:
            self._stage, self._total, self._count = stage, 0, 0
        self._total, self._count = self._total + loss, self._count + 1
        self._progress(stage, step, steps)
        if time.monotonic() > self._logged + _LOG_EVERY and not self._arguments.quiet:
            self._progress.close()
            mean = self._total / self._count
            log(f"{stage}, step {step} of {steps}: loss {mean:.4f}")
            self._logged, self._stage = time.monotonic(), ""

    def close(self) -> None:
        self._progress.close()

    def finish(self, figures: Mapping[str, object]) -> None:
        figures = {**figures, "seconds": round(time.monotonic() - self._started)}
        if self._arguments.json:
            show_json({"output": self._arguments.output, **figures})
        elif not self._arguments.quiet:
            show(self._arguments.output, list(figures.items()))
