"""Splitting delimited text into cells, and quoting cells as RFC 4180 does.

Beyond that RFC, the delimiter may be any run of blanks, and numbers may have decimal commas.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

_JOINER = "\0"  # marks the ends of lines or cells while they are handled as one text
_QUOTED = r'"(?:[^"]|"")*"'
_is_quoted = re.compile(rf"\s*{_QUOTED}\s*").fullmatch
_starts_with_fraction = re.compile(r"-?\d+[.,]\d+\s").match


class CellError(ValueError):
    """A fault in one row of a chunk. The reader knows that row's line."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


@cache
def _cell_pattern(delimiter: str | None) -> re.Pattern[str]:
    """A quotation mark that does not enclose a whole cell, such as an inch mark, is plain text."""
    if delimiter is None:
        return re.compile(rf"({_QUOTED}(?!\S)|\S+)")
    mark = re.escape(delimiter)
    return re.compile(rf"(?:^|{mark})( *{_QUOTED} *(?={mark}|$)|[^{mark}]*)")


def unquoted(cells: list[str]) -> list[str]:
    """The cells without enclosing quotation marks, and with doubled ones single."""
    text = _JOINER.join(cells)
    if '"' not in text:
        return cells
    all_quoted = text[0] == text[-1] == '"' and text.count(f'"{_JOINER}"') == len(cells) - 1
    if all_quoted:
        inner = text[1:-1].split(f'"{_JOINER}"')
        if '"' not in "".join(inner) and len(text) > 1:
            return inner
    return [cell.strip()[1:-1].replace('""', '"') if _is_quoted(cell) else cell for cell in cells]


@dataclass(frozen=True)
class Dialect:
    """How one file separates its cells and writes its numbers."""

    delimiter: str | None = None  # None is any run of blanks
    decimal: str = "."
    # The index of a last column of free text, such as a description, which a row may lack.
    # Between blanks, it is the rest of the line.
    text_column: int | None = None

    @property
    def separator(self) -> str:
        return self.delimiter or " "

    def split(self, line: str) -> list[str]:
        return unquoted(self._split(line))

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            cells = line.split(self.delimiter)
        elif self.delimiter and line.startswith(self.delimiter):
            cells = ["", *_cell_pattern(self.delimiter).findall(" " + line)[1:]]
        else:
            cells = _cell_pattern(self.delimiter).findall(line)
        if self.text_column is None or len(cells) < self.text_column:
            return cells
        text = " ".join(cells[self.text_column :])
        # More cells are damage if they have delimiters, or if a coordinate has spilled into them.
        if cells[self.text_column + 1 :] and (self.delimiter or _starts_with_fraction(text)):
            return cells
        return [*cells[: self.text_column], text]

    def columns(self, lines: Sequence[str], width: int) -> list[list[str]]:
        """The cells of each column as they are written, with any quotation marks."""
        # The fast path splits all lines at once, with a marker cell after each to check its width.
        text = f"{self.separator}{_JOINER}{self.separator}".join([*lines, ""])
        if '"' not in text:
            cells = text.split(self.delimiter)[: len(lines) * (width + 1)]
            if cells[width :: width + 1].count(_JOINER) == len(lines):
                return [cells[at :: width + 1] for at in range(width)]
        rows = [self._split(line) for line in lines]
        for row, cells in enumerate(rows):
            if len(cells) != width:
                hint = ". Remove any line break within a cell" * (lines[row].count('"') % 2)
                fault = f"has {len(cells)} columns, where the others have {width}{hint}"
                raise CellError(row, fault)
        return [list(cells) for cells in zip(*rows, strict=True)]

    def is_number(self, cell: str) -> bool:
        try:
            float(cell if self.decimal == "." else self.with_decimal_points([cell])[0])
        except ValueError:
            return False
        return "_" not in cell

    def with_decimal_points(self, cells: list[str]) -> list[str]:
        if self.decimal == "." or not cells:
            return cells
        # Beside decimal commas, a point would group thousands, and is refused.
        return _JOINER.join(cells).replace(".", "?").replace(",", ".").split(_JOINER)

    def quoted(self, cells: list[str]) -> list[str]:
        """The cells, in quotation marks where they need them. Line breaks become spaces."""
        special = ['"', "\n", "\r", *(self.delimiter or " \t")]
        text = _JOINER.join(cells)
        if not any(mark in text for mark in special) and (self.delimiter or all(cells)):
            return cells
        return [
            '"' + " ".join(cell.replace('"', '""').splitlines()) + '"'
            if any(mark in cell for mark in special) or not (self.delimiter or cell)
            else cell
            for cell in cells
        ]

    def line(self, cells: list[str]) -> str:
        return self.separator.join(self.quoted(cells))


BLANKS = Dialect()
