"""Writing tables of points."""

import numpy as np

from planish.cloud import Cloud
from planish.formats.names import COLOURS
from planish.formats.output import Output, column
from planish.formats.text.cells import Column, Dialect, open_text
from planish.formats.text.layout import uncommented
from planish.formats.text.reader import TableOrigin, is_count
from planish.formats.text.rows import as_text, stripped

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def write(output: Output) -> None:
    origin = output.template.origin
    if isinstance(origin, TableOrigin):
        _rewrite(output, origin)
    elif output.suffix == ".pts":
        _write_pts(output)
    else:
        _write_new(output)


def coordinates(output: Output, chunk: Cloud) -> list[Column]:
    return [Column(v, None, d) for v, d in zip(chunk.xyz.T, output.decimals(), strict=True)]


def _write_new(output: Output) -> None:
    """Only CSV and TSV have a plain header. Elsewhere it is a comment, which most readers skip."""
    dialect = Dialect(_DELIMITERS.get(output.suffix))
    sources = output.columns(forbidden=r"[\r\n]" if dialect.delimiter else r"\s", text=True)
    with open_text(output.path, "w", "\n") as file:
        if dialect.delimiter or sources or not output.extent.count:
            header = dialect.joined([[name] for name in [*"xyz", *sources]])
            file.write(("" if dialect.delimiter else "# ") + as_text(header))
        for chunk in output.chunks:
            more = [Column(column(chunk, source)) for source in sources.values()]
            file.write(as_text(dialect.lines(coordinates(output, chunk) + more)))


def scanner_columns(output: Output, chunk: Cloud, coloured: bool, intensity: float) -> list[Column]:
    """The intensity and colour that follow the coordinates in PTS and PTX."""
    values = (
        chunk.fields["intensity"] if output.has("intensity") else np.full(len(chunk), intensity)
    )
    return [Column(values), *map(Column, output.colours(chunk, 255) if coloured else [])]


def _write_pts(output: Output) -> None:
    coloured = output.narrow_colours()
    output.only(["intensity", *COLOURS * coloured])
    bare = not coloured and not output.has("intensity")
    with open_text(output.path, "w", "\n") as file:
        file.write(f"{output.extent.count - output.extent.missing}\n")
        for chunk in output.present():
            more = [] if bare else scanner_columns(output, chunk, coloured, 0)
            file.write(as_text(Dialect().lines(coordinates(output, chunk) + more)))


def _rewrite(output: Output, origin: TableOrigin) -> None:
    layout, fields = origin.layout, output.template.fields
    kept = [at for at, name in enumerate(layout.names) if at in layout.axes or name in fields]
    added = output.columns(layout.names, forbidden=r"[\r\n]", text=True)
    decimals = dict(zip(layout.axes, output.decimals(max(layout.decimals, 3)), strict=True))
    head = stripped([origin.head])
    if layout.header is not None and (added or len(kept) < len(layout.names)):
        prefix = head[layout.header].removesuffix(uncommented(head[layout.header]))
        names = [layout.names[at] for at in kept] + list(added)
        head[layout.header] = prefix + layout.dialect.joined([[name] for name in names])[0]
    elif added:
        output.notes.append(f"the last columns are {', '.join(added)}")
    # Without some of its rows, a PTS file becomes one scan, under one count.
    recount = origin.counted and output.extent.count != origin.count
    if recount:
        head = [line for line in head if not is_count(line)] + [str(output.extent.count)]
    with open_text(output.path, "w", origin.newline) as file:
        file.write(origin.mark + as_text(head))
        for chunk in output.chunks:
            columns = [
                Column(chunk.xyz[:, layout.axes.index(at)], at, decimals[at])
                if at in layout.axes
                else Column(chunk.fields[layout.names[at]], at)
                for at in kept
            ]
            columns += [Column(column(chunk, source)) for source in added.values()]
            lines = layout.dialect.lines(columns, chunk.raw["line"].tolist())
            file.write(as_text(lines, None if recount else chunk))
        file.write("" if recount else origin.tail)
