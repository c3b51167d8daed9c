"""Denoising what a program holds in memory. No library is imported unless its object is given."""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.progress import Progress, check_progress, no_progress
from planish.core.threads import ThreadPool, thread_count
from planish.geometry.cloud import Cloud, Origin, as_points
from planish.io.frame import Frame, frame_of
from planish.io.history import as_line
from planish.io.names import axes
from planish.io.units import Length
from planish.points.capture.identification import capture_of
from planish.points.estimation import CapturedRows, Wanted, estimate_cloud
from planish.points.loading import ModelLike, load_model
from planish.points.model.estimate import FEWEST
from planish.points.model.placeholders import sample_of
from planish.points.moves import allowed
from planish.points.options import Options
from planish.points.planes import PlaneFit
from planish.points.provenance import provenance
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers

Rebuild = Callable[[Array], Any]  # the object again, with these coordinates


def denoise(
    points: Any,
    model: ModelLike = None,
    *,
    strength: float = 1.0,
    max_move: Length | None = None,
    sensor: str = "auto",
    noise: Length | None = None,
    classes: Collection[int] | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Any:
    """A copy of `points` without their noise: the same rows in the same order.

    An (N, 3) array comes back as float64, with any further columns as they were. A `Cloud`,
    structured array, tensor, or laspy, Open3D or trimesh object comes back as its own kind, with
    its attributes. Each point goes the share `strength` of the way, and at most `max_move` far.
    `noise` is the sensor's standard deviation.
    """
    asked = Options(
        strength=strength, max_move=max_move, sensor=sensor, noise=noise, classes=classes
    )
    cloud, frame, rebuild = _opened(points)
    model, options = load_model(model), asked.in_unit_of(frame)
    moves = estimates_of(cloud, frame, model, options, threads, progress, Wanted())["move"]
    # Rounding to a file's grid must not carry a point past its limit.
    steps = cloud.origin.steps if cloud.origin and options.longest is not None else None
    moved = np.empty(cloud.xyz.shape)

    def add(rows: slice) -> None:
        points = cloud.xyz[rows]
        np.add(points, allowed(points, moves[rows], frame, options, steps), out=moved[rows])

    with ThreadPool(thread_count(threads)) as pool:
        pool.map_blocks(add, len(moved))
    result = rebuild(moved)
    if isinstance(result, Cloud):
        origin, run = result.origin or Origin(), as_line(provenance(model, asked))
        result.origin = replace(origin, history=[*origin.history, run])
    return result


def estimate(
    points: Any,
    model: ModelLike = None,
    *,
    sensor: str = "auto",
    noise: Length | None = None,
    classes: Collection[int] | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Array:
    """For each point of anything that `denoise` takes, a record of what the model makes of it."""
    options = Options(sensor=sensor, noise=noise, classes=classes)
    cloud, frame, _ = _opened(points)
    options = options.in_unit_of(frame)
    estimates = estimates_of(
        cloud, frame, model, options, threads, progress, Wanted(outliers=True, held_points=True)
    )
    for name in ("move", "normal"):
        estimates[name] = frame.local(cloud.xyz, estimates[name])
    return estimates


def estimate_normals(
    points: Any, *, threads: int | None = None, progress: Progress = no_progress
) -> Array:
    """Unit normals (N, 3) that point upwards, from plane fits. A row without a point gets 0."""
    cloud, frame, _ = _opened(points)
    options = Options(sensor="unknown")
    found = estimates_of(cloud, frame, PlaneFit(), options, threads, progress, Wanted())
    normals = frame.local(cloud.xyz, found["normal"])
    return np.where(normals[:, 2:] < 0, -normals, normals).astype(np.float32, copy=False)


def find_outliers(
    points: Any,
    *,
    threshold: float = Options.outlier_threshold,
    sensor: str = "unknown",
    classes: Collection[int] | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Array:
    """A mask (N,) of the points whose probability of being an outlier is over `threshold`.

    With a `sensor`, or "auto", it also finds flying pixels and snow among the sensor's rays.
    """
    options = Options(outliers="mark", outlier_threshold=threshold, sensor=sensor, classes=classes)
    cloud, frame, _ = _opened(points)
    found = estimates_of(
        cloud, frame, PlaneFit(), options, threads, progress, Wanted(outliers=True)
    )
    return found["stray"] > threshold


def estimates_of(
    cloud: Cloud,
    frame: Frame,
    model: ModelLike,
    options: Options,
    threads: int | None,
    progress: Progress,
    wanted: Wanted,
) -> Array:
    """An `ESTIMATE` for each row, in the metric `frame`."""
    check_progress(progress)
    model, workers = load_model(model), Workers(thread_count(threads))
    capture = capture_of(cloud, frame, options.stated_sensor)
    with TiledCloud(None, workers) as tiled:
        tiled.add(cloud.xyz, capture.context(cloud, options.classes))
        parts = [CapturedRows(capture, 0, len(cloud))]
        estimate_cloud(tiled, parts, frame, model, options.sigma, wanted, progress)
        return tiled.read(0, len(cloud))[1]


def _opened(points: Any) -> tuple[Cloud, Frame, Rebuild]:
    """A `Cloud` or a `LasData` knows its coordinate system. Anything else is taken as Cartesian."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(points).__mro__}
    if isinstance(points, Cloud):
        cloud, rebuild = _cloud(points)
    elif "laspy" in libraries:
        cloud, rebuild = _las(points)
    else:
        kind = next((_KINDS[name] for name in libraries & set(_KINDS)), _array)
        cloud, rebuild = kind(points)
        return replace(cloud, xyz=as_points(cloud.xyz)), Frame(), rebuild
    return cloud, frame_of(cloud, sample_of(cloud.xyz)), rebuild


def _cloud(cloud: Cloud) -> tuple[Cloud, Rebuild]:
    def rebuild(xyz: Array) -> Cloud:
        fields, faces = copy.deepcopy((cloud.fields, cloud.faces))
        return replace(cloud, xyz=xyz, fields=fields, faces=faces, raw=dict(cloud.raw))

    xyz = as_points(cloud.xyz)
    fields = {n: np.asarray(v) for n, v in cloud.fields.items() if np.shape(v)[:1] == (len(xyz),)}
    return replace(cloud, xyz=xyz, fields=fields), rebuild


def _las(las: Any) -> tuple[Cloud, Rebuild]:
    """A `LasData`, or a chunk from `chunk_iterator`."""
    import laspy

    from planish.io.las.reader import from_laspy

    def rebuild(xyz: Array) -> Any:
        old = las.points if isinstance(las, laspy.LasData) else las
        new = type(old)(old.array.copy(), old.point_format, old.scales, old.offsets)
        new.X, new.Y, new.Z = np.round((xyz - old.offsets) / old.scales).clip(-(2**31), 2**31 - 1).T
        if old is las:
            return new
        result = laspy.LasData(copy.deepcopy(las.header), new)
        result.update_header()
        return result

    return from_laspy(las), rebuild


def _array(points: Any) -> tuple[Cloud, Rebuild]:
    if isinstance(points, np.ndarray) and points.dtype.names:
        return _records(points)
    try:
        table = np.asarray(points)
    except ValueError:  # `as_points` explains it
        return Cloud(points), np.asarray
    if table.ndim != 2 or table.shape[1] <= 3 or table.dtype.kind not in "fiu":
        return Cloud(table), np.asarray
    if len(table) < FEWEST <= table.shape[1]:
        raise InputError(f"points must be an (N, 3) array or wider. Transpose this {table.shape}")
    return Cloud(table[:, :3]), lambda xyz: np.hstack([xyz, table[:, 3:]], dtype=np.float64)


def _records(records: Array) -> tuple[Cloud, Rebuild]:
    try:
        names = axes(records.dtype.names or ())
    except ValueError as error:
        raise InputError(f"cannot denoise this array: {error}") from error

    def rebuild(xyz: Array) -> Array:
        result = records.copy()
        for name, values in zip(names, xyz.T, strict=True):
            result[name] = (values if result[name].dtype.kind == "f" else values.round()).reshape(
                records.shape
            )
        return result

    fields = {name: records.ravel()[name] for name in records.dtype.names or ()}
    return Cloud(np.column_stack([fields.pop(name) for name in names]), fields), rebuild


def _tensor(tensor: Any) -> tuple[Cloud, Rebuild]:
    kind = tensor if tensor.is_floating_point() else tensor.double()
    cloud, rebuild = _array(tensor.detach().cpu().double().numpy())
    return cloud, lambda xyz: kind.new_tensor(rebuild(xyz))


def _trimesh(shape: Any) -> tuple[Cloud, Rebuild]:
    def rebuild(xyz: Array) -> Any:
        result = shape.copy()
        result.vertices = xyz
        return result

    if isinstance(shape, np.ndarray):  # a shape's vertices
        return _array(shape)
    return Cloud(getattr(shape, "vertices", shape), faces=getattr(shape, "faces", None)), rebuild


def _open3d(cloud: Any) -> tuple[Cloud, Rebuild]:
    import open3d

    def rebuild_tensors(attributes: str, xyz: Array) -> Any:
        result, old = cloud.clone(), getattr(cloud, attributes).positions
        getattr(result, attributes).positions = open3d.core.Tensor(xyz, old.dtype, old.device)
        return result

    def rebuild(name: str, xyz: Array) -> Any:
        result = copy.deepcopy(cloud)
        setattr(result, name, open3d.utility.Vector3dVector(xyz))
        return result

    if isinstance(cloud, open3d.t.geometry.PointCloud):
        return Cloud(cloud.point.positions.cpu().numpy()), partial(rebuild_tensors, "point")
    if isinstance(cloud, open3d.t.geometry.TriangleMesh):
        xyz, faces = (
            part.cpu().numpy() for part in (cloud.vertex.positions, cloud.triangle.indices)
        )
        return Cloud(xyz, faces=faces), partial(rebuild_tensors, "vertex")
    if isinstance(cloud, open3d.geometry.PointCloud):
        return Cloud(np.asarray(cloud.points)), partial(rebuild, "points")
    if isinstance(cloud, open3d.geometry.TriangleMesh):
        mesh = Cloud(np.asarray(cloud.vertices), faces=np.asarray(cloud.triangles))
        return mesh, partial(rebuild, "vertices")
    return _array(cloud)


_KINDS = {"torch": _tensor, "trimesh": _trimesh, "open3d": _open3d}
