"""From the views' features to their cameras: matching and structure from motion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2

from planish.core.arrays import Array
from planish.core.errors import ReconstructionError
from planish.core.threads import ThreadPool, in_parallel
from planish.photos.features.correspondences import Correspondences, find_correspondences
from planish.photos.features.tracks import ImagePair, Tracks
from planish.photos.features.view_features import CELL, PlainView
from planish.photos.input.intrinsics import intrinsics_prior, prior_without_exif, with_known_cameras
from planish.photos.input.order import consecutive_pairs
from planish.photos.input.photo import Photo
from planish.photos.known import KnownCameras
from planish.photos.loading import Stages
from planish.photos.mvs.quality import DEFAULT_QUALITY
from planish.photos.pixels import WORKING_SIDE
from planish.photos.sfm.cameras import SfmResult, structure_from_motion
from planish.photos.sfm.disambiguation import SURE, Refuted
from planish.photos.sfm.graph import largest_component
from planish.photos.view import DROPPED, View
from planish.photos.world import Distance

_CLOSE_SIDE = 2048  # the longer side up to which a photo is looked at closely
_LARGE_SIDE = 1.2 * WORKING_SIDE  # from which that is worth while
_PLAINLY_TRUE = 7  # the confidence of a pair that matching again would add nothing to


@dataclass
class Options:
    """What the user knows of the cameras, and asks for."""

    intrinsics: Sequence[float] = ()
    known: KnownCameras | None = None
    distance: Distance | None = None
    upright: bool = False
    gps: bool = True
    cameras_only: bool = False
    quality: str = DEFAULT_QUALITY


def is_large(photo: Photo) -> bool:
    return max(photo.size) > _LARGE_SIDE


def large_pixels(photo: Photo) -> Array:
    return photo.pixels(photo.within(_CLOSE_SIDE))[0]


@dataclass
class Posing:
    """It takes what is masked or dropped out of the `features`."""

    views: Sequence[View]
    features: Sequence[PlainView]
    options: Options
    stages: Stages

    def __post_init__(self) -> None:
        self.photos = [view.photo for view in self.views]
        self.consecutive = consecutive_pairs(self.photos)
        self.refuted: list[Refuted] = []
        self.wanted = {index for index, view in enumerate(self.views) if view.problem != DROPPED}
        for view, own in zip(self.views, self.features, strict=True):
            blur = view.blur.scaled(max(own.size) / max(view.photo.size))
            own.was_blurred, own.streak = not blur.is_sharp, blur.length
            own.usable &= view.problem != DROPPED
            if view.mask:
                rows, columns = own.usable.shape
                pixels = view.mask.used(own.size)[: CELL * rows, : CELL * columns]
                own.usable &= pixels.reshape(rows, CELL, columns, CELL).all((1, 3))

    def cameras(self) -> SfmResult:
        """If views are missing, wide baselines are matched too."""
        found = self.correspondences()
        try:
            first = self.solved(found.tracks, found.pairs)
        except ReconstructionError:
            if second := self._across_wide_baselines(found, self.wanted):
                return second
            raise
        second = self._across_wide_baselines(found, self.missing(first))
        return second if second and self._supersedes(second, first) else first

    def _supersedes(self, second: SfmResult, first: SfmResult) -> bool:
        """Whether it poses as many views, or has found `first` to be folded."""
        rotations = {view: camera.rotation for view, camera in first.cameras.items()}
        return (
            len(second.cameras) >= len(first.cameras)
            or any(own.is_in(rotations) for own in self.refuted)
            or any(other.cameras.keys() & first.cameras.keys() for other in second.others)
        )

    def correspondences(self) -> Correspondences:
        progress = partial(self.stages.progress, "matching")
        return find_correspondences(self.features, self.stages.threads, progress, self.consecutive)

    def are_connected(self, pairs: Sequence[ImagePair]) -> bool:
        """Whether sure pairs tie all views together."""
        sure = [pair for pair in pairs if pair.confidence > SURE]
        return bool(largest_component(sure, len(self.views)).sum() == len(self.wanted))

    def missing(self, sfm: SfmResult) -> set[int]:
        return self.wanted - sfm.cameras.keys()

    def solved(self, tracks: Tracks, pairs: Sequence[ImagePair], strict: bool = False) -> SfmResult:
        photos, known, given = self.photos, self.options.known, self.options.intrinsics
        self.stages.progress("placing cameras", 0, 1)
        sizes = [own.size for own in self.features]
        prior = intrinsics_prior(photos, sizes, given)
        without_exif = prior_without_exif(photos, sizes, given)
        if known:
            cameras = [known.cameras.get(view.name) for view in self.views]
            prior, without_exif = with_known_cameras(prior, photos, cameras, known.refine), None
        with ThreadPool(self.stages.threads) as pool:
            sfm = structure_from_motion(
                *(tracks, pairs, prior, pool, self._pyramid, without_exif, self.features),
                refine_known=bool(known and known.refine),
                consecutive=self.consecutive,
                strict=strict,
                refuted=self.refuted,
            )
        self.stages.progress("placing cameras", 1, 1)
        return sfm

    def _across_wide_baselines(self, found: Correspondences, missing: set[int]) -> SfmResult | None:
        """Match the pairs of the `missing` views again, and solve anew if that adds anything."""
        settled = {(pair.a, pair.b) for pair in found.pairs if pair.confidence > _PLAINLY_TRUE}
        candidates = [
            pair
            for pair in found.candidates
            if not missing.isdisjoint(pair) and self.wanted.issuperset(pair) and pair not in settled
        ]
        if not candidates:
            return None
        from planish.photos.features.wide_baseline import with_wide_baselines

        progress = partial(self.stages.progress, "matching wide baselines")
        tracks, pairs = with_wide_baselines(
            self.features, found.tracks, found.pairs, candidates, self.stages.threads, progress
        )
        try:
            return self.solved(tracks, pairs) if pairs != found.pairs else None
        except ReconstructionError:
            return None

    @cached_property
    def _pyramid(self) -> list[dict[int, Array]]:
        """Grey images by view: all at the working size, and the large sharp ones more closely."""
        levels = [{index: own.grey for index, own in enumerate(self.features)}]
        large = {
            index: view.photo
            for index, view in enumerate(self.views)
            if is_large(view.photo) and not self.features[index].was_blurred
        }
        if len(large) > 1:
            greys = in_parallel(_large_grey, large.values(), self.stages.threads)
            levels.append(dict(zip(large, greys, strict=True)))
        return levels


def _large_grey(photo: Photo) -> Array:
    return cv2.cvtColor(large_pixels(photo), cv2.COLOR_RGB2GRAY)
