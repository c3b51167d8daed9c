"""Writing any point file, from a cloud of any origin."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from planish.arrays import Array
from planish.cloud import Cloud, as_points
from planish.errors import InputError, LossWarning, WriteError
from planish.files import replacing
from planish.formats.names import find, with_common_names
from planish.formats.output import Extent, Output, Range, is_number, spans
from planish.formats.registry import format_of


class Export:
    """Two passes over a cloud: `survey` each chunk, then `write` them."""

    def __init__(self, path: Path) -> None:
        if path.name.lower().endswith(".copc.laz"):
            raise WriteError(
                f"cannot write {path}: planish does not make COPC. End the name in .laz"
            )
        try:
            self.format = format_of(path)
        except ValueError as error:
            raise WriteError(f"cannot write {path}: {error}") from error
        self.path = path
        self._types: dict[str, np.dtype] = {}
        self._ranges: dict[str, Range] = {}

    def is_native(self, cloud: Cloud) -> bool:
        return cloud.origin is not None and cloud.origin.format == self.format.name

    def _adapted(self, chunk: Cloud) -> Cloud:
        if self.is_native(chunk):
            return chunk
        fields = with_common_names(chunk.fields) if chunk.origin else chunk.fields
        return replace(chunk, fields=fields, origin=None, raw={})

    def name_for(self, common: str, cloud: Cloud) -> str:
        """The field of `cloud` to store something new in."""
        own = self.format.names.get(common) if self.is_native(cloud) else None
        return find(cloud.fields, common) or own or common

    def survey(self, chunk: Cloud) -> None:
        """A text file's column may show its type only in a later chunk."""
        for name, values in self._adapted(chunk).fields.items():
            self._types[name] = np.promote_types(self._types.get(name, values.dtype), values.dtype)
            if is_number(values):
                self._ranges[name] = self._ranges.get(name, Range()).including(values)

    def forget(self, name: str) -> None:
        """The field will be written with other values than were surveyed."""
        self._types.pop(name, None)
        self._ranges.pop(name, None)

    def _typed(self, chunk: Cloud) -> Cloud:
        chunk = self._adapted(chunk)
        fields = {
            n: v.astype(self._types.get(n, v.dtype), copy=False) for n, v in chunk.fields.items()
        }
        return replace(chunk, fields=fields)

    def write(self, chunks: Iterable[Cloud], extent: Extent, resolution: Array | None) -> Output:
        """Write the file, and return its notes and losses."""
        rest = iter(chunks)
        first = next(rest)
        with replacing(self.path) as partial:
            typed = map(self._typed, chain([first], rest))
            template = self._typed(first.part(slice(0)))
            output = Output(
                partial, self.path.suffix.lower(), template, typed, extent, self._ranges, resolution
            )
            if first.origin and not self.is_native(first):
                output.losses += first.origin.records
            if first.crs and not self.format.crs and not self.is_native(first):
                output.losses.append("the coordinate reference system")
            if first.faces is not None and not self.format.faces:
                output.losses.append("the faces")
            try:
                import_module(f"planish.formats.{self.format.writer}").write(output)
            except (ValueError, OverflowError) as error:
                raise WriteError(f"cannot write {self.path}: {error}") from error
        return output


def write(path: str | os.PathLike[str], cloud: Cloud | ArrayLike) -> list[str]:
    """Store a cloud or an (N, 3) array in the format that the extension names.

    Returns notes on how it was stored. What the format cannot hold gives a `LossWarning`.
    """
    cloud = _checked(cloud if isinstance(cloud, Cloud) else Cloud(as_points(cloud)))
    export, extent = Export(Path(path)), Extent()
    export.survey(cloud)
    extent.add(cloud.xyz)
    output = export.write(map(cloud.part, spans(len(cloud))), extent, None)
    if output.losses:
        warnings.warn(f"{path} cannot hold: {'; '.join(output.losses)}", LossWarning, stacklevel=2)
    return output.notes


def _checked(cloud: Cloud) -> Cloud:
    xyz, fields = as_points(cloud.xyz), {n: np.asarray(v) for n, v in cloud.fields.items()}
    for name, values in fields.items():
        if values.shape[:1] != (len(xyz),):
            raise InputError(f"field '{name}' has shape {values.shape}, for {len(xyz)} points")
    if any(len(values) != len(xyz) for values in cloud.raw.values()):
        raise InputError("the number of points has changed: choose rows with cloud[rows]")
    if cloud.faces is not None and max(map(max, cloud.faces.tolist()), default=-1) >= len(xyz):
        raise InputError("the faces refer to more points than the cloud has")
    return replace(cloud, xyz=xyz, fields=fields)
