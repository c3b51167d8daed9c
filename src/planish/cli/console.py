"""What the commands show."""

import argparse
import json
import math
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

_LOG_EVERY = 60  # seconds


def printable(text: object) -> str:
    """Names in files may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def complain(error: object, kind: str = "error") -> None:
    print(f"planish: {kind}: {printable(error)}", file=sys.stderr)


def show(title: object, entries: Sequence[tuple[str, object]]) -> None:
    print(printable(title))
    for name, value in entries:
        print(f"  {name:<10}{printable(value)}")


def show_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def show_json(value: Mapping[str, Any]) -> None:
    """One object on one line. JSON has no NaN, so that becomes null."""

    def plain(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    print(json.dumps(plain(value), default=str), flush=True)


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
            print(f"{stage}, step {step} of {steps}: loss {mean:.4f}", file=sys.stderr)
            self._logged, self._stage = time.monotonic(), ""

    def close(self) -> None:
        self._progress.close()

    def finish(self, figures: Mapping[str, object]) -> None:
        figures = {**figures, "seconds": round(time.monotonic() - self._started)}
        if self._arguments.json:
            show_json({"output": self._arguments.output, **figures})
        elif not self._arguments.quiet:
            show(self._arguments.output, list(figures.items()))
