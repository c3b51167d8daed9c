"""NumPy's NPY, as `numpy.lib.format` specifies it.

The array is [n, 3 or more], an organised cloud [height, width, 3 or more], or a structured array
with the fields x, y and z.
"""

import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud, Origin
from planish.io.chunking import spans
from planish.io.columns import ColumnNames, Columns
from planish.io.inference import ColumnSample, axes_by_values
from planish.io.leftover import uncounted_note
from planish.io.names import axes, check_width, unique_names
from planish.io.output import Output, column, coordinate_columns, is_number

_SAMPLE = 1000  # rows that show which columns are the coordinates
# An array with one of these numbers of rows, and more columns than this, is a transposed cloud.
_USUAL_WIDTHS, _WIDEST = (3, 4, 6), 64


@dataclass(kw_only=True)
class NpyOrigin(Origin):
    dtype: np.dtype
    grid: tuple[int, ...]  # the shape without the axis of columns
    columns: Columns


def _columns(array: Array, stated: ColumnNames) -> Columns:
    names = array.dtype.names or ()
    width = len(names) or array.shape[-1]
    check_width(width)
    if stated:
        if names:
            raise ValueError("it names its own fields. Leave out --columns")
        return Columns.stated(stated, width)
    if names:
        check_width(sum(prod(array.dtype[name].shape) for name in names))
        return Columns([*names], [names.index(name) for name in axes(names)])
    found = [0, 1, 2]
    if array.ndim == 2 and width > 3:
        start = np.array(array[:_SAMPLE], np.float64)
        found = axes_by_values(dict(enumerate(map(ColumnSample, start.T))))
    note = f"x, y and z are taken from the columns {found[0] + 1} to {found[2] + 1}"
    return Columns(unique_names([""] * width), found, (note,) if found[0] else ())


def _memory_map(path: Path) -> Array:
    try:
        return npy.open_memmap(path, "r")
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("its header is damaged") from error


def read(path: Path, stated: ColumnNames = None) -> Iterator[Cloud]:
    array = _memory_map(path)
    dtype, names = array.dtype, array.dtype.names
    if not names and not (is_number(array) and array.ndim in (2, 3) and array.shape[-1] >= 3):
        raise ValueError(f"it holds {array.shape} of {dtype}, and points are rows of x, y and z")
    if not names and array.ndim == 2 and len(array) in _USUAL_WIDTHS and array.shape[1] > _WIDEST:
        raise ValueError(f"its shape is {array.shape}, and points are rows. Save its transpose")
    grid = array.shape if names else array.shape[:-1]
    columns = _columns(array, stated)
    spare = path.stat().st_size - getattr(array, "offset", 0) - array.nbytes
    origin = NpyOrigin(
        format="NPY",
        description=f"NPY, {array.shape} of {'records' if names else dtype}",
        records=["the grid's shape"] * (len(grid) > 1),
        notes=[*columns.notes, *[uncounted_note(spare, "bytes")] * bool(spare and array.size)],
        organised=len(grid) > 1,
        degrees=columns.degrees,
        metres=columns.metres,
        columns=columns,
        dtype=dtype,
        grid=grid,
    )
    for rows in spans(prod(grid)):
        # A new map for each chunk lets go of the pages behind it.
        part = _memory_map(path).reshape(prod(grid), *array.shape[len(grid) :])[rows]
        if names:
            fields = {
                name: np.array(part[name], dtype[name].base.newbyteorder("=")) for name in names
            }
            xyz = np.stack([fields.pop(name) for name in axes(names)], 1, dtype=np.float64)
        else:
            native = dtype.newbyteorder("=")
            fields = {
                name: np.array(part[:, at], native)
                for at, name in enumerate(columns.names)
                if at not in columns.axes
            }
            xyz = np.stack([part[:, at] for at in columns.axes], 1, dtype=np.float64)
        yield Cloud(xyz, fields, origin=origin)


def write(output: Output) -> None:
    """A plain array stays one. Any other cloud with fields becomes records."""
    origin, fields, count = output.template.origin, output.template.fields, output.extent.count
    own = origin if isinstance(origin, NpyOrigin) else None
    source_type: np.dtype[Any] = own.dtype if own else np.dtype(np.float64)
    grid = own.grid if own and prod(own.grid) == count else (count,)
    names = [own.columns.names[at] for at in own.columns.axes] if own else [*"xyz"]
    coordinate_type = output.coordinate_type(
        source_type[names[0]] if source_type.names else source_type
    )
    plain = not source_type.names and (own is not None or not fields)
    sources = output.columns() if plain else {}
    if plain:
        dtype = np.result_type(coordinate_type, *(fields[name] for name, _ in sources.values()))
        order = dict.fromkeys([*(own.columns.names if own else ()), *names, *sources])
        record = np.dtype([(name, dtype) for name in order if name in names or name in sources])
        shape = (*grid, 3 + len(sources))
    else:
        parts = dict.fromkeys(names, coordinate_type)
        for name, values in fields.items():
            if values.dtype.kind in "OT" or name in names:
                output.losses.append(f"field '{name}'")
            else:
                parts[name], sources[name] = np.dtype((values.dtype, values.shape[1:])), (name, ())
        order = dict.fromkeys([*(source_type.names or ()), *parts])
        dtype = record = np.dtype([(name, parts[name]) for name in order if name in parts])
        shape = grid
    with output.path.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_2_0(file, header)
        for chunk in output.chunks:
            records = np.empty(len(chunk), record)
            for name, values in coordinate_columns(chunk, {n: record[n] for n in names}).items():
                records[name] = values
            for name, source in sources.items():
                records[name] = column(chunk, source)
            file.write(records.view(np.uint8).data)
