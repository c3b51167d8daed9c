"""A folder of views with known cameras: `cameras.json`, or a COLMAP model."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.photos.camera import Camera, Shot
from planish.photos.export import colmap
from planish.photos.input.photo import Photo

FORMAT = 1  # of cameras.json and the files that it names


@dataclass
class Frame:
    image: Path
    camera: Camera
    depth: Path | None = None

    def pixels(self) -> Array:
        return Photo.of_file(self.image).pixels()[0]

    def read_depth(self) -> Array:
        """z, and 0 where it is unknown. A PNG holds thousandths."""
        try:
            if self.depth is None:
                return np.zeros(self.camera.size[::-1], np.float32)
            if self.depth.suffix == ".npy":
                return np.load(self.depth)
            return np.asarray(Image.open(self.depth), np.float32) / 1000
        except (OSError, ValueError) as error:
            raise ReadError(f"cannot read the depth {self.depth}: {error}") from error


@dataclass
class Scene:
    folder: Path
    frames: list[Frame]
    metric: bool = False

    @staticmethod
    def lies_in(folder: Path) -> bool:
        return (folder / "cameras.json").is_file() or (folder / colmap.FOLDER).is_dir()

    @classmethod
    def read(cls, folder: Path) -> "Scene":
        try:
            if (folder / "cameras.json").exists() or not (folder / colmap.FOLDER).is_dir():
                return cls._from_json(folder)
            cameras = colmap.read_cameras(folder / colmap.FOLDER)
            return cls(
                folder, [Frame(folder / "images" / n, c) for n, c in sorted(cameras.items())]
            )
        except OSError as error:
            raise ReadError(f"cannot read {error.filename}: {error.strerror}") from error
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ReadError(f"the cameras in {folder} are damaged: {error!r}") from error

    @classmethod
    def _from_json(cls, folder: Path) -> "Scene":
        content = json.loads((folder / "cameras.json").read_bytes())
        if content.get("format", FORMAT) > FORMAT:
            raise ReadError(
                f"{folder} has reconstruction format {content['format']}, and this planish reads "
                f"up to {FORMAT}. Upgrade planish."
            )
        frames = []
        for entry in content["frames"]:
            image = folder / entry["image"]
            size = (
                (entry["width"], entry["height"]) if "width" in entry else Photo.of_file(image).size
            )
            matrix, pose = (np.array(entry[key], float) for key in ("K", "world_to_camera"))
            if not (np.isfinite(matrix).all() and np.isfinite(pose).all()):
                raise ReadError(f"in {folder}, the camera of {entry['image']} lacks a number")
            camera = Camera(
                size[0], size[1], matrix.reshape(3, 3), pose.reshape(4, 4), entry.get("k1", 0)
            )
            frames.append(
                Frame(image, camera, folder / entry["depth"] if entry.get("depth") else None)
            )
        return cls(folder, frames, bool(content.get("metric")))

    @property
    def has_depth(self) -> bool:
        return all(frame.depth for frame in self.frames)

    def nearby(self, rng: np.random.Generator, count: int, size: tuple[int, int]) -> list[Shot]:
        """A random view and others close to it in pose, scaled and cut to `size`."""
        centres = np.array([frame.camera.centre for frame in self.frames])
        axes = np.array([frame.camera.rotation[2] for frame in self.frames])
        poses = np.hstack([centres / (centres.std(0).max() + 1e-12), axes])
        close = np.linalg.norm(poses - rng.choice(poses), axis=1).argsort()[: 2 * count]
        chosen = [close[0], *rng.choice(close[1:], count - 1, replace=len(close) < count)]
        return [_cut(self.frames[index], size) for index in chosen]


def _cut(frame: Frame, size: tuple[int, int]) -> Shot:
    scale = max(np.divide(size, frame.camera.size))
    width, height = (int(np.ceil(scale * side)) for side in frame.camera.size)
    image = Photo.of_file(frame.image).pixels((width, height))[0]
    depth = cv2.resize(frame.read_depth(), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    x, y = (width - size[0]) // 2, (height - size[1]) // 2
    camera = frame.camera.resized(width, height)
    matrix = camera.K - [[0, 0, x], [0, 0, y], [0, 0, 0]]
    window = np.s_[y : y + size[1], x : x + size[0]]
    return Shot(
        image[window], replace(camera, width=size[0], height=size[1], K=matrix), depth[window]
    )
