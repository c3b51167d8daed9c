"""What the commands show."""

import argparse
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any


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
