"""Wavefront OBJ: `v x y z`, perhaps with `r g b`, and `f` lines. Other lines are kept."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from planish.geometry.cloud import Cloud
from planish.io.names import COLOURS, NORMALS
from planish.io.output import Output
from planish.io.text.cells import TextColumn, newline_of, open_text
from planish.io.text.rows import LineSplitter, split_lines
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

_RECORDS = {
    "vn": "the normals",
    "vt": "the texture coordinates",
    "usemtl": "the materials",
    "l": "the lines",
}
_KEYWORDS = re.compile(r"^[^\S\n]*([^\s#]*)", re.MULTILINE).findall  # one for each line
_strip_texture_and_normal = re.compile(r"/\S*").sub  # of a face's corner, v/vt/vn
_EMPTY = "# no vertices"


def read(path: Path) -> Iterator[Cloud]:
    with open_text(path) as file:
        lines, newline = split_lines(file), newline_of(file)
    lines[0] = lines[0].lstrip("\ufeff")
    keywords = np.array(_KEYWORDS("\n".join(lines)), "O")
    vertices_so_far, used = np.cumsum(keywords == "v"), set(keywords)
    if not (count := vertices_so_far[-1]) and used != {""}:
        raise ValueError("it has no vertex lines")
    at = np.flatnonzero(keywords == "f")
    faces = without_comments([lines[row].lstrip()[1:] for row in at.tolist()])
    sizes = word_counts(faces)
    corners = np.array(_strip_texture_and_normal("", " ".join(faces)).split(), np.int64)
    # Indices count from 1, or if negative back from the last vertex so far.
    corners += np.where(corners < 0, vertices_so_far[at].repeat(sizes), -1)
    splitter = LineSplitter(re.compile(r"\s*v(\s|$)").match)
    rows = splitter.split(lines)
    rows.lines = [line.lstrip()[1:] for line in rows.lines]
    coloured = count and word_counts(without_comments(rows.lines)).min() >= 6
    head = rows.above[0] if count else ""
    rows.above[:1] = [""] * bool(count)
    origin = MeshOrigin(
        format="OBJ",
        description="OBJ",
        records=[record for keyword, record in _RECORDS.items() if keyword in used],
        indexed=bool(used & {"vn", "vt", "l", "p"}),
        newline=newline,
        head=head,
        tail=splitter.rest,
        keyword="v ",
        names=COLOURS if coloured else (),
    )
    yield vertex_cloud(rows, origin, corners, sizes)


def write(output: Output) -> None:
    origin, faces = own_origin(output), output.template.faces
    if origin:
        return rewrite(output, origin, origin.head)
    full = output.colour_maximum()
    normals = NORMALS if output.has(*NORMALS) else ()
    output.drop_fields_except([*COLOURS * bool(full), *normals])
    with open_text(output.path, "w", "\n") as file:
        file.write("" if output.extent.count else _EMPTY + "\n")
        for chunk in output.present() if faces is None else output.chunks:
            colours = (
                [TextColumn(chunk.fields[name] / full, None, 6) for name in COLOURS] if full else []
            )
            write_lines(file, "v ", coordinates(output, chunk) + colours)
            if normals:
                write_lines(file, "vn ", [TextColumn(chunk.fields[name]) for name in normals])
        corner = "{0}//{0}" if normals else "{0}"
        for face in [] if faces is None else faces.tolist():
            file.write(" ".join(["f", *(corner.format(at + 1) for at in face)]) + "\n")
    return None
