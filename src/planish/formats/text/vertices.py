"""What OBJ and OFF share: a line for each vertex, among lines that are kept as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud, polygons
from planish.formats.output import Output
from planish.formats.text.cells import Column, Dialect, open_text
from planish.formats.text.rows import LinesOrigin, Rows, as_text

BLANKS = Dialect()


@dataclass(kw_only=True)
class MeshOrigin(LinesOrigin):
    keyword: str  # that starts a vertex's line
    names: Sequence[str]  # of the columns after x, y and z
    faces: Array | None = None  # as they were read, and as `head` and `tail` spell them


def vertex_cloud(rows: Rows, origin: MeshOrigin, faces: list[Array]) -> Cloud:
    """`rows` without their keyword. Columns that only some lines have are kept as text."""
    width = 3 + len(origin.names)
    parts = [line.partition("#") for line in rows.lines]
    words = [part[0].split() for part in parts]
    rows.lines = [" ".join(row[:width]) for row in words]
    rests = [
        " ".join(["", *row[width:]]) + (" #" + p[2]) * len(p[1])
        for row, p in zip(words, parts, strict=True)
    ]
    with rows.located():
        cells = BLANKS.columns(rows.lines, width)
        xyz = np.column_stack([BLANKS.floats(each) for each in cells[:3]])
    fields = {name: BLANKS.values(each) for name, each in zip(origin.names, cells[3:], strict=True)}
    if faces and not 0 <= (used := np.concatenate(faces)).min() <= used.max() < len(xyz):
        raise ValueError("its faces refer to vertices that it does not have")
    origin.indexed, origin.faces = origin.indexed or bool(faces), polygons(faces) if faces else None
    raw = rows.raw | {"rest": np.array(rests, object)}
    return Cloud(xyz, fields, faces=origin.faces, origin=origin, raw=raw)


def own_origin(output: Output) -> MeshOrigin | None:
    """The origin, if its lines still describe the cloud."""
    origin, cloud = output.template.origin, output.template
    if not isinstance(origin, MeshOrigin):
        return None
    if origin.faces is cloud.faces and output.has(*origin.names):
        return origin
    output.losses += origin.records
    return None


def rewrite(output: Output, origin: MeshOrigin, head: str) -> None:
    output.only(origin.names)
    with open_text(output.path, "w", origin.newline) as file:
        file.write(head)
        for chunk in output.chunks:
            columns = [Column(chunk.xyz[:, at], at, n) for at, n in enumerate(output.decimals(6))]
            columns += [Column(chunk.fields[name], at) for at, name in enumerate(origin.names, 3)]
            lines = BLANKS.lines(columns, chunk.raw["line"].tolist())
            whole = [origin.keyword + a + b for a, b in zip(lines, chunk.raw["rest"], strict=True)]
            file.write(as_text(whole, chunk))
        file.write(origin.tail)


def write_lines(file: TextIO, keyword: str, columns: Sequence[Column]) -> None:
    file.write(as_text([keyword + line for line in BLANKS.lines(columns)]))
