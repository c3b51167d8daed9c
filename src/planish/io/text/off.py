"""Geomview's OFF, with normals (NOFF) and colours (COFF), as the Geomview manual describes it.

A keyword and the counts of vertices, faces and edges come first. Then each vertex has a line, and
each face one with its number of corners, their indices from 0, and perhaps a colour.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS, NORMALS
from planish.io.output import Output
from planish.io.text.cells import TextColumn, newline_of, open_text
from planish.io.text.rows import LineSplitter, as_text, split_lines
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
_HEADER = re.compile(
    rf"\ufeff?{_GAP}(?:ST)?(?P<colours>C?)(?P<normals>N?)OFF"
    rf"{_GAP}(?P<vertices>\d+)\s+(?P<faces>\d+)[^\n]*\n?",
    re.IGNORECASE,
)


def read(path: Path) -> Iterator[Cloud]:
    with open_text(path) as file:
        text, newline = file.read(), newline_of(file)
    if not (header := _HEADER.match(text)):
        raise ValueError("it does not start as a text OFF file does")
    count, face_count = int(header["vertices"]), int(header["faces"])
    lines = split_lines([text[header.end() :]])
    bare = without_comments(lines)
    widths = word_counts(bare)
    data_lines = np.flatnonzero(widths)
    if len(data_lines) < count + face_count:
        raise ValueError(f"it is too short for {count:,} vertices and {face_count:,} faces")
    end = data_lines[count - 1] + 1 if count else 0  # of the vertices' lines
    face_lines = data_lines[count : count + face_count]
    splitter = LineSplitter(re.compile(r"\s*[^\s#]").match, header[0].count("\n") + 1)
    rows = splitter.split(lines[:end])
    words = np.array(" ".join([bare[row] for row in face_lines.tolist()]).split(), object)
    starts = np.cumsum(widths[face_lines]) - widths[face_lines]
    sizes = words[starts].astype(np.int64)
    if (spare := widths[face_lines] - 1 - sizes).min(initial=0) < 0:
        raise ValueError("a face has fewer corners than it claims")
    corner_in_face = np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes).repeat(sizes)
    places = (starts + 1).repeat(sizes) + corner_in_face  # in `words`, after each face's size
    width = widths[data_lines[:count]].min() if count else 3
    names = [*NORMALS * len(header["normals"]), *(*COLOURS, "alpha") * len(header["colours"])]
    uncounted = len(data_lines) - count - face_count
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
        start, end = header.span("vertices")
        head = f"{origin.head[:start]}{extent.count}{origin.head[end:]}"
        return rewrite(output, origin, head)
    coloured = output.has_colours()
    normals = NORMALS if output.has(*NORMALS) else ()
    output.drop_fields_except([*COLOURS * coloured, *normals])
    polygons = [] if faces is None else faces.tolist()
    with open_text(output.path, "w", "\n") as file:
        count = extent.count - (0 if polygons else extent.missing)
        file.write(f"{'C' * coloured}{'N' * bool(normals)}OFF\n{count} {len(polygons)} 0\n")
        for chunk in output.chunks if polygons else output.present():
            more = [chunk.fields[name] for name in normals]
            more += [*output.colours(chunk, 255), np.full(len(chunk), 255)] if coloured else []
            write_lines(file, "", [*coordinates(output, chunk), *map(TextColumn, more)])
        file.writelines(" ".join(map(str, [len(face), *face])) + "\n" for face in polygons)
    return None
