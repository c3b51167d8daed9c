"""Gaussian priors on the cameras' intrinsics: from the user, from EXIF, or a wide guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.photos.camera import Camera, intrinsics
from planish.photos.input.photo import Photo

LOG_FOCAL, DISTORTION = range(2)  # the intrinsics that are estimated: the log focal length, and k1
UNKNOWN_FOCAL_SIGMA = 0.2  # a prior that is wider than this is only a guess

# The standard deviations of those two.
_UNKNOWN, _FROM_EXIF, _FOCAL_GIVEN, _ALL_GIVEN = (0.4, 0.1), (0.05, 0.1), (0, 0.1), (0, 0)


@dataclass
class IntrinsicsPrior:
    """Views of one lens share their focal length and distortion, as a COLMAP camera's images do."""

    cameras: list[Camera]  # for each view, with the prior's mean K and k1
    lens_of_view: Array  # [views]
    sigma: Array  # [lenses, 2] standard deviations of the estimated intrinsics; 0 fixes one


def intrinsics_prior(
    photos: Sequence[Photo], sizes: Sequence[tuple[int, int]], given: Sequence[float]
) -> IntrinsicsPrior:
    """For the photos scaled to `sizes`. `given` is empty, f, or fx, fy, cx, cy and perhaps k1."""
    cameras, lenses, sigma_of_lens = [], [], {}
    for photo, size in zip(photos, sizes, strict=True):
        camera, sigma = _expected_camera(photo, given)
        cameras.append(camera.resized(*size))
        aspect_in_tenths = round(10 * min(size) / max(size))
        lenses.append((photo.lens, max(photo.size), aspect_in_tenths))
        sigma_of_lens[lenses[-1]] = sigma
    lens_of_view = np.array([list(sigma_of_lens).index(lens) for lens in lenses])
    return IntrinsicsPrior(cameras, lens_of_view, np.array(list(sigma_of_lens.values()), float))


def _expected_camera(photo: Photo, given: Sequence[float]) -> tuple[Camera, tuple[float, float]]:
    """The prior's mean at the photo's full size, and its standard deviations."""
    if len(given) > 1:
        fx, fy, cx, cy, *k1 = given
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(*photo.size, matrix, np.eye(4), *k1), _ALL_GIVEN if k1 else _FOCAL_GIVEN
    focal = given[0] if given else photo.focal or max(photo.size)
    sigma = _FOCAL_GIVEN if given else _FROM_EXIF if photo.focal else _UNKNOWN
    return Camera(*photo.size, intrinsics(focal, *photo.size), np.eye(4)), sigma


def prior_without_exif(
    photos: Sequence[Photo], sizes: Sequence[tuple[int, int]], given: Sequence[float]
) -> IntrinsicsPrior | None:
    """As if no photo's EXIF had a focal length. None if that would change nothing."""
    if given or not any(photo.focal for photo in photos):
        return None
    return intrinsics_prior([replace(photo, focal=None) for photo in photos], sizes, given)


def checked_intrinsics(
    given: float | Sequence[float] | None, photos: Sequence[Photo]
) -> list[float]:
    """The user's intrinsics as 0, 1, 4 or 5 numbers, in the photos' own pixels."""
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
