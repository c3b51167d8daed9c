"""Reading delimited text: XYZ, CSV, TXT and the like, and Leica's PTS, which has count lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.columns import ColumnNames
from planish.io.registry import format_of
from planish.io.text.cells import (
    kernel_pays,
    newline_of,
    open_text,
    parse_numeric_text,
    parse_table,
)
from planish.io.text.layout import BLANK, DATA, TableLayout, is_data, layout_of
from planish.io.text.rows import TEXT_CHUNK, LinesOrigin, LineSplitter, as_text, split_lines

_SAMPLE = 1000  # lines, within which the points must start
_COUNT = rf"[{BLANK}]*\d+[{BLANK}]*\Z"
_PTS_ROW = re.compile(rf"(?!{_COUNT}){DATA}").match
is_count = re.compile(_COUNT).match


@dataclass(kw_only=True)
class TableOrigin(LinesOrigin):
    layout: TableLayout
    byte_order_mark: str  # or empty
    has_counts: bool  # whether lines give the number of points that follow, as in PTS
    count: int = 0  # known once the file has been read


def read(path: Path, stated: ColumnNames = None) -> Iterator[Cloud]:
    with open_text(path) as file:
        lines = split_lines(islice(file, _SAMPLE))
        byte_order_mark = "\ufeff" * lines[0].startswith("\ufeff")
        lines[0] = lines[0].removeprefix(byte_order_mark)
        pts = path.suffix.lower() == ".pts"
        layout = layout_of(lines, stated, [0, 1, 2] if pts else None)
        names, axes = layout.columns.names, layout.columns.axes
        head, lines = lines[: layout.first], lines[layout.first :]
        counts = [line for line in head if is_count(line)] if pts else []
        titled = any(
            s.strip(BLANK) and s not in counts for at, s in enumerate(head) if at != layout.header
        )
        origin = TableOrigin(
            format=format_of(path).name,
            description=f"text, {len(names)} columns",
            records=["the text above the points"] * titled,
            notes=[*layout.columns.notes],
            degrees=layout.columns.degrees,
            metres=layout.columns.metres,
            newline=newline_of(file),
            head=as_text(head),
            layout=layout,
            byte_order_mark=byte_order_mark,
            has_counts=bool(counts),
        )
        splitter = LineSplitter(is_data, layout.first + 1)
        size = TEXT_CHUNK * (1 + int(np.median([len(line) for line in lines or [""]])))
        by_kernel = kernel_pays(path.stat().st_size)
        text = as_text(lines) + file.read(size) + file.readline()
        while True:
            plain = by_kernel and not splitter.pending
            if plain and (found := parse_numeric_text(layout.dialect, text, len(names), axes)):
                columns, raw = found[0], {"line": found[1], "above": np.zeros(len(found[1]), "U1")}
                splitter.number += len(found[1])
            else:
                # Only then is the slower test for a row needed.
                hashed = layout.has_point_names and "#" in text
                splitter.is_row = _PTS_ROW if counts else layout.is_row if hashed else is_data
                rows = splitter.split(split_lines([text]))
                with rows.naming_lines():
                    columns = parse_table(layout.dialect, rows.lines, len(names), axes)
                raw, between = rows.raw, "".join(rows.above)
                _note_comments(origin, between, rows.lines if hashed else [])
                if counts:
                    counts += filter(is_count, between.splitlines())
            xyz = np.column_stack([columns[at] for at in axes])
            fields = {name: columns[at] for at, name in enumerate(names) if at not in axes}
            origin.count += len(xyz)
            yield Cloud(xyz, fields, origin=origin, raw=raw)
            if not (text := file.read(size) + file.readline()):
                break
    origin.tail = splitter.rest
    _note_comments(origin, origin.tail, [])
    claimed = sum(
        int(line.strip(BLANK)) for line in [*counts, *filter(is_count, origin.tail.splitlines())]
    )
    if counts and claimed > origin.count:
        raise ValueError(f"it claims {claimed:,} points, and holds {origin.count:,}")
    if counts and claimed < origin.count:
        origin.notes.append(f"it claims {claimed:,} points, and all its {origin.count:,} are read")


def _note_comments(origin: TableOrigin, between: str, rows: list[str]) -> None:
    """Say which way the lines went that could be either a comment or a point."""
    comments = [line for line in between.splitlines() if line.strip(BLANK) and not is_count(line)]
    hashed = any(row.startswith("#") for row in rows)
    commented_out = any(map(origin.layout.looks_like_point, comments))
    for entries, entry, applies in (
        (origin.records, "the comments among the points", bool(comments)),
        (origin.notes, "rows whose name starts with # are taken as points", hashed),
        (origin.notes, "points with a # in front are taken as comments", commented_out),
    ):
        if applies and entry not in entries:
            entries.append(entry)
