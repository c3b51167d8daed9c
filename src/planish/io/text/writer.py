"""Writing tables of points."""

from dataclasses import replace

from planish.geometry.cloud import Cloud
from planish.io.intensity import LEICA, intensities
from planish.io.names import COLOURS, common_names
from planish.io.output import Output, column
from planish.io.text.cells import Column, as_lines, open_text
from planish.io.text.dialect import BLANKS, Dialect
from planish.io.text.layout import COLMAP, Layout, uncommented
from planish.io.text.reader import TableOrigin, is_count
from planish.io.text.rows import as_text, stripped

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
    # The values of another table keep their spelling.
    source = output.source if "line" in output.template.raw else None
    layout = source.layout if isinstance(source, TableOrigin) else None
    places = _places(layout) if layout else {}
    with open_text(output.path, "w", "\n") as file:
        if dialect.delimiter or sources or not output.extent.count:
            file.write(
                ("" if dialect.delimiter else "# ") + dialect.line([*"xyz", *sources]) + "\n"
            )
        for chunk in output.chunks:
            columns = coordinates(output, chunk)
            columns += [
                Column(column(chunk, each), places.get(each[0])) for each in sources.values()
            ]
            if not layout:
                file.write(as_text(as_lines(dialect, columns)))
                continue
            for axis, at in enumerate(layout.columns.axes):
                columns[axis] = replace(columns[axis], source=at)
            file.write(
                as_text(as_lines(dialect, columns, chunk.raw["line"].tolist(), layout.dialect))
            )


def _places(layout: Layout) -> dict[str, int]:
    """The column of each field, by its common name."""
    names, axes = layout.columns.names, layout.columns.axes
    places = {name: at for at, name in enumerate(names) if at not in axes}
    return {common: places[name] for name, common in common_names(places).items()}


def _write_pts(output: Output) -> None:
    coloured = output.has_colours()
    output.only(["intensity", *COLOURS * coloured])
    bare, intensity = not coloured and not output.has("intensity"), intensities(output, LEICA, 0)
    with open_text(output.path, "w", "\n") as file:
        file.write(f"{output.extent.count - output.extent.missing}\n")
        for chunk in output.present():
            more = [] if bare else [intensity(chunk)]
            more += output.colours(chunk, 255) if coloured else []
            file.write(as_text(as_lines(BLANKS, [*coordinates(output, chunk), *map(Column, more)])))


def _rewrite(output: Output, origin: TableOrigin) -> None:
    layout, fields = origin.layout, output.template.fields
    names, axes = layout.columns.names, layout.columns.axes
    kept = [at for at, name in enumerate(names) if at in axes or name in fields]
    added = output.columns(names, forbidden=r"[\r\n]", text=True)
    if layout.columns is COLMAP:  # it would take a further column for a part of the track
        output.losses += [f"field '{name}'" for name in added]
        added = {}
    decimals = dict(zip(axes, output.decimals(max(layout.decimals, 3)), strict=True))
    head = stripped([origin.head])
    if layout.header is not None and (added or len(kept) < len(names)):
        prefix = head[layout.header].removesuffix(uncommented(head[layout.header]))
        head[layout.header] = prefix + layout.dialect.line([*(names[at] for at in kept), *added])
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
                Column(chunk.xyz[:, axes.index(at)], at, decimals[at])
                if at in axes
                else Column(chunk.fields[names[at]], at)
                for at in kept
            ]
            columns += [Column(column(chunk, source)) for source in added.values()]
            lines = as_lines(layout.dialect, columns, chunk.raw["line"].tolist())
            file.write(as_text(lines, None if recount else chunk))
        file.write("" if recount else origin.tail)
