"""What OBJ and OFF share: a line for each vertex, among lines that are kept as they are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, check_vertex_indices, polygons
from planish.io.output import Output
from planish.io.text.cells import TextColumn, as_lines, open_text, parse_numeric_table, parse_table
from planish.io.text.dialect import BLANKS
from planish.io.text.rows import LinesOrigin, PointLines, as_text


@dataclass(kw_only=True)
class MeshOrigin(LinesOrigin):
    keyword: str  # that starts a vertex's line
    names: Sequence[str]  # of the columns after x, y and z
    faces: Array | None = None  # as they were read, and as `head` and `tail` spell them


def word_counts(lines: Iterable[str]) -> Array:
    return np.fromiter(map(len, map(str.split, lines)), np.int64)


def without_comments(lines: list[str]) -> list[str]:
    return [line.partition("#")[0] for line in lines] if "#" in "".join(lines) else lines


def vertex_cloud(rows: PointLines, origin: MeshOrigin, corners: Array, sizes: Array) -> Cloud:
    """`rows` without their keyword, and faces of those `sizes` with all `corners` in one array.

    Columns that only some lines have are kept as text.
    """
    width, rests = 3 + len(origin.names), np.full(len(rows.lines), "", object)
    if (columns := parse_numeric_table(BLANKS, rows.lines, width, range(3))) is None:
        for row, line in enumerate(rows.lines):
            text, mark, comment = line.partition("#")
            words = text.split()
            rows.lines[row] = " ".join(words[:width])
            rests[row] = " ".join(["", *words[width:]]) + (" #" + comment) * len(mark)
        with rows.naming_lines():
            columns = parse_table(BLANKS, rows.lines, width, range(3))
    xyz, fields = np.column_stack(columns[:3]), dict(zip(origin.names, columns[3:], strict=True))
    if len(sizes):
        check_vertex_indices(corners, len(xyz))
        alike = (sizes == sizes[0]).all()
        origin.indexed = True
        origin.faces = (
            corners.reshape(len(sizes), -1)
            if alike
            else polygons(np.split(corners, np.cumsum(sizes)[:-1]))
        )
    return Cloud(xyz, fields, faces=origin.faces, origin=origin, raw=rows.raw | {"rest": rests})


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
    """Write the source's lines back, with `head` before them and the vertices updated."""
    output.drop_fields_except(origin.names)
    with open_text(output.path, "w", origin.newline) as file:
        file.write(head)
        for chunk in output.chunks:
            columns = [
                TextColumn(chunk.xyz[:, at], at, n) for at, n in enumerate(output.decimals(6))
            ]
            columns += [
                TextColumn(chunk.fields[name], at) for at, name in enumerate(origin.names, 3)
            ]
            lines = as_lines(BLANKS, columns, chunk.raw["line"].tolist())
            whole = [origin.keyword + a + b for a, b in zip(lines, chunk.raw["rest"], strict=True)]
            file.write(as_text(whole, chunk))
        file.write(origin.tail)


def write_lines(file: TextIO, keyword: str, columns: Sequence[TextColumn]) -> None:
    file.write(as_text([keyword + line for line in as_lines(BLANKS, columns)]))
