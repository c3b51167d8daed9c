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
class PointLines:
    """Lines that each hold a point, without their endings."""

    lines: list[str]
    above: list[str]  # the text between each and the one before
    numbers: Sequence[int]  # in the file, from 1

    @property
    def raw(self) -> dict[str, Array]:
        return {"line": np.array(self.lines, object), "above": np.array(self.above, object)}

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Turn a `CellError` into an error that gives the line's number in the file."""
        try:
            yield
        except CellError as error:
            raise ValueError(f"line {self.numbers[error.row]} {error}") from error


@dataclass
class LineSplitter:
    """Separates a stream of lines, without their endings, into points and the text between."""

    is_row: Callable[[str], object]
    number: int = 1  # of the next line
    pending: list[str] = field(default_factory=list)

    def split(self, lines: list[str]) -> PointLines:
        first, self.number = self.number, self.number + len(lines)
        if not self.pending and all(map(self.is_row, lines)):
            return PointLines(lines, [""] * len(lines), range(first, self.number))
        kept, above, numbers = [], [], []
        for number, line in enumerate(lines, first):
            if self.is_row(line):
                kept.append(line)
                above.append(self.rest)
                numbers.append(number)
                self.pending.clear()
            else:
                self.pending.append(line + "\n")
        return PointLines(kept, above, numbers)

    @property
    def rest(self) -> str:
        """The text since the last point."""
        return "".join(self.pending)


def split_lines(lines: Iterable[str]) -> list[str]:
    """Lines or blocks of text as single lines without their endings."""
    text = "".join(lines)
    return text.removesuffix("\n").split("\n") if text else []


def lines_of(chunk: Cloud) -> list[str]:
    """The lines that its points were read from. Plain ones may be held as bytes."""
    return [line if type(line) is str else line.decode() for line in chunk.raw["line"].tolist()]


def as_text(lines: list[str], chunk: Cloud | None = None) -> str:
    """`lines` with their endings, and with the text that stood between the rows of `chunk`."""
    if chunk is not None and any(above := chunk.raw["above"].tolist()):
        lines = [before + line for before, line in zip(above, lines, strict=True)]
    return "\n".join([*lines, ""])
