"""What is known of each photo's lens before any matching."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from planish.core.errors import InputError
from planish.photos.camera import Camera, intrinsics
from planish.photos.input.photo import Photo
from planish.photos.sfm.rig import Lenses

# Standard deviations of the log focal length and of k1.
_UNKNOWN, _FROM_EXIF, _FOCAL_GIVEN, _ALL_GIVEN = (0.4, 0.1), (0.05, 0.1), (0, 0.1), (0, 0)


def expected_lenses(
    photos: Sequence[Photo], sizes: Sequence[tuple[int, int]], given: Sequence[float]
) -> Lenses:
    """For the photos scaled to `sizes`. `given` is empty, f, or fx, fy, cx, cy and perhaps k1."""
    cameras, keys, doubts = [], [], {}
    for photo, size in zip(photos, sizes, strict=True):
        matrix = intrinsics(given[0] if given else photo.focal or max(photo.size), *photo.size)
        doubt = _FOCAL_GIVEN if given else _FROM_EXIF if photo.focal else _UNKNOWN
        if len(given) > 1:
            matrix[[1, 0, 1], [1, 2, 2]], doubt = given[1:4], _ALL_GIVEN if given[4:] else doubt
        camera = Camera(*photo.size, matrix, np.eye(4), given[4] if given[4:] else 0)
        cameras.append(camera.resized(*size))
        keys.append((photo.lens, max(photo.size), round(10 * min(size) / max(size))))
        doubts[keys[-1]] = doubt
    return Lenses(
        cameras,
        np.array([[*doubts].index(key) for key in keys]),
        np.array([*doubts.values()], float),
    )


def lenses_without_exif(
    photos: Sequence[Photo], sizes: Sequence[tuple[int, int]], given: Sequence[float]
) -> Lenses | None:
    """As if no photo's EXIF had a focal length. None if that would change nothing."""
    if given or not any(photo.focal for photo in photos):
        return None
    return expected_lenses([replace(photo, focal=None) for photo in photos], sizes, given)


def checked_intrinsics(
    given: float | Sequence[float] | None, photos: Sequence[Photo]
) -> list[float]:
    try:
        values = [] if given is None else np.array(given, float).ravel().tolist()
    except (TypeError, ValueError, OverflowError):
        values = [np.nan]
    if (
        len(values) not in (0, 1, 4, 5)
        or not np.isfinite(values).all()
        or min(values[:2], default=1) <= 0
    ):
        raise InputError("intrinsics are f, or fx, fy, cx, cy and perhaps k1, in pixels")
    shapes = {photo.size if values[1:] else max(photo.size) for photo in photos}
    if values and len(shapes) > 1:
        raise InputError("the photos differ in size, so one set of intrinsics cannot suit them all")
    if values and photos and values[0] < 0.1 * max(photos[0].size):
        raise InputError(f"a focal length of {values[0]:g} is too short to be in pixels")
    return values
