"""Writing any point file, from a cloud of any origin."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planish.core.arrays import Array
from planish.core.errors import InputError, LossWarning, MissingExtraError, WriteError
from planish.core.files import as_path, replacing
from planish.core.threads import SERIAL, ThreadPool, thread_count
from planish.geometry.cloud import Cloud, as_points, check_vertex_indices, triangles
from planish.io.chunking import spans
from planish.io.crs import differ, in_units, system, units_of
from planish.io.names import find, with_common_names
from planish.io.output import Extent, Output, ValueRange, is_number
from planish.io.registry import check_las_format, format_of, is_copc


class Export:
    """Two passes over a cloud: `survey` each chunk, then `write` them.

    A `crs` takes the place of all that the cloud's file says of its system and units.
    """

    def __init__(self, path: Path, crs: str | None = None, las_format: int | None = None) -> None:
        try:
            self.format = format_of(path)
            self._writer = import_module(f"planish.io.{self.format.writer}")
        except ValueError as error:
            raise WriteError(f"cannot write {path}: {error}") from error
        except MissingExtraError as error:
            raise MissingExtraError(f"cannot write {path}: {error}") from error
        if las_format is not None and self.format.name != "LAS":
            raise InputError(f"{path} is neither LAS nor LAZ, so it has no point format")
        self.path, self._crs, self._las_format = path, crs, las_format
        self._types: dict[str, np.dtype] = {}
        self._ranges: dict[str, ValueRange] = {}

    def is_native(self, cloud: Cloud) -> bool:
        """Whether the cloud was read from the format that is being written."""
        return cloud.origin is not None and cloud.origin.format == self.format.name

    def has_legacy_classes(self, cloud: Cloud) -> bool:
        """Whether the output stays in one of LAS's point formats 0 to 5."""
        converted = self._las_format or is_copc(self.path) or not self.is_native(cloud)
        return self.format.name == "LAS" and not (converted or "scanner_channel" in cloud.fields)

    def unit_factors(self, cloud: Cloud) -> Array:
        """[3]: what x, y and z are multiplied by, for a format that allows only metres."""
        horizontal, vertical = units_of(cloud, self._crs)
        if not self.format.metres or self.is_native(cloud):
            return np.ones(3)
        return np.array([horizontal or 1, horizontal or 1, vertical or horizontal or 1])

    def _with_target_fields(self, chunk: Cloud) -> Cloud:
        """A chunk of another format gets the common field names, and loses its own metadata."""
        chunk = replace(chunk, crs=self._crs or chunk.crs)
        if self.is_native(chunk):
            return chunk
        fields = with_common_names(chunk.origin.portable(chunk)) if chunk.origin else chunk.fields
        # From one text table to another, unchanged values are copied as they were written.
        lines = self.format.writer == "text.writer" and "line" in chunk.raw
        return replace(chunk, fields=fields, origin=None, raw=chunk.raw if lines else {})

    def name_for(self, common: str, cloud: Cloud) -> str:
        """The name under which to store the field `common`: the cloud's for it, or the format's."""
        own = self.format.names.get(common) if self.is_native(cloud) else None
        return find(cloud.fields, common) or own or common

    def survey(self, chunk: Cloud) -> None:
        """Gather each field's type and range. A text column may show its type only late."""
        for name, values in self._with_target_fields(chunk).fields.items():
            self._types[name] = np.promote_types(self._types.get(name, values.dtype), values.dtype)
            if is_number(values):
                self._ranges[name] = self._ranges.get(name, ValueRange()).including(values)

    def forget(self, name: str) -> None:
        """The field will be written with other values than were surveyed."""
        self._types.pop(name, None)
        self._ranges.pop(name, None)

    def _with_surveyed_types(self, chunk: Cloud) -> Cloud:
        chunk = self._with_target_fields(chunk)
        fields = {
            n: v.astype(self._types.get(n, v.dtype), copy=False) for n, v in chunk.fields.items()
        }
        return replace(chunk, fields=fields)

    def write(
        self,
        chunks: Iterable[Cloud],
        extent: Extent,
        resolution: Array | None,
        run: str | None = None,
        pool: ThreadPool = SERIAL,
    ) -> Output:
        """Write the file, and return its notes and losses. The arguments are as in `Output`."""
        rest = iter(chunks)
        first = next(rest)
        with replacing(self.path) as partial:
            typed = map(self._with_surveyed_types, chain([first], rest))
            template = self._with_surveyed_types(first.part(slice(0)))
            output = Output(
                partial, self.path, template, typed, extent, self._ranges, resolution, first.origin
            )
            output.run, output.las_format, output.pool = run, self._las_format, pool
            if not self.is_native(first):
                self._convert_units(output, first)
            if output.crs and not self.format.crs:
                output.losses.append("the coordinate reference system")
            if first.faces is not None and not self.format.faces:
                output.losses.append("the faces")
            try:
                self._writer.write(output)
            except (ValueError, OverflowError) as error:
                raise WriteError(f"cannot write {self.path}: {error}") from error
        if first.origin and not self.is_native(first):  # a reader may find more as it goes
            output.losses[:0] = first.origin.records
        return output

    def _convert_units(self, output: Output, cloud: Cloud) -> None:
        """Convert to metres for a format that allows nothing else."""
        if not self.format.crs:
            return
        if not self.format.metres:
            if (known := system(output.crs)) and differ(known.metres, units_of(cloud, self._crs)):
                output.notes.append(
                    "the input states other units than its coordinate system has. "
                    "If the system is wrong, give --crs"
                )
            return
        if ((factors := self.unit_factors(cloud)) == 1).all():
            return
        output.notes.append(f"coordinates are converted to metres, as {self.format.name} requires")
        output.chunks = (replace(chunk, xyz=chunk.xyz * factors) for chunk in output.chunks)
        output.extent = output.extent.scaled(factors)
        output.resolution = None if output.resolution is None else output.resolution * factors
        output.template.crs = output.crs and in_units(output.crs, (1.0, 1.0))


def write(
    path: str | os.PathLike[str], cloud: Cloud | ArrayLike, *, las_format: int | None = None
) -> list[str]:
    """Store a cloud, an (N, 3) array or laspy's points in the format that the extension names.

    Returns notes on how it was stored. What the format cannot hold gives a `LossWarning`.
    """
    check_las_format(las_format)
    export, extent = Export(as_path(path, "the path"), las_format=las_format), Extent()
    cloud = _checked(_as_cloud(cloud))
    export.survey(cloud)
    extent.add(cloud.xyz)
    with ThreadPool(thread_count(None)) as pool:
        output = export.write(map(cloud.part, spans(len(cloud))), extent, None, pool=pool)
    if output.losses:
        warnings.warn(f"{path} cannot hold: {'; '.join(output.losses)}", LossWarning, stacklevel=2)
    return output.notes


def _as_cloud(points: Any) -> Cloud:
    if isinstance(points, Cloud):
        return points
    if any(kind.__module__.startswith("laspy.") for kind in type(points).__mro__):
        from planish.io.las.reader import from_laspy

        return from_laspy(points)
    return Cloud(as_points(points))


def _checked(cloud: Cloud) -> Cloud:
    xyz, fields = as_points(cloud.xyz), {n: np.asarray(v) for n, v in cloud.fields.items()}
    for name, values in fields.items():
        if values.shape[:1] != (len(xyz),):
            raise InputError(f"field '{name}' has shape {values.shape}, for {len(xyz)} points")
    if any(len(values) != len(xyz) for values in cloud.raw.values()):
        raise InputError("the number of points has changed: choose rows with cloud[rows]")
    if cloud.faces is not None:
        check_vertex_indices(triangles(cloud.faces), len(xyz))
    return replace(cloud, xyz=xyz, fields=fields)
