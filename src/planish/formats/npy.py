"""NumPy's NPY: rows of x, y, z and more, an image of such rows, or records with named fields."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from planish.cloud import Cloud, Origin
from planish.formats.names import axes
from planish.formats.output import Output, column, is_number, spans


@dataclass(kw_only=True)
class NpyOrigin(Origin):
    dtype: np.dtype
    grid: tuple[int, ...]


def read(path: Path) -> Iterator[Cloud]:
    array = npy.open_memmap(path, "r")
    dtype, names = array.dtype, array.dtype.names
    if not names and not (is_number(array) and array.ndim in (2, 3) and array.shape[-1] >= 3):
        raise ValueError(f"it holds {array.shape} of {dtype}, and points are rows of x, y and z")
    if not names and array.ndim == 2 and len(array) in (3, 4, 6) and array.shape[1] > 64:
        raise ValueError(f"its shape is {array.shape}, and points are rows. Save its transpose")
    grid = array.shape if names else array.shape[:-1]
    origin = NpyOrigin(
        format="NPY",
        description=f"NPY, {array.shape} of {'records' if names else dtype}",
        records=["the grid's shape"] * (len(grid) > 1),
        gridded=len(grid) > 1,
        dtype=dtype,
        grid=grid,
    )
    for rows in spans(prod(grid)):
        # A new map for each chunk lets go of the pages behind it.
        part = npy.open_memmap(path, "r").reshape(prod(grid), *array.shape[len(grid) :])[rows]
        if names:
            fields = {
                name: np.array(part[name], dtype[name].base.newbyteorder("=")) for name in names
            }
            xyz = np.stack([fields.pop(name) for name in axes(names)], 1, dtype=np.float64)
        else:
            native = dtype.newbyteorder("=")
            fields = {
                f"column{at + 1}": np.array(part[:, at], native) for at in range(3, part.shape[1])
            }
            xyz = np.array(part[:, :3], np.float64, order="C")
        yield Cloud(xyz, fields, origin=origin)


def write(output: Output) -> None:
    """A plain array stays one. Any other cloud with fields becomes records."""
    origin, fields, count = output.template.origin, output.template.fields, output.extent.count
    own = origin if isinstance(origin, NpyOrigin) else None
    before: np.dtype[Any] = own.dtype if own else np.dtype(np.float64)
    grid = own.grid if own and prod(own.grid) == count else (count,)
    names = axes(before.names or "xyz")
    kind = output.coordinate_type(before[names[0]] if before.names else before)
    plain = not before.names and (own is not None or not fields)
    sources = output.columns() if plain else {}
    if plain:
        dtype = np.result_type(kind, *(fields[name] for name, _ in sources.values()))
        shape, record = (
            (*grid, 3 + len(sources)),
            np.dtype([(n, dtype) for n in [*names, *sources]]),
        )
    else:
        parts = dict.fromkeys(names, kind)
        for name, values in fields.items():
            if values.dtype.kind in "OT" or name in names:
                output.losses.append(f"field '{name}'")
            else:
                parts[name], sources[name] = np.dtype((values.dtype, values.shape[1:])), (name, ())
        order = dict.fromkeys([*(before.names or ()), *parts])
        dtype = record = np.dtype([(name, parts[name]) for name in order if name in parts])
        shape = grid
    with output.path.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_2_0(file, header)
        for chunk in output.chunks:
            records = np.empty(len(chunk), record)
            for name, values in zip(names, chunk.xyz.T, strict=True):
                records[name] = values if record[name].kind == "f" else values.round()
            for name, source in sources.items():
                records[name] = column(chunk, source)
            file.write(records.tobytes())
