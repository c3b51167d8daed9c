"""A point cloud with its file's fields and metadata, and polygon faces over its points."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.notebook import table


@dataclass(kw_only=True)
class Origin:
    """A cloud's provenance: its file's metadata. Each format extends it, and writes it back."""

    format: str = ""
    description: str = ""  # for people, such as "LAZ 1.4, point format 6"
    records: list[str] = field(default_factory=list)  # names of metadata that a conversion loses
    # What the reader inferred or found amiss. Complete once the whole file has been read.
    notes: list[str] = field(default_factory=list)
    history: list[str] = field(default_factory=list)  # planish's runs, as in `io.history`
    organised: bool = False  # an organised cloud: a point's row number gives its pixel
    indexed: bool = False  # faces or other records refer to points by row number
    limits: tuple[Array, Array] | None = None  # the least and greatest x, y, z that can be stored
    steps: Array | None = None  # [3]: the quantisation step of x, y and z, such as LAS's scale
    degrees: bool = False  # x and y are longitude and latitude
    # Metres per horizontal unit and per vertical unit, where the file states them.
    metres: tuple[float | None, float | None] = (None, None)
    # [scans, 3] float64: where the sensor stood, in the cloud's coordinates; NaN if not stated.
    # A point's scan is `Cloud.raw["scan"]` where that exists, or else 0.
    viewpoints: Array | None = None
    standard_time: bool = False  # `gps_time` is adjusted standard GPS time, not that of a week

    def portable(self, chunk: Cloud) -> dict[str, Array]:
        """The fields of `chunk` with the meaning that they have in other formats."""
        return chunk.fields


@dataclass(eq=False)
class Cloud:
    """Points, with a row in each of the `fields` for each row of `xyz`."""

    xyz: Array  # [n, 3] float64; NaN where the file has no point
    fields: dict[str, Array] = field(default_factory=dict)
    crs: str | None = None  # WKT, or a code such as "EPSG:32633"
    faces: Array | None = None  # rows of `xyz`: [f, corners], or f arrays if the polygons differ
    origin: Origin | None = None
    raw: dict[str, Array] = field(default_factory=dict)  # per point, for its format's writer alone

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, fields: {', '.join(self.fields) or 'none'})"

    def _repr_html_(self) -> str:
        """The first rows, for a notebook."""
        head = self.part(slice(5))
        columns = dict(zip("xyz", head.xyz.T, strict=True)) | head.fields
        return table(f"{len(self):,} points", columns, *zip(*columns.values(), strict=True))

    def __getitem__(self, rows: slice | Array) -> Cloud:
        """Those rows, without the faces, grid or other records that go by row number."""
        cloud, origin = replace(self.part(rows), faces=None), self.origin
        if origin and (origin.indexed or origin.organised):
            cloud.origin = Origin(
                records=origin.records,
                notes=origin.notes,
                history=origin.history,
                degrees=origin.degrees,
                metres=origin.metres,
                viewpoints=origin.viewpoints,
            )
            cloud.raw = {name: values for name, values in cloud.raw.items() if name == "scan"}
        return cloud

    def part(self, rows: slice | Array) -> Cloud:
        """Those rows as a chunk of the whole, to which its faces still refer."""
        return replace(
            self,
            xyz=self.xyz[rows],
            fields={name: values[rows] for name, values in self.fields.items()},
            raw={name: values[rows] for name, values in self.raw.items()},
        )

    @classmethod
    def join(cls, chunks: Sequence[Cloud]) -> Cloud:
        """The chunks of one file as one cloud."""
        first = chunks[0]
        if len(chunks) == 1:
            return first
        return replace(
            first,
            xyz=np.concatenate([chunk.xyz for chunk in chunks]),
            fields={n: np.concatenate([chunk.fields[n] for chunk in chunks]) for n in first.fields},
            raw={n: np.concatenate([chunk.raw[n] for chunk in chunks]) for n in first.raw},
        )


def as_points(points: ArrayLike) -> Array:
    """`points` as an [n, 3] float64 array."""
    try:
        array = np.asarray(points)
    except ValueError as error:
        raise InputError(f"points must be an (N, 3) array of numbers: {error}") from error
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.dtype.kind not in "fiu" or array.ndim != 2 or array.shape[1] != 3:
        raise InputError(
            f"points must be an (N, 3) array of numbers, not {array.shape} of {array.dtype}"
        )
    return np.ascontiguousarray(array, np.float64)


def polygons(rows: Sequence[Array]) -> Array:
    """Lists of numbers as a two-dimensional array, or as an array of arrays if lengths differ."""
    if len({len(row) for row in rows}) == 1:
        return np.array(rows)
    return np.fromiter(rows, object, len(rows))


def triangles(faces: Array) -> Array:
    """The fan triangulation [t, 3] of polygons, given as in `Cloud.faces`."""
    groups = [faces]  # each is [polygons, corners]
    if faces.ndim == 1:
        corners = np.array([len(face) for face in faces])
        groups = [np.stack(list(faces[corners == count])) for count in np.unique(corners)]
    fans = [group[:, [0, at - 1, at]] for group in groups for at in range(2, group.shape[1])]
    return np.concatenate([np.empty((0, 3), np.int64), *fans], dtype=np.int64)


def check_vertex_indices(indices: Array, vertex_count: int) -> None:
    """Raise an `InputError` unless all `indices` of faces, in any shape, name a vertex."""
    if indices.size and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise InputError("the faces refer to vertices that do not exist")
