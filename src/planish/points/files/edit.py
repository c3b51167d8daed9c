"""Turning a model's estimates into the changes to a file's points."""

from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array, lengths
from planish.geometry import neighbours
from planish.geometry.cloud import Cloud, Origin
from planish.io.frame import Frame
from planish.io.names import NORMALS, unused
from planish.io.writing import Export
from planish.points.capture.classes import HIGH_NOISE, LOW_NOISE
from planish.points.moves import allowed
from planish.points.options import Options


@dataclass
class Change:
    xyz: Array  # NaN for an outlier that is removed from a grid
    moves: Array  # in the frame's unit, along the file's axes
    distance: Array
    outlier: Array
    kept: Array | slice


@dataclass
class Editor:
    options: Options
    frame: Frame
    export: Export
    template: Cloud
    sample: Array  # of the whole cloud

    def __post_init__(self) -> None:
        native = self.template.origin if self.export.is_native(self.template) else None
        self._origin = native or Origin()
        self.steps = self._origin.steps
        taken = [name.rpartition(":")[2] for name in self.template.fields]  # less E57's prefixes
        self._names = {name: self.export.name_for(name, self.template) for name in NORMALS}
        self._names |= {name: unused(name, taken) for name in ("displacement", "noise", "outlier")}
        self._classes = None
        if self.options.outliers == "mark" and self.export.format.name == "LAS":
            self._classes = self.export.name_for("classification", self.template)
        for name in NORMALS if "normals" in self.options.add else ():
            self.export.forget(self._names[name])
            self.export.forget(name)

    def change(self, points: Array, estimates: Array) -> Change:
        moves = allowed(points, estimates["move"], self.frame, self.options, self.steps)
        xyz = points + moves
        if limits := self._origin.limits:
            np.minimum(np.maximum(xyz, limits[0], out=xyz), limits[1], out=xyz)
        outlier = estimates["stray"] > 0.5
        removes = self.options.outliers == "remove"
        if removes and self._origin.organised:
            xyz[outlier] = np.nan
        kept = ~outlier if removes and not self._origin.organised else slice(None)
        moves *= self.frame.lengths(points)
        return Change(xyz, moves, lengths(moves), outlier, kept)

    def edited(self, chunk: Cloud, estimates: Array, change: Change) -> Cloud:
        fields, add = dict(chunk.fields), self.options.add

        if "normals" in add:
            fields |= self._normals(chunk, estimates)
        if "displacement" in add:
            fields[self._names["displacement"]] = change.distance.astype(np.float32)
        if "noise" in add:
            fields[self._names["noise"]] = estimates["noise"]
        if self._classes:
            classes = fields.get(self._classes, np.zeros(len(chunk), np.uint8))
            fields[self._classes] = classes = classes.copy()
            classes[change.outlier] = self._noise_classes(chunk.xyz[change.outlier])
        elif self.options.outliers == "mark":
            fields[self._names["outlier"]] = change.outlier.astype(np.uint8)
        return replace(chunk, xyz=change.xyz, fields=fields).part(change.kept)

    def _noise_classes(self, outliers: Array) -> Array | int:
        """High noise lies above the points around it. LAS has that class from point format 6 on."""
        legacy = self._origin.format == "LAS" and "scanner_channel" not in self.template.fields
        if legacy or not len(outliers):
            return LOW_NOISE
        around = neighbours.nearest(self.sample * (1, 1, 0), 15, outliers * (1, 1, 0))[0]
        level = np.median(self.sample[around, 2], axis=1)
        return np.where(outliers[:, 2] > level, HIGH_NOISE, LOW_NOISE)

    def _normals(self, chunk: Cloud, estimates: Array) -> dict[str, Array]:
        """They point to the side of the file's own normals, or else upwards."""
        normals, names = (
            self.frame.local(chunk.xyz, estimates["normal"]),
            [self._names[n] for n in NORMALS],
        )
        side, dtype = normals[:, 2], np.dtype(np.float32)
        if all(name in chunk.fields for name in names):
            before = np.column_stack([chunk.fields[name] for name in names])
            normals = np.where(normals.any(1, keepdims=True), normals, before)
            side, dtype = (
                np.einsum("ij,ij->i", normals, before),
                np.promote_types(before.dtype, dtype),
            )
        normals = np.where(side[:, None] < 0, -normals, normals).astype(dtype)
        return dict(zip(names, normals.T, strict=True))
