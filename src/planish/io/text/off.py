"""Geomview's OFF, with normals (NOFF) and colours (COFF)."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS, NORMALS
from planish.io.output import Output
from planish.io.text.cells import Column, newline_of, open_text
from planish.io.text.rows import Sorter, as_text, stripped
from planish.io.text.vertices import (
    MeshOrigin,
    own_origin,
    rewrite,
    vertex_cloud,
    without_comments,
    word_counts,
    write_lines,
)
from planish.io.text.writer import coordinates

# ModelNet's files have the counts on the keyword's line, with no space between.
_GAP = r"(?:\s|#[^\n]*\n)*"
_HEADER = re.compile(rf"\ufeff?{_GAP}(?:ST)?(C?)(N?)OFF{_GAP}(\d+)\s+(\d+)[^\n]*\n?", re.IGNORECASE)


def read(path: Path) -> Iterator[Cloud]:
    with open_text(path) as file:
        text, newline = file.read(), newline_of(file)
    if not (header := _HEADER.match(text)):
        raise ValueError("it does not start as a text OFF file does")
    count, face_count = int(header[3]), int(header[4])
    lines = stripped([text[header.end() :]])
    bare = without_comments(lines)
    widths = word_counts(bare)
    data = np.flatnonzero(widths)
    if len(data) < count + face_count:
        raise ValueError(f"it is too short for {count:,} vertices and {face_count:,} faces")
    end, at = data[count - 1] + 1 if count else 0, data[count : count + face_count]
    rows = Sorter(re.compile(r"\s*[^\s#]").match, header[0].count("\n") + 1).sort(lines[:end])
    words = np.array(" ".join([bare[row] for row in at.tolist()]).split(), object)
    starts = np.cumsum(widths[at]) - widths[at]
    sizes = words[starts].astype(np.int64)
    if (spare := widths[at] - 1 - sizes).min(initial=0) < 0:
        raise ValueError("a face has fewer corners than it claims")
    places = (starts + 1 - np.cumsum(sizes) + sizes).repeat(sizes) + np.arange(sizes.sum())
    width = widths[data[:count]].min() if count else 3
    names = [*NORMALS * len(header[2]), *(*COLOURS, "alpha") * len(header[1])]
    uncounted = len(data) - count - face_count
    origin = MeshOrigin(
        format="OFF",
        description="OFF",
        records=["the faces' colours"] * bool(spare.any()),
        notes=[f"{uncounted:,} lines that its header does not count are not read"]
        * bool(uncounted),
        newline=newline,
        head=header[0],
        tail=as_text(lines[end:]),
        keyword="",
        names=names[: max(width - 3, 0)],
    )
    yield vertex_cloud(rows, origin, words[places].astype(np.int64), sizes)


def write(output: Output) -> None:
    origin, faces, extent = own_origin(output), output.template.faces, output.extent
    if origin and (header := _HEADER.match(origin.head)):
        head = f"{origin.head[: header.start(3)]}{extent.count}{origin.head[header.end(3) :]}"
        return rewrite(output, origin, head)
    coloured = output.has_colours()
    normals = NORMALS if output.has(*NORMALS) else ()
    output.only([*COLOURS * coloured, *normals])
    polygons = [] if faces is None else faces.tolist()
    with open_text(output.path, "w", "\n") as file:
        count = extent.count - (0 if polygons else extent.missing)
        file.write(f"{'C' * coloured}{'N' * bool(normals)}OFF\n{count} {len(polygons)} 0\n")
        for chunk in output.chunks if polygons else output.present():
            more = [chunk.fields[name] for name in normals]
            more += [*output.colours(chunk, 255), np.full(len(chunk), 255)] if coloured else []
            write_lines(file, "", [*coordinates(output, chunk), *map(Column, more)])
        file.writelines(" ".join(map(str, [len(face), *face])) + "\n" for face in polygons)
    return None
