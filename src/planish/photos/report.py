"""What the report shows of a reconstruction."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry.kernels.order import spatial_order
from planish.io.names import COLOURS
from planish.photos.camera import Camera
from planish.photos.input.photo_set import without_folder
from planish.photos.mvs.depth import MEASURED
from planish.photos.reconstruction import Reconstruction
from planish.photos.view import View
from planish.photos.world import gravity
from planish.report.page import data_url, packed, write_page

# What each `View.grade` means, from the best to the worst.
_GRADES = {
    "good": "many observations with a small reprojection error place the camera firmly",
    "fair": "fewer observations, or a larger error or uncertainty. The pose is probably right",
    "weak": "few or poor observations. The pose may be wrong, so compare the model with the photo",
    "none": "the photo has no camera, and adds nothing to the model",
}

# These share the page's 30 MB.
_MAX_POINTS = 500_000
_PICTURE_BYTES = 14e6  # of JPEG, for all views
_OBSERVATIONS, _OBSERVATIONS_IN_VIEW = 200_000, 1500
_PICTURES = 4  # of each view
_PROJECTIONS = 2e7  # of points into photos, in all
_SMALLEST = 16  # pixels, of a picture's shorter side


def write_report(path: Path, title: str, result: Reconstruction) -> None:
    chosen = np.random.default_rng(0).permutation(len(result.cloud))[:_MAX_POINTS]
    xyz = result.cloud.xyz[chosen]
    colours = np.column_stack([result.cloud.fields[name][chosen] for name in COLOURS])
    cameras = [view.camera for view in result.views if view.camera]
    stage, drawn = _Stage(cameras, result.sparse.points), slice(int(_PROJECTIONS / len(cameras)))
    views = [
        {
            "name": view.name,
            "grade": view.grade,
            "note": view.problem or _source(view),
            "outline": stage.outline(view.camera).tolist() if view.camera else None,
            "observations": _observations(result, index),
            "pictures": _pictures(view, xyz[drawn], colours[drawn], len(result.views)),
        }
        for index, view in enumerate(result.views)
    ]
    order = spatial_order(xyz)
    data = {
        "xyz": packed(stage.placed(xyz[order]), 2e-4, smooth=True),
        "colour": packed(colours[order], 4, smooth=True),
        "table": result.table(),
        "grades": _GRADES,
        "shared": packed(result.sparse.covisibility(len(result.views)).ravel()),
        "views": views,
    }
    write_page(path, "photos", title, result.figures() + _troubles(result), data)


class _Stage:
    """The page's frame: upright, with the scene at the origin and the cameras about 1 from it."""

    def __init__(self, cameras: list[Camera], points: Array) -> None:
        centres = np.array([camera.centre for camera in cameras])
        self._axes, self._centre = _upright_axes(cameras), np.median(points, axis=0)
        self._size = float(np.median(lengths(centres - self._centre))) or 1
        gaps = np.sort([lengths(centres - centre) for centre in centres])[:, 1:2]
        gap = np.median(gaps) if gaps.size else 0
        self._frustum_depth = float(np.clip(gap / 2, 0.02 * self._size, 0.12 * self._size))

    def placed(self, points: Array) -> Array:
        return (points - self._centre) @ self._axes.T / self._size

    def outline(self, camera: Camera) -> Array:
        """A polyline that starts at the camera's centre."""
        return self.placed(camera.frustum(self._frustum_depth)).round(5)


def _upright_axes(cameras: list[Camera]) -> Array:
    """[3, 3]: right, ahead and up, as the photographer would call them."""
    up, rows = -gravity(cameras), np.array([camera.rotation[0] for camera in cameras])
    across = rows.mean(0) if np.linalg.norm(rows.mean(0)) > 0.3 else rows[0]
    ahead = unit(np.cross(up, across)[None])[0]
    return np.array([np.cross(ahead, up), ahead, up])


def _troubles(result: Reconstruction) -> list[tuple[str, str]]:
    """People send the page on, so it names no folder, and no file that only lay by the photos."""
    skipped = [without_folder(s.sentence, s.file) for s in result.skips if not s.unrelated]
    if others := len(result.skips) - len(skipped):
        skipped.append(f"{others} other {'file' if others == 1 else 'files'} beside the photos")
    return [
        *(("no camera", f"{_source(v)}: {v.problem}") for v in result.views if not v.camera),
        *(("skipped", sentence) for sentence in skipped),
        *(("warning", sentence) for sentence in result.warnings),
    ]


def _source(view: View) -> str:
    return without_folder(view.source, view.photo.file)


def _observations(result: Reconstruction, index: int) -> dict[str, Any] | None:
    """Some of a view's observations, each with its residual, in widths of the photo."""
    sparse, camera = result.sparse, result.views[index].camera
    if camera is None:
        return None
    most = min(_OBSERVATIONS_IN_VIEW, _OBSERVATIONS // len(result.views))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(sparse.view == index))[:most]
    pixels = sparse.pixels[rows]
    residuals = camera.project(sparse.points[sparse.point[rows]])[0] - pixels
    both = np.hstack([pixels + 0.5, residuals.clip(-camera.width, camera.width)])
    return packed(both / camera.width, 5e-5)


def _pictures(view: View, xyz: Array, colours: Array, views: int) -> dict[str, str]:
    size = (view.preview.shape[1], view.preview.shape[0])
    taken, opacity = view.photo.pixels(size)
    pictures = {"taken": taken, "restored": view.preview}
    if view.depth_map:
        depth_map = view.depth_map.resized(size)
        pictures["depth"] = _colour_mapped(depth_map.depth, depth_map.confidence >= MEASURED)
    if view.camera:
        pictures["model"] = _drawn_over(view.preview, view.camera.resized(*size), xyz, colours)
    shown = np.True_ if opacity is None else opacity[..., None] > 0
    budget = _PICTURE_BYTES / _PICTURES / views
    return {name: _jpeg(picture * shown, budget) for name, picture in pictures.items()}


def _drawn_over(photo: Array, camera: Camera, xyz: Array, colours: Array) -> Array:
    """The cloud as `camera` sees it, through a z-buffer, over a dim grey copy of its photo."""
    pixels, depth = camera.project(xyz)
    # Far outside the field of view, distortion folds points back into the picture.
    corners = camera.lift(np.ones(2), np.array([[0, 0], camera.size])) - camera.centre
    seen = lengths(xyz - camera.centre) < 1.1 * lengths(corners).max() * depth
    seen &= ((pixels > -0.5) & (pixels < np.subtract(camera.size, 0.5))).all(1)
    rows = np.flatnonzero(seen)[np.argsort(depth[seen])]
    x, y = np.rint(pixels[rows]).astype(int).T
    nearest: Array = np.full(photo.shape[:2], len(rows), np.float32)  # each pixel's place in `rows`
    np.minimum.at(nearest, (y, x), np.arange(len(rows), dtype=np.float32))
    nearest = cv2.erode(nearest, np.ones((3, 3), np.uint8))  # a point is three pixels wide
    covered = nearest < len(rows)
    picture = np.repeat(photo[..., :3].mean(2, keepdims=True) / 4, 3, 2).astype(np.uint8)
    picture[covered] = colours[rows[nearest[covered].astype(int)]]
    return picture


def _colour_mapped(depth: Array, measured: Array) -> Array:
    """[H, W, 3] inverse depth in the Turbo colour map, darker where it is not `measured`."""
    inverse_depth = np.divide(1, depth, np.zeros_like(depth), where=depth > 0)
    ends = np.quantile(inverse_depth[measured if measured.any() else ...], (0.01, 0.99))
    shades = np.interp(inverse_depth, ends, (10, 245)).astype(np.uint8)
    colours = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)[..., ::-1]
    return (colours * ((0.6 + 0.4 * measured) * (depth > 0))[..., None]).astype(np.uint8)


def _jpeg(image: Array, budget: float) -> str:
    """A data URL of the image, shrunk until it fits `budget` bytes."""
    while True:
        content = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
        if len(content) <= budget or min(image.shape[:2]) < _SMALLEST:
            return data_url("image/jpeg", content.tobytes())
        image = cv2.resize(image, None, None, 0.8, 0.8, cv2.INTER_AREA)
