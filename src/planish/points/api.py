"""Denoising what a program holds in memory. No library is imported unless its object is given."""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.threads import thread_count
from planish.geometry.cloud import Cloud, as_points
from planish.io.frame import Frame, frame_of
from planish.io.names import axes
from planish.points.capture.identification import capture_of
from planish.points.estimation import CapturedRows, estimate_cloud
from planish.points.loading import ModelLike, load_model
from planish.points.model.placeholders import sample_of
from planish.points.moves import allowed
from planish.points.options import Options
from planish.points.tiling.cloud import TiledCloud
from planish.points.tiling.workers import Workers

Rebuild = Callable[[Array], Any]  # the object again, with these coordinates


def denoise(
    points: Any,
    model: ModelLike = None,
    *,
    strength: float = 1.0,
    max_move: float | None = None,
    sensor: str = "auto",
    noise: float | None = None,
    classes: Collection[int] | None = None,
    threads: int | None = None,
) -> Any:
    """A copy of `points` without their noise: the same rows in the same order.

    An (N, 3) array comes back as float64. A `Cloud`, structured array, tensor, or laspy, Open3D or
    trimesh object comes back as its own kind, with its attributes. Each point goes the share
    `strength` of the way, and at most `max_move` far. `noise` is the sensor's standard deviation.
    """
    options = Options(
        strength=strength, max_move=max_move, sensor=sensor, noise=noise, classes=classes
    )
    cloud, frame, rebuild = _opened(points)
    moves = estimates_of(cloud, frame, model, options, threads, outliers=False)["move"]
    # Rounding to a file's grid must not carry a point past its limit.
    steps = cloud.origin.steps if cloud.origin and options.longest is not None else None
    return rebuild(cloud.xyz + allowed(cloud.xyz, moves, frame, options, steps))


def estimate(
    points: Any,
    model: ModelLike = None,
    *,
    sensor: str = "auto",
    noise: float | None = None,
    classes: Collection[int] | None = None,
    threads: int | None = None,
) -> Array:
    """For each point of anything that `denoise` takes, a record of what the model makes of it."""
    options = Options(sensor=sensor, noise=noise, classes=classes)
    cloud, frame, _ = _opened(points)
    estimates = estimates_of(cloud, frame, model, options, threads, outliers=True)
    for name in ("move", "normal"):
        estimates[name] = frame.local(cloud.xyz, estimates[name])
    return estimates


def estimates_of(
    cloud: Cloud,
    frame: Frame,
    model: ModelLike,
    options: Options,
    threads: int | None,
    outliers: bool,
) -> Array:
    """An `ESTIMATE` for each row, in the metric `frame`. Scoring `outliers` takes further work."""
    model, workers = load_model(model), Workers(thread_count(threads))
    capture = capture_of(cloud, frame, options.stated_sensor)
    with TiledCloud(None) as tiled:
        tiled.add(cloud.xyz, capture.context(cloud, options.classes))
        parts = [CapturedRows(capture, 0, len(cloud))]
        estimate_cloud(tiled, parts, frame, model, workers, options.noise, outliers)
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
    return Cloud(points), np.asarray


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
    return Cloud(tensor.detach().cpu().double().numpy()), kind.new_tensor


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

    def rebuild_tensors(xyz: Array) -> Any:
        result, old = cloud.clone(), cloud.point.positions
        result.point.positions = open3d.core.Tensor(xyz, old.dtype, old.device)
        return result

    def rebuild(xyz: Array) -> Any:
        result = copy.deepcopy(cloud)
        result.points = open3d.utility.Vector3dVector(xyz)
        return result

    def rebuild_mesh(xyz: Array) -> Any:
        result = copy.deepcopy(cloud)
        result.vertices = open3d.utility.Vector3dVector(xyz)
        return result

    if isinstance(cloud, open3d.t.geometry.PointCloud):
        return Cloud(cloud.point.positions.cpu().numpy()), rebuild_tensors
    if isinstance(cloud, open3d.geometry.PointCloud):
        return Cloud(np.asarray(cloud.points)), rebuild
    if isinstance(cloud, open3d.geometry.TriangleMesh):
        return Cloud(np.asarray(cloud.vertices), faces=np.asarray(cloud.triangles)), rebuild_mesh
    return _array(cloud)


_KINDS = {"torch": _tensor, "trimesh": _trimesh, "open3d": _open3d}
