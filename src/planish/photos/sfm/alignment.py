"""Sub-pixel refinement of observations by affine Lucas-Kanade alignment.

Descriptors localise a match to about half a pixel. Here the patch around a track's first inlier is
the template, and each other view is warped onto it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from planish.core.arrays import Array
from planish.core.threads import ThreadPool
from planish.photos.camera import Camera
from planish.photos.features.patches import align_patches
from planish.photos.features.tracks import Tracks, whitening_of
from planish.photos.pixels import rescale_pixels

MIN_NCC = 0.85  # the normalised cross-correlation of an accepted alignment
MAX_SHIFT = 2.5  # pixels by which an observation may move


def align_tracks(
    tracks: Tracks,
    inliers: Array,
    points: Array,
    cameras: Mapping[int, Camera],
    greys: Mapping[int, Array],
    pool: ThreadPool,
) -> tuple[Tracks, Array]:
    """`tracks` with refined pixels and covariances, and a mask of the observations that were.

    `greys` are contiguous [H, W] bytes by view. They may be larger than the cameras' images, and
    then give finer places. `points` is [tracks, 3], in the world.
    """
    rows = np.flatnonzero(inliers & np.isin(tracks.view, list(greys)))
    _, first, own = np.unique(tracks.track[rows], return_index=True, return_inverse=True)
    templates = rows[first][own]
    rows, templates = rows[rows != templates], templates[rows != templates]
    pixels, whitening, done = tracks.pixels.copy(), tracks.whitening.copy(), np.zeros_like(inliers)

    def align_pair(a: int, b: int, rows_a: Array, rows_b: Array) -> None:
        scale_a, scale_b = (np.divide(greys[v].shape[::-1], cameras[v].size) for v in (a, b))
        warps = patch_warps(
            cameras[a], cameras[b], tracks.pixels[rows_a], points[tracks.track[rows_a]]
        )
        in_a = rescale_pixels(tracks.pixels[rows_a], scale_a)
        in_b = rescale_pixels(tracks.pixels[rows_b], scale_b)
        warps = warps * scale_b[:, None] / scale_a
        aligned = align_patches(greys[a], greys[b], in_a, in_b, warps, MAX_SHIFT)
        good = aligned.ncc > MIN_NCC
        rows_a, rows_b, covariances = rows_a[good], rows_b[good], aligned.covariances[good]
        pixels[rows_b] = rescale_pixels(aligned.pixels[good], 1 / scale_b)
        whitening[rows_a] = whitening[rows_b] = whitening_of(covariances / scale_b.mean() ** 2)
        done[rows_a] = done[rows_b] = True

    def align_to_view(a: int) -> None:
        """Pairs with one template view write to the same rows, so they share a thread."""
        own = np.flatnonzero(tracks.view[templates] == a)
        targets = tracks.view[rows[own]]
        for b in np.unique(targets).tolist():
            chosen = own[targets == b]
            align_pair(a, b, templates[chosen], rows[chosen])

    pool.map_items(align_to_view, greys)
    return replace(tracks, pixels=pixels, whitening=whitening), done


def patch_warps(a: Camera, b: Camera, pixels: Array, points: Array) -> Array:
    """[n, 2, 2] d(pixel in b) / d(pixel in a), for patches at `points` that face camera `a`."""
    _, depth = a.project(points)
    centre_right_below = pixels + np.array([[[0, 0]], [[1, 0]], [[0, 1]]])
    in_b, _ = b.project(a.lift(depth, centre_right_below))
    return (in_b[1:] - in_b[0]).transpose(1, 2, 0)
