"""Denoising what a program holds in memory. No library is imported unless its object is given."""

import copy
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from planish.arrays import Array
from planish.cloud import Cloud, as_points
from planish.errors import InputError
from planish.formats.names import axes
from planish.pipeline.frame import Frame, frame_of
from planish.points.denoising import check_limits, estimates_of, limited
from planish.points.models import ModelLike, load_model
from planish.points.tiling.cloud import real_points

Rebuild = Callable[[Array], Any]  # the object again, with these coordinates


def denoise(
    points: Any,
    model: ModelLike = None,
    *,
    strength: float = 1.0,
    max_move: float | None = None,
    threads: int | None = None,
) -> Any:
    """A copy of `points` without their noise: the same rows in the same order.

    An (N, 3) array comes back as float64. A `Cloud`, structured array, tensor, or laspy, Open3D or
    trimesh object comes back as its own kind, with its attributes. Each point goes the share
    `strength` of the way, and at most `max_move` far.
    """
    check_limits(strength, max_move)
    xyz, frame, rebuild = _opened(points)
    moves = estimates_of(xyz, load_model(model), threads, frame.metric, strays=False)["move"]
    return rebuild(xyz + frame.local(xyz, limited(moves, strength, max_move)) / frame.lengths(xyz))


def estimate(points: Any, model: ModelLike = None, *, threads: int | None = None) -> Array:
    """For each point of anything that `denoise` takes, a record of what the model makes of it."""
    xyz, frame, _ = _opened(points)
    estimates = estimates_of(xyz, load_model(model), threads, frame.metric, strays=True)
    for name in ("move", "normal"):
        estimates[name] = frame.local(xyz, estimates[name])
    return estimates


def _opened(points: Any) -> tuple[Array, Frame, Rebuild]:
    """A `Cloud` or a `LasData` knows its coordinate system. Anything else is taken as Cartesian."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(points).__mro__}
    if isinstance(points, Cloud):
        return *_framed(points), lambda xyz: replace(points, xyz=xyz, fields=dict(points.fields))
    if "laspy" in libraries and hasattr(points, "header"):
        return _las(points)
    if isinstance(points, np.ndarray) and points.dtype.names:
        xyz, rebuild = _records(points)
    else:
        xyz, rebuild = next((_KINDS[name] for name in libraries & set(_KINDS)), _array)(points)
    return as_points(xyz), Frame(), rebuild


def _framed(cloud: Cloud) -> tuple[Array, Frame]:
    xyz = as_points(cloud.xyz)
    return xyz, frame_of(cloud, real_points(xyz[:: 1 + len(xyz) // 100_000]))


def _las(las: Any) -> tuple[Array, Frame, Rebuild]:
    import laspy

    from planish.formats.las.container import Container
    from planish.formats.las.reader import origin_of

    with io.BytesIO() as file:
        laspy.LasData(copy.deepcopy(las.header), las.points[:0]).write(file, do_compress=False)
        origin = origin_of(Container.read(file))

    def rebuild(xyz: Array) -> Any:
        result = laspy.LasData(copy.deepcopy(las.header), las.points.copy())
        steps = np.round((xyz - las.points.offsets) / las.points.scales).clip(-(2**31), 2**31 - 1)
        result.X, result.Y, result.Z = steps.T
        result.update_header()
        return result

    return *_framed(Cloud(las.xyz, crs=origin.crs, origin=origin)), rebuild


def _array(points: Any) -> tuple[Any, Rebuild]:
    return points, np.asarray


def _records(records: Array) -> tuple[Array, Rebuild]:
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

    return np.column_stack([records[name].ravel() for name in names]), rebuild


def _tensor(tensor: Any) -> tuple[Array, Rebuild]:
    kind = tensor if tensor.is_floating_point() else tensor.double()
    return tensor.detach().cpu().double().numpy(), kind.new_tensor


def _trimesh(shape: Any) -> tuple[Any, Rebuild]:
    def rebuild(xyz: Array) -> Any:
        result = shape.copy()
        result.vertices = xyz
        return result

    if isinstance(shape, np.ndarray):  # a shape's vertices
        return _array(shape)
    return getattr(shape, "vertices", None), rebuild


def _open3d(cloud: Any) -> tuple[Any, Rebuild]:
    import open3d

    def rebuild_tensors(xyz: Array) -> Any:
        result, old = cloud.clone(), cloud.point.positions
        result.point.positions = open3d.core.Tensor(xyz, old.dtype, old.device)
        return result

    def rebuild(xyz: Array) -> Any:
        result = copy.deepcopy(cloud)
        result.points = open3d.utility.Vector3dVector(xyz)
        return result

    if isinstance(cloud, open3d.t.geometry.PointCloud):
        return cloud.point.positions.cpu().numpy(), rebuild_tensors
    return (
        (cloud.points, rebuild) if isinstance(cloud, open3d.geometry.PointCloud) else _array(cloud)
    )


_KINDS = {"torch": _tensor, "trimesh": _trimesh, "open3d": _open3d}
