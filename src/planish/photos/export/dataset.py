"""Reading views with known cameras: a `cameras.json`, a `transforms.json` or a COLMAP model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.photos.camera import Camera
from planish.photos.export import colmap, layout
from planish.photos.export.json_cameras import read_frames
from planish.photos.input.photo import Photo

_PLACES = (layout.CAMERAS, colmap.FOLDER, "sparse", "", layout.TRANSFORMS)  # in a folder, in order


@contextmanager
def reading_cameras(path: Path) -> Iterator[None]:
    """Whatever is wrong with the files at `path` becomes a ReadError."""
    try:
        yield
    except OSError as error:
        raise ReadError(f"cannot read {error.filename}: {error.strerror}") from error
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ReadError(f"the cameras in {path} are damaged: {error!r}") from error


@dataclass
class DatasetView:
    image: Path
    camera: Camera
    depth: Path | None = None

    def pixels(self) -> Array:
        return Photo.of_file(self.image).pixels()[0]

    def read_depth(self) -> Array:
        """[H, W] z, and 0 where it is unknown. A PNG holds thousandths."""
        try:
            if self.depth is None:
                return np.zeros(self.camera.size[::-1], np.float32)
            if self.depth.suffix == ".npy":
                return np.load(self.depth)
            return np.asarray(Image.open(self.depth), np.float32) / 1000
        except (OSError, ValueError) as error:
            raise ReadError(f"cannot read the depth {self.depth}: {error}") from error


@dataclass
class Dataset:
    folder: Path
    views: list[DatasetView]
    metric: bool = False  # whether lengths are metres

    @staticmethod
    def exists_in(folder: Path) -> bool:
        return (folder / layout.CAMERAS).is_file() or (folder / colmap.FOLDER).is_dir()

    @classmethod
    def read(cls, path: Path) -> Dataset:
        """From a JSON file, or from a folder that is or holds one of the three."""
        with reading_cameras(path):
            places = [path / name for name in _PLACES] if path.is_dir() else [path]
            for place in places:
                if colmap.is_model(place):
                    named = sorted(colmap.read_cameras(place).items())
                    return cls(path, [DatasetView(path / "images" / n, c) for n, c in named])
                if place.is_file() or places == [place]:
                    return cls._from_json(place)
        raise ReadError(f"{path} holds no cameras.json, transforms.json or COLMAP model")

    @classmethod
    def _from_json(cls, path: Path) -> Dataset:
        (frames, metric), folder = read_frames(path), path.parent
        views = [
            DatasetView(folder / f.image, f.camera, folder / f.depth if f.depth else None)
            for f in frames
        ]
        return cls(folder, views, metric)

    @property
    def has_depth(self) -> bool:
        return all(view.depth for view in self.views)
