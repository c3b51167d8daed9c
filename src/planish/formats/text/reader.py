"""Reading tables of points: XYZ, CSV, TXT, PTS and the like."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from planish.cloud import Cloud
from planish.formats.registry import format_of
from planish.formats.text.cells import newline_of, open_text
from planish.formats.text.layout import BLANK, DATA, Layout, is_data, layout_of
from planish.formats.text.rows import TEXT_CHUNK, LinesOrigin, Sorter, as_text, stripped

_SAMPLE = 1000  # lines, within which the points must start
_COUNT = rf"[{BLANK}]*\d+[{BLANK}]*\Z"
_PTS_ROW = re.compile(rf"(?!{_COUNT}){DATA}").match
is_count = re.compile(_COUNT).match


@dataclass(kw_only=True)
class TableOrigin(LinesOrigin):
    layout: Layout
    mark: str  # the byte-order mark, if there is one
    counted: bool  # whether lines give the number of points that follow, as in PTS
    count: int = 0  # known once the file has been read


def read(path: Path) -> Iterator[Cloud]:
    with open_text(path) as file:
        lines = stripped(islice(file, _SAMPLE))
        mark = "\ufeff" * lines[0].startswith("\ufeff")
        lines[0] = lines[0].removeprefix(mark)
        layout = layout_of(lines)
        head, lines = lines[: layout.first], lines[layout.first :]
        counts = [line for line in head if is_count(line)] if path.suffix.lower() == ".pts" else []
        titled = any(
            s.strip(BLANK) and s not in counts for at, s in enumerate(head) if at != layout.header
        )
        origin = TableOrigin(
            format=format_of(path).name,
            description=f"text, {len(layout.names)} columns",
            records=["the text above the points"] * titled,
            degrees=layout.degrees,
            metres=layout.metres,
            newline=newline_of(file),
            head=as_text(head),
            layout=layout,
            mark=mark,
            counted=bool(counts),
        )
        sorter = Sorter(_PTS_ROW if counts else is_data, layout.first + 1)
        lines += stripped(islice(file, TEXT_CHUNK))
        while True:
            rows = sorter.sort(lines)
            with rows.located():
                columns = layout.dialect.table(rows.lines, len(layout.names), layout.axes)
            xyz = np.column_stack([columns[at] for at in layout.axes])
            others = (at for at in range(len(columns)) if at not in layout.axes)
            fields = {layout.names[at]: columns[at] for at in others}
            if counts:
                counts += filter(is_count, "".join(rows.above).splitlines())
            origin.count += len(xyz)
            yield Cloud(xyz, fields, origin=origin, raw=rows.raw)
            if not (lines := stripped(islice(file, TEXT_CHUNK))):
                break
    origin.tail = sorter.rest
    claimed = sum(
        int(line.strip(BLANK)) for line in [*counts, *filter(is_count, origin.tail.splitlines())]
    )
    if counts and claimed > origin.count:
        raise ValueError(f"it claims {claimed:,} points, and holds {origin.count:,}")
