"""What the report shows of a reconstruction."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.io.names import COLOURS
from planish.photos.input.photo_set import without_folder
from planish.photos.mvs.depth import MEASURED
from planish.photos.reconstruction import Reconstruction
from planish.photos.view import View
from planish.report.page import packed, write_page

_MAX_POINTS = 120_000
_PICTURE_BYTES = 8e6  # bytes of JPEG, shared by all views
_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # from y down and z forward, for row vectors


def write_report(path: Path, title: str, result: Reconstruction) -> None:
    cloud = result.cloud[
        np.sort(np.random.default_rng(0).permutation(len(result.cloud))[:_MAX_POINTS])
    ]
    budget = _PICTURE_BYTES / 3 / len(result.views)
    data = {
        "xyz": packed(cloud.xyz @ _Z_UP, "<f4"),
        "colour": packed(np.column_stack([cloud.fields[name] for name in COLOURS]), "u1"),
        "table": result.table(),
        "views": [_view(view, budget) for view in result.views],
    }
    write_page(path, "photos", title, result.figures() + _troubles(result), data)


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


def _view(view: View, budget: float) -> dict[str, Any]:
    size = (view.preview.shape[1], view.preview.shape[0])
    before, opacity = view.photo.pixels(size)
    pictures = {"before": before, "after": view.preview}
    if view.depth_map:
        depth_map = view.depth_map.resized(size)
        pictures["depth"] = _colour_mapped(depth_map.depth, depth_map.confidence >= MEASURED)
    shown = np.True_ if opacity is None else opacity[..., None] > 0
    return {
        "outline": (view.camera.frustum() @ _Z_UP).round(4).T.tolist() if view.camera else None,
        "note": view.problem or _source(view),
        **{name: _jpeg(picture * shown, budget) for name, picture in pictures.items()},
    }


def _colour_mapped(depth: Array, measured: Array) -> Array:
    """[H, W, 3] inverse depth in the Turbo colour map, darker where it is not `measured`."""
    inverse_depth = np.divide(1, depth, np.zeros_like(depth), where=depth > 0)
    ends = np.quantile(inverse_depth[measured if measured.any() else ...], (0.01, 0.99))
    shades = np.interp(inverse_depth, ends, (10, 245)).astype(np.uint8)
    colours = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)[..., ::-1]
    return (colours * ((0.6 + 0.4 * measured) * (depth > 0))[..., None]).astype(np.uint8)


def _jpeg(image: Array, budget: float) -> str:
    """A data URL of the image, shrunk until it fits `budget` bytes."""
    while (
        len(content := cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1])
        > budget
    ):
        image = cv2.resize(image, None, None, 0.8, 0.8, cv2.INTER_AREA)
    return "data:image/jpeg;base64," + base64.b64encode(content.tobytes()).decode()
