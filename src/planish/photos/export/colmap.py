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
from planish.photos.sfm.sparse import Sparse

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
_SIGHTING = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])


def write_model(
    folder: Path,
    cameras: Mapping[int, Camera],
    names: Mapping[int, str],
    sparse: Sparse,
    colours: Array,
) -> None:
    lenses: dict[bytes, int] = {}
    images, place = [], np.empty(len(sparse.view), "<u4")
    for view, camera in cameras.items():
        lens = lenses.setdefault(_lens(camera), len(lenses) + 1)
        rows = np.flatnonzero(sparse.view == view)
        place[rows] = np.arange(len(rows))
        quaternion = Rotation.from_matrix(camera.rotation).as_quat(True, scalar_first=True)
        sightings = np.empty(len(rows), _SIGHTING)
        sightings["pixel"], sightings["point"] = sparse.pixels[rows] + 0.5, sparse.point[rows] + 1
        header = struct.pack("<I7dI", view + 1, *quaternion, *camera.translation, lens)
        name = os.fsencode(names[view]) + b"\0"
        images.append(header + name + struct.pack("<Q", len(rows)) + sightings.tobytes())

    counts = np.bincount(sparse.point)
    errors = np.bincount(sparse.point, sparse.errors(cameras)) / counts
    tracks = np.split(np.c_[sparse.view + 1, place].astype("<u4"), np.cumsum(counts)[:-1])
    points = [
        struct.pack("<Q3d3BdQ", index, *xyz, *colour, error, len(track)) + track.tobytes()
        for index, (xyz, colour, error, track) in enumerate(
            zip(sparse.points.tolist(), colours.tolist(), errors, tracks, strict=True), 1
        )
    ]
    described = [struct.pack("<I", number) + lens for lens, number in lenses.items()]
    for file, records in {"cameras": described, "images": images, "points3D": points}.items():
        (folder / f"{file}.bin").write_bytes(struct.pack("<Q", len(records)) + b"".join(records))


def _lens(camera: Camera) -> bytes:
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
        lenses, images = (_binary if (folder / "cameras.bin").exists() else _text)(folder)
    except struct.error as error:
        raise ReadError(f"the COLMAP model in {folder} is cut short") from error
    unposed, cameras = {}, {}
    for number, places, size, values in lenses:
        fx, fy, cx, cy, *k1 = (float(values[place]) for place in places)
        matrix = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
        unposed[int(number)] = Camera(int(size[0]), int(size[1]), matrix, np.eye(4), *k1)
    for numbers, lens, name in images:
        values = np.array(numbers, float)
        rotation = Rotation.from_quat(values[:4], scalar_first=True).as_matrix()
        cameras[name] = replace(unposed[int(lens)], world_to_camera=rigid(rotation, values[4:]))
    return cameras


def _model(key: int | str) -> tuple[int, tuple[int, ...]]:
    for number, (name, count, places) in enumerate(_MODELS):
        if key in (number, name):
            return count, places
    raise ReadError(f"COLMAP's camera model {key} is not supported. Undistort the images first")


def _binary(folder: Path) -> tuple[list[Any], list[Any]]:
    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    lenses, images = [], []
    with (folder / "cameras.bin").open("rb") as file:
        for _ in range(*take("<Q")):
            number, model, *size = take("<IiQQ")
            count, places = _model(model)
            lenses.append((number, places, size, take(f"<{count}d")))
    with (folder / "images.bin").open("rb") as file:
        for _ in range(*take("<Q")):
            _, *pose, lens = take("<I7dI")
            images.append((pose, lens, os.fsdecode(b"".join(iter(lambda: take("c")[0], b"\0")))))
            file.seek(take("<Q")[0] * _SIGHTING.itemsize, io.SEEK_CUR)
    return lenses, images


def _text(folder: Path) -> tuple[list[Any], list[Any]]:
    def lines(name: str) -> Iterator[str]:
        return (
            line for line in (folder / name).read_text("utf-8-sig").splitlines() if line[:1] != "#"
        )

    rows = [words for line in lines("cameras.txt") if (words := line.split())]
    lenses = [(words[0], _model(words[1])[1], words[2:4], words[4:]) for words in rows]
    images, remaining = [], lines("images.txt")
    for line in remaining:
        if words := line.strip().split(maxsplit=9):
            images.append((words[1:8], words[8], words[9]))
            next(remaining, None)  # its sightings, which may be an empty line
    return lenses, images
