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

_MOVE = ("move_x", "move_y", "move_z")


@dataclass
class Change:
    xyz: Array  # NaN for an outlier that is removed from a grid
    moves: Array  # in the frame's unit, along the file's axes
    distance: Array
    outlier: Array  # that is marked or removed
    kept: Array | slice
    held_back: int  # points that would have gone farther but for `max_move`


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
        added = ("displacement", *_MOVE, "noise", "outlier")
        self._names |= {name: unused(name, taken) for name in added}
        self._factors = self.export.unit_factors(self.template)
        limited = self.options.max_move is not None
        self._unlimited = replace(self.options, max_move=None) if limited else None
        self._classes = None
        if self.options.outliers == "mark" and self.export.format.name == "LAS":
            self._classes = self.export.name_for("classification", self.template)
        for name in NORMALS if "normals" in self.options.add else ():
            self.export.forget(self._names[name])
            self.export.forget(name)

    def change(self, points: Array, estimates: Array) -> Change:
        moves = allowed(points, estimates["move"], self.frame, self.options, self.steps)
        xyz, held_back = np.add(points, moves, order="F"), 0
        if self._unlimited:
            free = allowed(points, estimates["move"], self.frame, self._unlimited, self.steps)
            held_back = int(np.count_nonzero(lengths(free - moves)))
        if limits := self._origin.limits:
            np.minimum(np.maximum(xyz, limits[0], out=xyz), limits[1], out=xyz)
        outlier = estimates["stray"] > self.options.outlier_threshold
        outlier &= self.options.outliers != "keep"
        removes = self.options.outliers == "remove"
        if removes and self._origin.organised:
            xyz[outlier] = np.nan
        kept = ~outlier if removes and not self._origin.organised else slice(None)
        moves *= self.frame.lengths(points)
        return Change(xyz, moves, lengths(moves), outlier, kept, held_back)

    def edited(self, chunk: Cloud, estimates: Array, change: Change) -> Cloud:
        fields, add = dict(chunk.fields), self.options.add

        if "normals" in add:
            fields |= self._normals(chunk, estimates)
        for name, values in (("displacement", change.distance), ("noise", estimates["noise"])):
            if name in add:
                fields[self._names[name]] = (values * self._factors[0]).astype(np.float32)
        if "move" in add:
            fields |= self._move(chunk, change)
        if self._classes:
            classes = fields.get(self._classes, np.zeros(len(chunk), np.uint8))
            fields[self._classes] = classes = classes.copy()
            classes[change.outlier] = self._noise_classes(chunk.xyz[change.outlier])
        elif self.options.outliers == "mark":
            fields[self._names["outlier"]] = change.outlier.astype(np.uint8)
        return replace(chunk, xyz=change.xyz, fields=fields).part(change.kept)

    def _move(self, chunk: Cloud, change: Change) -> dict[str, Array]:
        """What was added to each coordinate, in the output's units."""
        with np.errstate(invalid="ignore"):  # a row without a point may be infinite
            move = np.nan_to_num((change.xyz - chunk.xyz) * self._factors).astype(np.float32)
        return {self._names[name]: axis for name, axis in zip(_MOVE, move.T, strict=True)}

    def _noise_classes(self, outliers: Array) -> Array | int:
        """High noise lies above the points around it. LAS has that class from point format 6 on."""
        if self.export.has_legacy_classes(self.template) or not len(outliers):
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
