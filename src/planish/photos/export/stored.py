"""Opening the folder of an earlier run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.io.reading import read
from planish.photos.export import colmap, layout
from planish.photos.export.dataset import reading_cameras
from planish.photos.export.json_cameras import Frame, read_frames
from planish.photos.input.masks import Mask
from planish.photos.input.photo import Photo
from planish.photos.pixels import WORKING_SIDE
from planish.photos.restore.psf import Psf
from planish.photos.scene import Model, Scene, count_observations
from planish.photos.view import StoredDepth, View
from planish.photos.world import Georeference, World


def read_scene(folder: Path) -> Scene:
    """Of any format. Images, depth and masks stay in their files until they are needed."""
    if not all((folder / name).exists() for name in (layout.CAMERAS, layout.model_of(0))):
        raise ReadError(f"{folder} holds no reconstruction: it lacks cameras.json or sparse/0")
    with reading_cameras(folder):
        frames, metric = read_frames(folder / layout.CAMERAS)
        summary, posed = _summary(folder, frames), {frame.image: frame for frame in frames}
        views = [_view(folder, entry, posed.get(entry["image"])) for entry in summary["views"]]
        places = {Path(entry["image"]).name: i for i, entry in enumerate(summary["views"])}
        models = []
        for number in count():
            if not (path := folder / layout.model_of(number)).is_dir():
                break
            models.append(Model(*colmap.read_model(path, places)))
        if set(models[0].cameras) != {index for index, view in enumerate(views) if view.camera}:
            raise ReadError(f"in {folder}, cameras.json and sparse/0 list different photos")
        count_observations(views, models[0].sparse)
        world = World(summary["scale"], metric, _georeference(folder / layout.GEOREFERENCE))
        cloud = read(folder / layout.CLOUD)
        return Scene(views, cloud, models[0].sparse, [], summary["warnings"], world, models[1:])


def _summary(folder: Path, frames: list[Frame]) -> dict[str, Any]:
    """Format 1 has none, so its blur and its warnings are unknown."""
    if (folder / layout.SUMMARY).exists():
        return json.loads((folder / layout.SUMMARY).read_bytes())
    found = {layout.image_of(path.stem, layout.PNG) for path in folder.glob("images/*.png")}
    posed = [frame.image for frame in frames]
    views: list[dict[str, str]] = [{"image": image} for image in posed]
    problem = "it had none in the stored folder"
    views += [{"image": image, "problem": problem} for image in sorted(found - set(posed))]
    return {"scale": World().description, "warnings": [], "views": views}


def _view(folder: Path, entry: Mapping[str, Any], frame: Frame | None) -> View:
    image = _inside(folder, entry["image"])
    photo = Photo.of_file(image)
    photo = replace(photo, source=entry.get("source", photo.source))
    blur = Psf(entry.get("streak", 0), 0, entry.get("softness", 0))
    preview, _ = photo.pixels(photo.within(WORKING_SIDE))
    view = View(photo, blur, preview, partial(_full_size, photo), stored=image)
    view.problem, view.outcome = entry.get("problem", ""), entry.get("outcome", "")
    view.uncertainty = np.nan if entry.get("uncertainty") is None else entry["uncertainty"]
    if (mask := folder / layout.mask_of(photo.name)).is_file():
        view.mask = Mask(_inside(folder, mask.relative_to(folder).as_posix()))
    if frame:
        if frame.camera.size != photo.size:
            raise ReadError(f"{image} is no longer of its camera's size")
        view.camera = frame.camera
        if frame.depth and frame.confidence:
            depth, confidence = _inside(folder, frame.depth), _inside(folder, frame.confidence)
            view.depth_map = StoredDepth(depth, confidence)
    return view


def _inside(folder: Path, name: str) -> Path:
    """A folder from someone else must not bring other files of this machine into a result."""
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ReadError(f"{folder} refers to {name}, which lies outside it")
    if not (folder / name).is_file():
        raise ReadError(f"{folder / name} is missing")
    return folder / name


def _full_size(photo: Photo) -> Array:
    pixels, opacity = photo.pixels()
    return pixels if opacity is None else np.dstack([pixels, opacity])


def _georeference(path: Path) -> Georeference | None:
    if not path.exists():
        return None
    content = json.loads(path.read_bytes())
    return Georeference(content["crs"], np.array(content["world_to_crs"], float).reshape(4, 4))
