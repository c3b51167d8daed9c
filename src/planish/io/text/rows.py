"""The lines of a text file that hold points, with the other lines kept between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, Origin
from planish.io.text.dialect import CellError

TEXT_CHUNK = 1 << 16  # lines


@dataclass(kw_only=True)
class LinesOrigin(Origin):
    newline: str = "\n"
    head: str = ""  # the text before the points
    tail: str = ""  # and after them, known once the file has been read


@dataclass
class Rows:
    lines: list[str]
    above: list[str]  # the text between each and the one before
    numbers: Sequence[int]  # in the file, from 1

    @property
    def raw(self) -> dict[str, Array]:
        return {"line": np.array(self.lines, object), "above": np.array(self.above, object)}

    @contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise ValueError(f"line {self.numbers[error.row]} {error}") from error


@dataclass
class Sorter:
    """Sorts lines, given without their endings, into rows and the text between."""

    is_row: Callable[[str], object]
    number: int = 1  # of the next line
    pending: list[str] = field(default_factory=list)

    def sort(self, lines: list[str]) -> Rows:
        first, self.number = self.number, self.number + len(lines)
        if not self.pending and all(map(self.is_row, lines)):
            return Rows(lines, [""] * len(lines), range(first, self.number))
        kept, above, numbers = [], [], []
        for number, line in enumerate(lines, first):
            if self.is_row(line):
                kept.append(line)
                above.append(self.rest)
                numbers.append(number)
                self.pending.clear()
            else:
                self.pending.append(line + "\n")
        return Rows(kept, above, numbers)

    @property
    def rest(self) -> str:
        return "".join(self.pending)


def stripped(lines: Iterable[str]) -> list[str]:
    text = "".join(lines)
    return text.removesuffix("\n").split("\n") if text else []


def as_text(lines: list[str], chunk: Cloud | None = None) -> str:
    """`lines` with their endings, and with the text that stood between the rows of `chunk`."""
    if chunk is not None and any(above := chunk.raw["above"].tolist()):
        lines = [before + line for before, line in zip(above, lines, strict=True)]
    return "\n".join([*lines, ""])
