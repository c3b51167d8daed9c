"""Writing each view's files: the restored photo, its depth and its mask, and those undistorted."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.photos.camera import Camera
from planish.photos.export import layout
from planish.photos.export.json_cameras import Frame
from planish.photos.export.png import write_png
from planish.photos.pixels import pixel_grid
from planish.photos.view import View

_JPEG_QUALITY = 95
_DEPTH_UNIT = 1e-3  # by which nerfstudio multiplies what it reads
_ROWS_AT_ONCE = 256  # of an undistortion map


def suffix_of(view: View, jpeg: bool) -> str:
    """Of its image file, unless that is partly transparent. A stored JPEG stays one."""
    was_jpeg = view.stored is not None and view.stored.suffix == layout.JPEG
    return layout.JPEG if jpeg or was_jpeg else layout.PNG


def write_view(folder: Path, view: View, jpeg: bool, undistort: bool, masks: bool) -> str:
    """Gives the image's name. With `masks`, a posed view gets one even if nothing is masked."""
    image = view.image
    name = layout.image_of(view.name, layout.PNG if image.shape[2] > 3 else suffix_of(view, jpeg))
    if view.stored and not view.revised and view.stored.suffix == Path(name).suffix:
        shutil.copyfile(view.stored, _with_parent(folder / name))
    else:
        _save(folder / name, image, view.photo.profile)
    if view.depth_map:
        full, (depth, confidence) = (
            view.depth_map.resized(view.photo.size),
            layout.maps_of(view.name),
        )
        np.save(_with_parent(folder / depth), full.depth)
        np.save(folder / confidence, full.confidence.astype(np.float16))
    mask = None
    if view.mask or (masks and view.camera):
        used = view.mask.used(view.photo.size) if view.mask else np.ones(image.shape[:2], bool)
        _save(folder / layout.mask_of(view.name), mask := used * np.uint8(255))
    if view.camera and undistort:
        _write_undistorted(folder / layout.UNDISTORTED, name, view, view.camera, image, mask)
    return name


def frame_of(view: View, camera: Camera, image: str, masks: bool) -> Frame:
    """The names of what `write_view` has written."""
    frame = Frame(camera, image, mask=layout.mask_of(view.name) if masks else None)
    depth, confidence = layout.maps_of(view.name)
    return replace(frame, depth=depth, confidence=confidence) if view.depth_map else frame


def _write_undistorted(
    folder: Path, name: str, view: View, camera: Camera, image: Array, mask: Array | None
) -> None:
    """The depth keeps only what was measured, at no more than the size it was measured at."""
    pinhole = camera.pinhole()
    _save(folder / name, _undistorted(image, camera, pinhole, cv2.INTER_CUBIC), view.photo.profile)
    if mask is not None:
        mask = _undistorted(mask, camera, pinhole, cv2.INTER_NEAREST)
        _save(folder / layout.mask_of(view.name), mask)
    if view.depth_map:
        rgbd = view.measured(max(*view.preview.shape, *view.depth_map.depth.shape))
        small = pinhole.resized(*rgbd.camera.size)
        depth = _undistorted(rgbd.depth, rgbd.camera, small, cv2.INTER_NEAREST)
        path = _with_parent(folder / layout.maps_of(view.name)[0])
        np.save(path, (depth / _DEPTH_UNIT).astype(np.float32))


def _undistorted(image: Array, camera: Camera, pinhole: Camera, interpolation: int) -> Array:
    """The image of `camera` as `pinhole` would have taken it."""
    if camera.is_pinhole and np.allclose(pinhole.K, camera.K):
        return image
    unposed, strips = replace(camera, world_to_camera=np.eye(4)), []
    for top in range(0, camera.height, _ROWS_AT_ONCE):
        pixels = pixel_grid(camera.width, min(_ROWS_AT_ONCE, camera.height - top))
        pixels[..., 1] += top
        x, y = unposed.project(pinhole.rays(pixels))[0].astype(np.float32).transpose(2, 0, 1)
        strips.append(cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE))
    return np.vstack(strips)


def _save(path: Path, image: Array, profile: bytes | None = None) -> None:
    if path.suffix == layout.PNG:
        write_png(_with_parent(path), image, profile)
    else:
        Image.fromarray(image).save(_with_parent(path), quality=_JPEG_QUALITY, icc_profile=profile)


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
