"""Writing delimited text: over the source's own lines, or as a new table or PTS file."""

from dataclasses import replace

from planish.geometry.cloud import Cloud
from planish.io.intensity import LEICA, intensities
from planish.io.names import COLOURS, common_names
from planish.io.output import Output, column
from planish.io.text.cells import TextColumn, as_lines, open_text
from planish.io.text.dialect import BLANKS, Dialect
from planish.io.text.layout import COLMAP, TableLayout, uncommented
from planish.io.text.reader import TableOrigin, is_count
from planish.io.text.rows import as_text, lines_of, split_lines

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def write(output: Output) -> None:
    origin = output.template.origin
    if isinstance(origin, TableOrigin):
        _rewrite(output, origin)
    elif output.suffix == ".pts":
        _write_pts(output)
    else:
        _write_new(output)


def coordinates(output: Output, chunk: Cloud) -> list[TextColumn]:
    """x, y and z, with the decimal places that the output's precision needs."""
    return [TextColumn(v, None, d) for v, d in zip(chunk.xyz.T, output.decimals(), strict=True)]


def _write_new(output: Output) -> None:
    """Only CSV and TSV have a plain header. Elsewhere it is a comment, which most readers skip."""
    dialect = Dialect(_DELIMITERS.get(output.suffix))
    sources = output.columns(forbidden=r"[\r\n]" if dialect.delimiter else r"\s", text=True)
    # The values of another table keep their spelling.
    source = output.source if "line" in output.template.raw else None
    layout = source.layout if isinstance(source, TableOrigin) else None
    indices = _column_indices(layout) if layout else {}
    with open_text(output.path, "w", "\n") as file:
        if dialect.delimiter or sources or not output.extent.count:
            file.write(
                ("" if dialect.delimiter else "# ") + dialect.line([*"xyz", *sources]) + "\n"
            )
        for chunk in output.chunks:
            columns = coordinates(output, chunk)
            columns += [
                TextColumn(column(chunk, each), indices.get(each[0])) for each in sources.values()
            ]
            if not layout:
                file.write(as_text(as_lines(dialect, columns)))
                continue
            for axis, at in enumerate(layout.columns.axes):
                columns[axis] = replace(columns[axis], source=at)
            file.write(as_text(as_lines(dialect, columns, lines_of(chunk), layout.dialect)))


def _column_indices(layout: TableLayout) -> dict[str, int]:
    """The column of each field, by its common name."""
    names, axes = layout.columns.names, layout.columns.axes
    indices = {name: at for at, name in enumerate(names) if at not in axes}
    return {common: indices[name] for name, common in common_names(indices).items()}


def _write_pts(output: Output) -> None:
    """A count, then x y z, and an intensity if there is one or a colour follows it."""
    coloured = output.has_colours()
    output.drop_fields_except(["intensity", *COLOURS * coloured])
    xyz_only, intensity = (
        not coloured and not output.has("intensity"),
        intensities(output, LEICA, 0),
    )
    with open_text(output.path, "w", "\n") as file:
        file.write(f"{output.extent.count - output.extent.missing}\n")
        for chunk in output.present():
            attributes = [] if xyz_only else [intensity(chunk)]
            attributes += output.colours(chunk, 255) if coloured else []
            file.write(
                as_text(
                    as_lines(BLANKS, [*coordinates(output, chunk), *map(TextColumn, attributes)])
                )
            )


def _rewrite(output: Output, origin: TableOrigin) -> None:
    """Write the source's lines back, with changed values replaced and new fields appended."""
    layout, fields = origin.layout, output.template.fields
    names, axes = layout.columns.names, layout.columns.axes
    kept = [at for at, name in enumerate(names) if at in axes or name in fields]
    added = output.columns(names, forbidden=r"[\r\n]", text=True)
    if layout.columns is COLMAP:  # it would take a further column for a part of the track
        output.losses += [f"field '{name}'" for name in added]
        added = {}
    decimals = dict(zip(axes, output.decimals(max(layout.decimals, 3)), strict=True))
    head = split_lines([origin.head])
    if layout.header is not None and (added or len(kept) < len(names)):
        prefix = head[layout.header].removesuffix(uncommented(head[layout.header]))
        head[layout.header] = prefix + layout.dialect.line([*(names[at] for at in kept), *added])
    elif added:
        output.notes.append(f"the last columns are {', '.join(added)}")
    # Without some of its rows, a PTS file becomes one scan, under one count.
    recount = origin.has_counts and output.extent.count != origin.count
    if recount:
        head = [line for line in head if not is_count(line)] + [str(output.extent.count)]
    with open_text(output.path, "w", origin.newline) as file:
        file.write(origin.byte_order_mark + as_text(head))
        for chunk in output.chunks:
            columns = [
                TextColumn(chunk.xyz[:, axes.index(at)], at, decimals[at])
                if at in axes
                else TextColumn(chunk.fields[names[at]], at)
                for at in kept
            ]
            columns += [TextColumn(column(chunk, source)) for source in added.values()]
            lines = as_lines(layout.dialect, columns, lines_of(chunk))
            file.write(as_text(lines, None if recount else chunk))
        file.write("" if recount else origin.tail)
