"""The cameras as JSON: planish's own, and nerfstudio's."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from planish.photos.camera import Camera
from planish.photos.export.dataset import FORMAT


def image_of(name: str) -> str:
    return f"images/{name}.png"


def maps_of(name: str) -> tuple[str, str]:
    """The depth and its confidence."""
    return f"depth/{name}.npy", f"depth/{name}.confidence.npy"


def write_cameras(path: Path, cameras: Mapping[str, Camera]) -> None:
    frames = (
        {
            "image": image_of(name),
            **dict(zip(("depth", "confidence"), maps_of(name), strict=True)),
            "width": camera.width,
            "height": camera.height,
            "K": camera.K.tolist(),
            "k1": camera.k1,
            "world_to_camera": camera.world_to_camera.tolist(),
        }
        for name, camera in cameras.items()
    )
    _write(path, {"format": FORMAT, "metric": False}, frames)


def write_transforms(path: Path, cameras: Mapping[str, Camera], cloud: str) -> None:
    """nerfstudio's cameras look along -z with y up, and its pixel centres lie at halves."""
    frames = (
        {
            "file_path": image_of(name),
            **dict(zip(("w", "h"), camera.size, strict=True)),
            **dict(zip(("fl_x", "fl_y"), camera.K.diagonal()[:2], strict=True)),
            **dict(zip(("cx", "cy"), camera.K[:2, 2] + 0.5, strict=True)),
            "k1": camera.k1,
            "k2": 0,
            "p1": 0,
            "p2": 0,
            "transform_matrix": (np.linalg.inv(camera.world_to_camera) * (1, -1, -1, 1)).tolist(),
        }
        for name, camera in cameras.items()
    )
    _write(path, {"camera_model": "OPENCV", "ply_file_path": cloud}, frames)


def _write(
    path: Path, header: Mapping[str, object], frames: Iterable[Mapping[str, object]]
) -> None:
    path.write_text(json.dumps({**header, "frames": list(frames)}, indent=1))
