"""Writing a reconstruction's folder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.threads import in_parallel
from planish.geometry.cloud import Cloud
from planish.io.writing import write
from planish.photos.camera import Camera
from planish.photos.export import colmap, staging
from planish.photos.export.json_cameras import image_of, maps_of, write_cameras, write_transforms
from planish.photos.input.photo import Photo
from planish.photos.pixels import rescale_pixels
from planish.photos.sfm.sparse import SparseModel
from planish.photos.view import View

CLOUD_SIDE = 320  # the size of the views that the cloud and the mesh are fused from
_UNDISTORTED, _GLB, _MESH = "undistorted", "scene.glb", "mesh.ply"
_EXTRAS = {"undistort": _UNDISTORTED, "glb": _GLB, "mesh": _MESH}
_MAX_PARALLEL_PHOTOS = 3  # large photos, each of which takes up to a gigabyte while it is restored
_MODEL = (
    "transforms.json",
    *(f"{colmap.FOLDER}/{n}.bin" for n in ("cameras", "images", "points3D")),
)

_Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Extras:
    undistort: bool = False
    glb: bool = False
    mesh: bool = False

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not (value is None or isinstance(value, Integral | np.bool_)):
                raise InputError(f"{name} must be True or False, not {value!r:.80}")

    def names(self) -> list[str]:
        """Of those that are asked for, in the folder."""
        return [name for option, name in _EXTRAS.items() if getattr(self, option)]

    def with_those_in(self, folder: Path) -> "Extras":
        """An extra of the last result is made again, so that it is neither lost nor stale."""
        there = {name.partition("/")[0] for name in staging.last_result(folder)}
        return replace(self, **{option: True for option, name in _EXTRAS.items() if name in there})


def check_room(folder: Path, photos: Sequence[Photo], extras: Extras) -> None:
    """Refuse early what `write_folder` would refuse."""
    extras = extras.with_those_in(folder)
    exported = [*_MODEL, *(image_of(photo.name) for photo in photos)]
    names = ["cameras.json", "points.ply", *exported, *(n for p in photos for n in maps_of(p.name))]
    if extras.undistort:
        names += [f"{_UNDISTORTED}/{name}" for name in exported]
    names += [name for name in extras.names() if name != _UNDISTORTED]
    staging.check(folder, names, _files(photos))


def holds_model(folder: Path) -> bool:
    """Whether there is more of an earlier result than its restored photos."""
    others = (name for name in staging.last_result(folder) if name != image_of(Path(name).stem))
    return (folder / "cameras.json").exists() or any(others)


def write_images(folder: Path, views: Sequence[View], threads: int, progress: _Progress) -> None:
    """The restored photos alone."""
    with staging.staged(folder, _files(view.photo for view in views)) as new:
        _write_views(new, views, False, threads, progress)


def write_folder(
    folder: Path,
    views: Sequence[View],
    sparse: SparseModel,
    cloud: Cloud,
    asked: Extras,
    threads: int,
    progress: _Progress,
) -> list[str]:
    """Gives the extras that were not asked for, and were made because the folder had them."""
    extras = asked.with_those_in(folder)
    cameras = {index: view.camera for index, view in enumerate(views) if view.camera}
    with staging.staged(folder, _files(view.photo for view in views)) as new:
        _write_views(new, views, extras.undistort, threads, progress)
        write_cameras(new / "cameras.json", {views[i].name: c for i, c in cameras.items()})
        write(new / "points.ply", cloud)
        colours = _point_colours(views, sparse)
        _write_model(new, views, cameras, sparse, colours, "points.ply")
        if extras.undistort:
            pinholes, pixels = {i: c.pinhole() for i, c in cameras.items()}, sparse.pixels.copy()
            for index, camera in cameras.items():
                rows = sparse.view == index
                pixels[rows] = camera.rays(pixels[rows]) @ pinholes[index].K[:2].T
            undistorted = replace(sparse, pixels=pixels)
            _write_model(new / _UNDISTORTED, views, pinholes, undistorted, colours, "../points.ply")
        if extras.glb:
            from planish.photos.export.glb import write_glb

            write_glb(new / _GLB, cloud, cameras.values())
        if extras.mesh:
            from planish.photos.mvs.meshing import tsdf_mesh

            rgbds = [views[index].measured(CLOUD_SIDE) for index in cameras]
            write(new / _MESH, tsdf_mesh(rgbds, cloud.xyz))
    return [name for name in extras.names() if name not in asked.names()]


def _files(photos: Iterable[Photo]) -> set[Path]:
    return {photo.file for photo in photos if photo.file}


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_views(
    folder: Path, views: Sequence[View], undistort: bool, threads: int, progress: _Progress
) -> None:
    def write_view(view: View) -> None:
        images = {folder: view.image}
        if view.camera and undistort:
            images[folder / _UNDISTORTED] = _undistorted(images[folder], view.camera)
        for parent, image in images.items():
            path = _with_parent(parent / image_of(view.name))
            Image.fromarray(image).save(path, compress_level=1, icc_profile=view.photo.profile)
        if view.depth_map:
            full, (depth, confidence) = view.depth_map.resized(view.photo.size), maps_of(view.name)
            np.save(_with_parent(folder / depth), full.depth)
            np.save(folder / confidence, full.confidence.astype(np.float16))

    for done, _ in enumerate(in_parallel(write_view, views, min(threads, _MAX_PARALLEL_PHOTOS)), 1):
        progress(done, len(views))


def _undistorted(image: Array, camera: Camera) -> Array:
    """The image as `camera.pinhole()` would have taken it."""
    undistorted = camera.pinhole().K
    if not camera.k1 and np.allclose(undistorted, camera.K):
        return image
    distortion = np.array([camera.k1, 0, 0, 0])
    maps = cv2.initUndistortRectifyMap(
        camera.K, distortion, np.eye(3), undistorted, camera.size, cv2.CV_32FC1
    )
    return cv2.remap(image, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _write_model(
    folder: Path,
    views: Sequence[View],
    cameras: dict[int, Camera],
    sparse: SparseModel,
    colours: Array,
    cloud: str,
) -> None:
    """The cameras and the sparse model for COLMAP and nerfstudio. `cloud` is a relative path."""
    (folder / colmap.FOLDER).mkdir(parents=True)
    names = {index: Path(image_of(views[index].name)).name for index in cameras}
    colmap.write_model(folder / colmap.FOLDER, cameras, names, sparse, colours)
    write_transforms(
        folder / "transforms.json", {views[i].name: c for i, c in cameras.items()}, cloud
    )


def _point_colours(views: Sequence[View], sparse: SparseModel) -> Array:
    """[points, 3] bytes: the nearest pixel to each point's observation in its last view."""
    colours = np.zeros((len(sparse.points), 3), np.uint8)
    for index, view in enumerate(views):
        rows, size = sparse.view == index, np.array(view.preview.shape[1::-1])
        pixels = rescale_pixels(sparse.pixels[rows], size / view.photo.size)
        x, y = np.clip(np.rint(pixels), 0, size - 1).astype(int).T
        colours[sparse.point[rows]] = view.preview[y, x]
    return colours
