"""Multi-view stereo: view selection, a plane sweep, a geometric consistency check, completion.

See Furukawa and Hernández, "Multi-View Stereo: A Tutorial" (2015), on depth-map methods.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.threads import in_parallel
from planish.photos.camera import Camera
from planish.photos.features.view_features import CELL, ViewFeatures
from planish.photos.mvs.completion import complete_depth
from planish.photos.mvs.plane_sweep import cell_camera, plane_sweep
from planish.photos.pixels import pixel_grid, rescale_pixels
from planish.photos.sfm.sparse import SparseModel

MEASURED = 0.5  # the confidence from which depth was seen in two views, and not filled in
_SWEEP_SOURCES, _CHECK_SOURCES = 5, 10  # views
_USEFUL_ANGLE = 6  # degrees of triangulation angle, from which a shared point counts in full
_DEPTH_TOLERANCE = 0.025  # the share of depth by which two consistent views may differ
_MIN_QUALITY = 0.1  # of a measured cell, times the root of its votes, of which up to three count
_DISCONTINUITY = 0.9  # the ratio of inverse depths that parts two surfaces


@dataclass
class DepthMap:
    """Over the whole frame, at any size."""

    depth: Array  # [H, W] z, and 0 where unknown
    confidence: Array  # from 0 to 1

    def resized(self, size: tuple[int, int]) -> "DepthMap":
        """Inverse depth is interpolated bilinearly, and by nearest neighbour at discontinuities."""
        inverse = np.divide(1, self.depth, np.zeros_like(self.depth), where=self.depth > 0)
        box = np.ones((3, 3), np.uint8)
        at_edge = cv2.erode(inverse, box) < _DISCONTINUITY * cv2.dilate(inverse, box)
        nearest, edges = (
            cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT)
            for x in (inverse, at_edge.astype(np.uint8))
        )
        inverse = np.where(edges, nearest, cv2.resize(inverse, size))
        depth = np.divide(1, inverse, np.zeros_like(inverse), where=inverse > 0)
        return DepthMap(depth, cv2.resize(self.confidence, size) * (depth > 0))


def dense_depth(
    views: Sequence[ViewFeatures],
    cameras: Mapping[int, Camera],
    sparse: SparseModel,
    threads: int,
    progress: Callable[[int, int], None],
) -> dict[int, DepthMap]:
    """A map of about [H / 4, W / 4] for each posed view. `cameras` are at the working size."""
    sources = {view: _rank_sources(view, cameras, sparse) for view in cameras}
    cell_cameras = {view: cell_camera(camera) for view, camera in cameras.items()}
    depths, qualities = dict[int, Array](), dict[int, Array]()

    def sweep(view: int) -> tuple[Array, Array]:
        best = [(views[other], cameras[other]) for other in sources[view][:_SWEEP_SOURCES]]
        return plane_sweep(views[view], cameras[view], best, sparse.seen_by(view))

    def filter_and_complete(view: int) -> DepthMap:
        others = [(cell_cameras[v], depths[v]) for v in sources[view][:_CHECK_SOURCES]]
        depth, votes = _check_consistency(cell_cameras[view], depths[view], others)
        measured = (votes > 0) & (qualities[view] * np.minimum(votes, 3) ** 0.5 > _MIN_QUALITY)
        measured = cv2.morphologyEx(measured.astype("u1"), cv2.MORPH_OPEN, np.ones((3, 3))) > 0
        completed, support = complete_depth(views[view], depth, measured)
        if_measured = MEASURED + (1 - MEASURED) * qualities[view] * votes / (votes + 1)
        confidence = np.where(measured, if_measured, 0.9 * MEASURED * support)
        depth, size = np.where(measured, depth, completed), cameras[view].size
        return DepthMap(_over_whole_frame(depth, size), _over_whole_frame(confidence, size))

    for view, swept in zip(cameras, in_parallel(sweep, cameras, threads), strict=True):
        depths[view], qualities[view] = swept
        progress(len(depths), len(cameras))
    return dict(zip(cameras, in_parallel(filter_and_complete, cameras, threads), strict=True))


def _rank_sources(view: int, cameras: Mapping[int, Camera], sparse: SparseModel) -> list[int]:
    """The views that share points with `view`, by those points' number and triangulation angle."""
    rows = np.flatnonzero(np.isin(sparse.point, sparse.point[sparse.view == view]))
    centres = np.zeros((max(cameras) + 1, 3))
    centres[list(cameras)] = [camera.centre for camera in cameras.values()]
    points, others = sparse.points[sparse.point[rows]], sparse.view[rows]
    a, b = points - centres[view], points - centres[others]
    angles = np.degrees(np.arctan2(lengths(np.cross(a, b)), (a * b).sum(1)))
    scores = np.bincount(others, np.minimum(angles / _USEFUL_ANGLE, 1) ** 2)
    return [int(other) for other in np.argsort(-scores) if other != view and scores[other] > 0]


def _check_consistency(
    camera: Camera, depth: Array, others: Iterable[tuple[Camera, Array]]
) -> tuple[Array, Array]:
    """`depth` averaged with the other depth maps that agree with it, and how many those are."""
    points, votes, summed = camera.lift(depth), np.zeros_like(depth), depth.copy()
    for other_camera, other_depth in others:
        pixels, agrees = other_camera.visible(points, other_depth, _DEPTH_TOLERANCE)
        x, y = np.rint(pixels[agrees]).astype(int).T
        _, reprojected_depth = camera.project(other_camera.lift(other_depth[y, x], pixels[agrees]))
        summed[agrees] += reprojected_depth
        votes += agrees
    return summed / (votes + 1), votes


def _over_whole_frame(cells: Array, size: tuple[int, int]) -> Array:
    """Resample a map of cells to span an image of `size`, whose last pixels may be in no cell."""
    rows, columns = cells.shape
    stretch = np.divide(size, (CELL * columns, CELL * rows))
    x, y = rescale_pixels(pixel_grid(columns, rows), stretch).astype("f4").transpose(2, 0, 1)
    return cv2.remap(cells.astype("f4"), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
