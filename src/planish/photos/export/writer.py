"""Writing a reconstruction's folder."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.threads import in_parallel
from planish.io.writing import write
from planish.photos.arguments import check_flags
from planish.photos.export import colmap, layout, staging
from planish.photos.export.images import frame_of, write_view
from planish.photos.export.json_cameras import write_cameras, write_json, write_transforms
from planish.photos.input.masks import Mask
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import without_folder
from planish.photos.mesh.options import MeshOptions
from planish.photos.pixels import MOST_PARALLEL, WORKING_SIDE
from planish.photos.scene import Model, Scene, point_colours
from planish.photos.view import StoredDepth, View

_EXTRAS = {"undistort": layout.UNDISTORTED, "glb": layout.GLB, "mesh": layout.MESH}

_Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Extras:
    undistort: bool = False
    glb: bool = False
    mesh: bool = False
    jpeg: bool = False
    meshing: MeshOptions = field(default_factory=MeshOptions)

    def __post_init__(self) -> None:
        check_flags(undistort=self.undistort, glb=self.glb, mesh=self.mesh, jpeg=self.jpeg)

    def names(self) -> list[str]:
        """Of those that are asked for, in the folder."""
        return [name for option, name in _EXTRAS.items() if getattr(self, option)]

    def with_those_in(self, folder: Path, has_depth: bool = True) -> Extras:
        """An extra of the last result is made again, so that it is neither lost nor stale."""
        there = {name.partition("/")[0] for name in staging.last_result(folder)}
        if not has_depth and layout.MESH in there:
            raise InputError(
                f"{folder / layout.MESH} cannot be made again from cameras alone. Delete it, or "
                "choose another output folder"
            )
        if not has_depth and self.mesh:
            raise InputError("a mesh needs depth, and this reconstruction has only cameras")
        renewed: dict[str, Any] = {option: True for option, n in _EXTRAS.items() if n in there}
        return replace(self, **renewed)


def check_room(
    folder: Path,
    photos: Sequence[Photo],
    masks: Mapping[str, Mask],
    extras: Extras,
    has_depth: bool,
) -> None:
    """Refuse early what `write_folder` would refuse, for new photos with those masks."""
    extras = extras.with_those_in(folder, has_depth)
    names = [layout.TRANSFORMS, layout.CLOUD, *(f"{layout.model_of(0)}/{n}" for n in colmap.FILES)]
    for photo in photos:
        names.append(layout.image_of(photo.name, layout.JPEG if extras.jpeg else layout.PNG))
        names += layout.maps_of(photo.name) if has_depth else ()
        names += [layout.mask_of(photo.name)] if masks else []
    if extras.undistort:
        names += [f"{layout.UNDISTORTED}/{name}" for name in names]
    names += [layout.CAMERAS, layout.SUMMARY, *set(extras.names()) - {layout.UNDISTORTED}]
    names += layout.TEXTURED_MESH if extras.mesh else ()
    inputs = {photo.file for photo in photos if photo.file}
    staging.check(folder, names, inputs | {mask.file for mask in masks.values()})


def holds_model(folder: Path) -> bool:
    """Whether there is more of an earlier result than its restored photos."""
    others = (name for name in staging.last_result(folder) if not name.startswith("images/"))
    return (folder / layout.CAMERAS).exists() or any(others)


def write_images(
    folder: Path, views: Sequence[View], jpeg: bool, threads: int, progress: _Progress
) -> None:
    """The restored photos alone."""
    with staging.staged(folder, _inputs(views)) as new:
        _write_views(
            new, [replace(v, mask=None) for v in views], Extras(jpeg=jpeg), threads, progress
        )


def write_folder(
    folder: Path, scene: Scene, asked: Extras, threads: int, progress: _Progress
) -> list[str]:
    """Gives the extras that were not asked for, and were made because the folder had them."""
    extras, views = asked.with_those_in(folder, scene.has_depth), scene.views
    with staging.staged(folder, _inputs(views)) as new:
        images = _write_views(new, views, extras, threads, progress)
        masks, model = _has_masks(views), Model(scene.cameras, scene.sparse)
        frames = [frame_of(views[i], c, images[i], masks) for i, c in model.cameras.items()]
        write_cameras(new / layout.CAMERAS, frames, scene.world.metric)
        _write_summary(new, scene, images)
        write(new / layout.CLOUD, scene.cloud)
        for number, each in enumerate([model, *scene.others]):
            _write_model(new / layout.model_of(number), views, images, each)
        # These depth maps are not in nerfstudio's unit, and it takes depth for all frames or none.
        write_transforms(new / layout.TRANSFORMS, [replace(f, depth=None) for f in frames])
        if extras.undistort:
            inside = new / layout.UNDISTORTED
            _write_model(inside / layout.model_of(0), views, images, _undistorted(model))
            write(inside / layout.CLOUD, scene.cloud)
            frames = [replace(frame, camera=frame.camera.pinhole()) for frame in frames]
            if not all(frame.depth for frame in frames):
                frames = [replace(frame, depth=None) for frame in frames]
            write_transforms(inside / layout.TRANSFORMS, frames)
        if extras.glb:
            from planish.photos.export.glb import write_glb

            write_glb(new / layout.GLB, scene.cloud, model.cameras.values(), scene.median_depth)
        if extras.mesh:
            _write_mesh(new, views, images, extras.meshing, threads)
    return [name for name in extras.names() if name not in asked.names()]


def _write_mesh(
    folder: Path, views: Sequence[View], images: Sequence[str], options: MeshOptions, threads: int
) -> None:
    """Textured from the `images` that are in the folder, so that no photo is restored twice."""
    from planish.photos.mesh.files import write_mesh
    from planish.photos.mesh.surface import build_mesh
    from planish.photos.mesh.view_selection import MeshView

    def pixels(image: str) -> Array:
        return Photo.of_file(folder / image).pixels()[0]

    posed = []
    for view, image in zip(views, images, strict=True):
        if view.camera and (depth_map := view.depth_map):
            if isinstance(depth_map, StoredDepth):  # its file is enlarged to the photo's size
                depth_map = depth_map.resized(view.photo.within(WORKING_SIDE))
            posed.append(MeshView(view.camera, depth_map, partial(pixels, image)))
    write_mesh(folder / layout.MESH, build_mesh(posed, options, threads))


def _inputs(views: Iterable[View]) -> set[Path]:
    """The user's own files. Those of a stored result may be replaced, once they have been read."""
    files = ((v.photo.file, v.mask.file if v.mask else None) for v in views if not v.stored)
    return {file for own in files for file in own if file}


def _has_masks(views: Iterable[View]) -> bool:
    return any(view.mask for view in views)


def _write_views(
    folder: Path, views: Sequence[View], extras: Extras, threads: int, progress: _Progress
) -> list[str]:
    """Gives the images' names."""
    images, options = [], (extras.jpeg, extras.undistort, _has_masks(views))
    threads = min(threads, MOST_PARALLEL)
    for image in in_parallel(lambda view: write_view(folder, view, *options), views, threads):
        images.append(image)
        progress(len(images), len(views))
    return images


def _write_summary(folder: Path, scene: Scene, images: Sequence[str]) -> None:
    """The grades and the warnings. The folder may be passed on, so they name no other folder."""
    entries = []
    for view, image in zip(scene.views, images, strict=True):
        entry = view.summary() | {"source": without_folder(view.source, view.photo.file)}
        entries.append({key: _or_null(value) for key, value in entry.items()} | {"image": image})
    content = {"scale": scene.world.description, "warnings": scene.warnings, "views": entries}
    write_json(folder / layout.SUMMARY, content)
    if place := scene.world.georeference:
        content = {"crs": place.crs, "world_to_crs": place.world_to_crs.tolist()}
        write_json(folder / layout.GEOREFERENCE, content)


def _or_null(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_model(folder: Path, views: list[View], images: Sequence[str], model: Model) -> None:
    folder.mkdir(parents=True)
    names = {index: Path(images[index]).name for index in model.cameras}
    colours = point_colours(views, model.sparse)
    colmap.write_model(folder, model.cameras, names, model.sparse, colours)


def _undistorted(model: Model) -> Model:
    """With pinhole cameras, and the observations where those show them."""
    pinholes = {index: camera.pinhole() for index, camera in model.cameras.items()}
    pixels = model.sparse.pixels.copy()
    for index, camera in model.cameras.items():
        rows = model.sparse.view == index
        pixels[rows] = camera.rays(pixels[rows]) @ pinholes[index].K[:2].T
    return Model(pinholes, replace(model.sparse, pixels=pixels))
