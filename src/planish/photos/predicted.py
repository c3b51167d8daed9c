"""Cameras and depth as a backbone predicts them, tied together by tracks."""

from collections.abc import Sequence

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import ReconstructionError
from planish.photos.camera import Camera, pixel_grid
from planish.photos.mvs.depth import MEASURED, DepthMap
from planish.photos.sfm.posing import Posed
from planish.photos.sfm.sparse import Sparse

_SPACING = 16  # pixels between the starts of tracks
_AGREE = 0.05  # the share of depth by which two views may differ
_UNSURE = 0.4  # the share of pixels whose depth stays out of the cloud


def adopt(predictions: Sequence[tuple[Camera, Array, Array]]) -> tuple[Posed, dict[int, DepthMap]]:
    """From each view's camera, depth and confidence of at least 1.

    A track is a point that several depth maps agree on. Nothing is matched or adjusted.
    """
    if len(predictions) < 2:
        raise ReconstructionError("one photo gives no cameras. Add views from other places")
    starts = []
    for camera, depth, _ in predictions:
        every = np.s_[_SPACING // 2 :: _SPACING, _SPACING // 2 :: _SPACING]
        starts.append(camera.lift(depth[every], pixel_grid(*camera.size)[every]).reshape(-1, 3))
    points, sightings = np.concatenate(starts), []
    for view, (camera, depth, _) in enumerate(predictions):
        pixels, seen = camera.sees(points, depth, _AGREE)
        sightings.append((np.flatnonzero(seen), np.full(seen.sum(), view), pixels[seen]))
    point, views, pixels = map(np.concatenate, zip(*sightings, strict=True))
    order = np.argsort(point, kind="stable")
    sparse = Sparse(points, point[order], views[order], pixels[order]).only(
        np.ones(len(order), bool)
    )
    if not len(sparse.points):
        raise ReconstructionError("the backbone's depth maps agree nowhere")
    cameras = {view: p[0] for view, p in enumerate(predictions) if view in sparse.view}
    reason = "its depth agrees with no other view's"
    unposed = {view: reason for view in range(len(predictions)) if view not in cameras}
    posed = Posed.normalised(cameras, sparse, unposed)

    usual = np.quantile(np.concatenate([p[2][::4, ::4].ravel() for p in predictions]), _UNSURE)
    odds = {view: predictions[view][2] / usual * MEASURED / (1 - MEASURED) for view in cameras}
    scale = np.float32(posed.scale)
    return posed, {
        v: DepthMap(scale * predictions[v][1], (o / (1 + o)).astype("f4")) for v, o in odds.items()
    }
