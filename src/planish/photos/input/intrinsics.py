"""Gaussian priors on the cameras' intrinsics: from the user, from EXIF, or a wide guess."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.photos.camera import Camera, intrinsics
from planish.photos.input.photo import Photo
from planish.photos.similarity import Similarity

# The intrinsics that are estimated: the log focal length, k1 and k2.
LOG_FOCAL, FIRST_TERM, SECOND_TERM = range(3)
RADIAL_TERMS = [FIRST_TERM, SECOND_TERM]
UNKNOWN_FOCAL_SIGMA = 0.2  # a prior that is wider than this is only a guess
FOCAL_MISMATCH = 1.2  # the factor from which two focal lengths are not one lens's

# The standard deviations of those three.
_UNKNOWN, _FROM_EXIF = (0.4, 0.1, 0.1), (0.05, 0.1, 0.1)
_FOCAL_GIVEN, _ALL_GIVEN = (0, 0.1, 0.1), (0, 0, 0)
_TO_REFINE = (0.05, 0.1, 0)


@dataclass
class IntrinsicsPrior:
    """Views of one lens share their focal length and distortion, as a COLMAP camera's images do."""

    cameras: list[
        Camera
    ]  # for each view, with the prior's mean lens, and its pose if that is known
    lens_of_view: Array  # [views]
    sigma: Array  # [lenses, 3] standard deviations of the estimated intrinsics; 0 fixes one
    known: list[int] = field(default_factory=list)  # the views whose pose is given, and stays

    @cached_property
    def lenses(self) -> Array:
        """[views, 11] each view's `Camera.lens`."""
        return np.array([camera.lens for camera in self.cameras])

    @cached_property
    def fixed(self) -> Array:
        """[views] whether each is among the `known`."""
        return np.isin(np.arange(len(self.cameras)), self.known)

    def with_fisheye(self, lenses: Array) -> IntrinsicsPrior:
        """With those of the [lenses] mask taken for fisheyes."""
        views = zip(self.cameras, lenses[self.lens_of_view], strict=True)
        return replace(self, cameras=[replace(c, fisheye=True) if on else c for c, on in views])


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


def _expected_camera(photo: Photo, given: Sequence[float]) -> tuple[Camera, tuple[float, ...]]:
    """The prior's mean at the photo's full size, and its standard deviations."""
    if len(given) > 1:
        fx, fy, cx, cy, *k1 = given
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(*photo.size, matrix, np.eye(4), sum(k1)), _ALL_GIVEN if k1 else _FOCAL_GIVEN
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


def with_known_cameras(
    prior: IntrinsicsPrior, photos: Sequence[Photo], given: Sequence[Camera | None], refine: bool
) -> IntrinsicsPrior:
    """With each view's camera if it is `given`, in a frame in which those spread by about 1.

    Another photo starts from the lens of a given one of its size, unless its EXIF says otherwise.
    """
    known = {view: camera for view, camera in enumerate(given) if camera}
    if len(known) < 2:
        raise InputError("fewer than two of the photos with a given camera can be read")
    centres = np.array([camera.centre for camera in known.values()])
    conditioning = Similarity.about(centres.mean(0), 1 / np.sqrt(centres.var(0).sum()), np.eye(3))
    cameras, lenses, sigma = list(prior.cameras), prior.lens_of_view.copy(), list(prior.sigma)
    numbers: dict[bytes, int] = {}
    for view, photo in enumerate(photos):
        size = cameras[view].size
        if camera := known.get(view):
            cameras[view] = conditioning.camera(camera).resized(*size)
            lenses[view] = numbers.setdefault(camera.lens.tobytes(), len(sigma))
            sigma += [_TO_REFINE if refine else _ALL_GIVEN] if lenses[view] == len(sigma) else []
        elif sigma[lenses[view]][LOG_FOCAL] and (like := _with_same_lens(photo, known.values())):
            cameras[view] = replace(like.resized(*size), world_to_camera=np.eye(4))
    return IntrinsicsPrior(cameras, lenses, np.array(sigma, float), list(known))


def _with_same_lens(photo: Photo, cameras: Iterable[Camera]) -> Camera | None:
    for camera in cameras:
        ratio = (photo.focal or camera.focal) / camera.focal
        if camera.size == photo.size and 1 / FOCAL_MISMATCH < ratio < FOCAL_MISMATCH:
            return camera
    return None


def checked_intrinsics(
    given: float | Sequence[float] | None, photos: Sequence[Photo]
) -> list[float]:
    """The user's intrinsics as 0, 1, 4 or 5 numbers, in the photos' own pixels."""
    try:
        values = [] if given is None else np.array(given, float).ravel().tolist()
    except TypeError, ValueError, OverflowError:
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
