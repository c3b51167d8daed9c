"""COLMAP's sparse model. Its top left pixel's centre is (0.5, 0.5), where ours is (0, 0)."""

import io
import os
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.photos.camera import Camera, rigid
from planish.photos.sfm.sparse import SparseModel

FOLDER = "sparse/0"

# By COLMAP's number: the name, the count of parameters, and the places of fx, fy, cx, cy and k1.
_MODELS = [
    ("SIMPLE_PINHOLE", 3, (0, 0, 1, 2)),
    ("PINHOLE", 4, (0, 1, 2, 3)),
    ("SIMPLE_RADIAL", 4, (0, 0, 1, 2, 3)),
    ("RADIAL", 5, (0, 0, 1, 2, 3)),
    ("OPENCV", 8, (0, 1, 2, 3, 4)),
]
_PINHOLE, _SIMPLE_RADIAL, _OPENCV = 1, 2, 4
_OBSERVATION = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])


def write_model(
    folder: Path,
    cameras: Mapping[int, Camera],
    names: Mapping[int, str],
    sparse: SparseModel,
    colours: Array,
) -> None:
    """Write cameras.bin, images.bin and points3D.bin, whose ids count from 1.

    `cameras` and `names` are by view, and `colours` is [points, 3] bytes. Equal intrinsics share a
    camera.
    """
    camera_records: dict[bytes, int] = {}
    images, point2d_index = [], np.empty(len(sparse.view), "<u4")
    for view, camera in cameras.items():
        camera_id = camera_records.setdefault(_camera_record(camera), len(camera_records) + 1)
        rows = np.flatnonzero(sparse.view == view)
        point2d_index[rows] = np.arange(len(rows))
        quaternion = Rotation.from_matrix(camera.rotation).as_quat(True, scalar_first=True)
        observations = np.empty(len(rows), _OBSERVATION)
        observations["pixel"], observations["point"] = (
            sparse.pixels[rows] + 0.5,
            sparse.point[rows] + 1,
        )
        header = struct.pack("<I7dI", view + 1, *quaternion, *camera.translation, camera_id)
        name = os.fsencode(names[view]) + b"\0"
        images.append(header + name + struct.pack("<Q", len(rows)) + observations.tobytes())

    counts = np.bincount(sparse.point)
    errors = np.bincount(sparse.point, sparse.errors(cameras)) / counts
    tracks = np.split(np.c_[sparse.view + 1, point2d_index].astype("<u4"), np.cumsum(counts)[:-1])
    points = [
        struct.pack("<Q3d3BdQ", index, *xyz, *colour, error, len(track)) + track.tobytes()
        for index, (xyz, colour, error, track) in enumerate(
            zip(sparse.points.tolist(), colours.tolist(), errors, tracks, strict=True), 1
        )
    ]
    packed_cameras = [
        struct.pack("<I", number) + camera_id for camera_id, number in camera_records.items()
    ]
    for file, records in {"cameras": packed_cameras, "images": images, "points3D": points}.items():
        (folder / f"{file}.bin").write_bytes(struct.pack("<Q", len(records)) + b"".join(records))


def _camera_record(camera: Camera) -> bytes:
    """The simplest of COLMAP's models that holds the camera, packed without its id."""
    (fx, fy), (cx, cy) = camera.K.diagonal()[:2], camera.K[:2, 2] + 0.5
    if not camera.k1:
        model, values = _PINHOLE, [fx, fy, cx, cy]
    elif np.isclose(fx, fy, rtol=1e-9):
        model, values = _SIMPLE_RADIAL, [fx, cx, cy, camera.k1]
    else:
        model, values = _OPENCV, [fx, fy, cx, cy, camera.k1, 0, 0, 0]
    return struct.pack(f"<iQQ{len(values)}d", model, *camera.size, *values)


def read_cameras(folder: Path) -> dict[str, Camera]:
    """By image name, from a binary or a text model. Of the distortion, only k1 is kept."""
    try:
        camera_records, images = (
            _read_binary if (folder / "cameras.bin").exists() else _read_text
        )(folder)
    except struct.error as error:
        raise ReadError(f"the COLMAP model in {folder} is cut short") from error
    unposed, cameras = {}, {}
    for number, indices, size, values in camera_records:
        fx, fy, cx, cy, *k1 = (float(values[point2d_index]) for point2d_index in indices)
        matrix = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
        unposed[int(number)] = Camera(int(size[0]), int(size[1]), matrix, np.eye(4), *k1)
    for numbers, camera_id, name in images:
        values = np.array(numbers, float)
        rotation = Rotation.from_quat(values[:4], scalar_first=True).as_matrix()
        cameras[name] = replace(
            unposed[int(camera_id)], world_to_camera=rigid(rotation, values[4:])
        )
    return cameras


def _camera_model(key: int | str) -> tuple[int, tuple[int, ...]]:
    for number, (name, count, indices) in enumerate(_MODELS):
        if key in (number, name):
            return count, indices
    raise ReadError(f"COLMAP's camera model {key} is not supported. Undistort the images first")


def _read_binary(folder: Path) -> tuple[list[Any], list[Any]]:
    """Cameras as (id, indices, size, parameters), and images as (pose, camera id, name).

    A pose is the quaternion (w, x, y, z) and the translation, from the world to the camera.
    """

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    camera_records, images = [], []
    with (folder / "cameras.bin").open("rb") as file:
        for _ in range(*take("<Q")):
            number, model, *size = take("<IiQQ")
            count, indices = _camera_model(model)
            camera_records.append((number, indices, size, take(f"<{count}d")))
    with (folder / "images.bin").open("rb") as file:
        for _ in range(*take("<Q")):
            _, *pose, camera_id = take("<I7dI")
            images.append(
                (pose, camera_id, os.fsdecode(b"".join(iter(lambda: take("c")[0], b"\0"))))
            )
            file.seek(take("<Q")[0] * _OBSERVATION.itemsize, io.SEEK_CUR)
    return camera_records, images


def _read_text(folder: Path) -> tuple[list[Any], list[Any]]:
    """As `_read_binary`."""

    def lines(name: str) -> Iterator[str]:
        return (
            line for line in (folder / name).read_text("utf-8-sig").splitlines() if line[:1] != "#"
        )

    rows = [words for line in lines("cameras.txt") if (words := line.split())]
    camera_records = [
        (words[0], _camera_model(words[1])[1], words[2:4], words[4:]) for words in rows
    ]
    images, remaining = [], lines("images.txt")
    for line in remaining:
        if words := line.strip().split(maxsplit=9):
            images.append((words[1:8], words[8], words[9]))
            next(remaining, None)  # its observations, which may be an empty line
    return camera_records, images
