"""The stages from photos to a reconstruction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.errors import InputError, ReadError
from planish.core.progress import Progress, no_progress
from planish.core.threads import ThreadPool, in_parallel
from planish.photos import predicted
from planish.photos.export.writer import CLOUD_SIDE
from planish.photos.features.tracks import link
from planish.photos.input.gathering import Album, Skip
from planish.photos.input.lenses import expected_lenses, lenses_without_exif
from planish.photos.input.photo import Photo, resized
from planish.photos.mvs.depth import DepthMap, dense
from planish.photos.mvs.fusion import fuse
from planish.photos.networks.encoder import Features
from planish.photos.perception import WORKING_SIDE, Guess, Perception, is_sharp
from planish.photos.reconstruction import Reconstruction
from planish.photos.restore import restoration
from planish.photos.sfm.posing import Posed, pose
from planish.photos.view import View

T = TypeVar("T")

_NARROW = 1.5  # degrees of parallax, below which depth is mostly noise
_LOOSE_TIE, _EXPLAINED = 120, 0.65  # below either, most models of validation scenes were wrong
_BENT = 0.15  # the share by which k1 moves a corner, beyond which one term cannot hold a lens
_CLOSEST = 2048  # the longer side at which sightings are aligned
_BACKDROP = 128  # what shows through a transparent photo
_SKIPS_TOLD = 5
_FILES_NAMED = 3  # in one warning


@dataclass
class _Opened:
    photo: Photo
    pixels: Array  # at the working size
    opacity: Array | None
    guess: Guess


@dataclass
class Solver:
    """`perceive` restores the photos, and `solve` then finds their geometry."""

    perception: Perception
    threads: int
    progress: Progress = no_progress
    views: list[View] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    _seen: list[Any] = field(default_factory=list)  # each view's Look, or the backbone's prediction
    _opacities: list[Array | None] = field(default_factory=list)

    def perceive(self, album: Album) -> None:
        results = self._each("deblurring", self._open, album.photos, len(album.photos))
        self.skips = album.skips + [result for result in results if isinstance(result, Skip)]
        opened = [result for result in results if isinstance(result, _Opened)]
        if not opened:
            raise InputError("; ".join(["there is no photo to work on", *self.first_skips()]))
        shown = [o.guess.image if self.perception.pixels_first else o.pixels for o in opened]
        self.progress("encoding", 0, len(opened))
        features = zip(opened, shown, self.perception.features(shown, self.threads), strict=True)
        described = self._each(
            "encoding", lambda each: self._describe(*each), features, len(opened)
        )
        self.views, self._seen = map(list, zip(*described, strict=True))
        self._opacities = [each.opacity for each in opened]

    def first_skips(self) -> list[str]:
        """As many as an error's message has room for, with unreadable photos first."""
        skips = sorted(self.skips, key=lambda skip: skip.unrelated)
        return [skip.sentence for skip in skips[:_SKIPS_TOLD]]

    def solve(self, intrinsics: Sequence[float] = ()) -> Reconstruction:
        if self.perception.backbone.knows_geometry:
            posed, depths = predicted.adopt(self._seen)
        else:
            posed, depths = self._matched(intrinsics)
        self._seen.clear()  # megabytes for each view, which restoring large photos will need
        cameras = {i: c.resized(*self.views[i].photo.size) for i, c in posed.cameras.items()}
        factors = np.ones((len(self.views), 2))
        factors[list(cameras)] = [
            np.divide(c.size, posed.cameras[i].size) for i, c in cameras.items()
        ]
        sparse = posed.sparse.rescaled(factors)
        errors = sparse.errors(cameras)
        for index, view in enumerate(self.views):
            view.problem = posed.unposed.get(index, "")
            if index in cameras:
                view.camera, view.depth_map = cameras[index], depths[index]
                own = errors[sparse.view == index]
                view.points, view.error = len(own), float(own.mean())
                if (opacity := self._opacities[index]) is not None:
                    view.depth_map.depth[
                        resized(opacity, view.depth_map.depth.shape[::-1]) < 128
                    ] = 0
        cloud = fuse([view.measured(CLOUD_SIDE) for view in self.views if view.camera])
        return Reconstruction(self.views, cloud, sparse, self.skips, self._doubts(posed))

    def _matched(self, intrinsics: Sequence[float]) -> tuple[Posed, dict[int, DepthMap]]:
        looks, photos = self._seen, [view.photo for view in self.views]
        tracks, pairs = link(looks, self.threads, partial(self.progress, "matching"))
        self.progress("placing cameras", 0, 1)
        sizes = [look.size for look in looks]
        lenses = expected_lenses(photos, sizes, intrinsics)
        without_exif = lenses_without_exif(photos, sizes, intrinsics)
        with ThreadPool(self.threads) as pool:
            posed = pose(tracks, pairs, lenses, pool, self._pictures(), without_exif)
        self.progress("placing cameras", 1, 1)
        sweeping = partial(self.progress, "measuring depth")
        return posed, dense(
            dict(enumerate(looks)), posed.cameras, posed.sparse, self.threads, sweeping
        )

    def _pictures(self) -> Iterator[dict[int, Array]]:
        """Grey images to align on: all first guesses, and then large sharp photos more closely."""
        yield {i: cv2.cvtColor(look.image, cv2.COLOR_RGB2GRAY) for i, look in enumerate(self._seen)}

        def closer(index: int) -> Array:
            photo = self.views[index].photo
            pixels = photo.pixels(photo.within(_CLOSEST))[0]
            return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)

        large = [
            index
            for index, view in enumerate(self.views)
            if max(view.photo.size) > 1.2 * WORKING_SIDE
            and is_sharp(view.blur.scaled(WORKING_SIDE / max(view.photo.size)))
        ]
        if large[1:]:
            yield dict(zip(large, in_parallel(closer, large, self.threads), strict=True))

    def _each(
        self, stage: str, function: Callable[[Any], T], items: Iterable[Any], count: int
    ) -> list[T]:
        results = []
        for result in in_parallel(function, items, self.threads):
            results.append(result)
            self.progress(stage, len(results), count)
        return results

    def _open(self, photo: Photo) -> _Opened | Skip:
        try:
            pixels, opacity = photo.pixels(photo.within(WORKING_SIDE))
        except ReadError as error:
            return Skip(photo.file, str(error))
        pixels = _flattened(pixels, opacity)
        return _Opened(photo, pixels, opacity, self.perception.guess(pixels))

    def _describe(self, opened: _Opened, shown: Array, features: Features) -> tuple[View, Any]:
        model, hints = self.perception.model, self.perception.hints(features)
        preview = restoration.decoded(model, opened.pixels, opened.guess, hints)
        restore = partial(_restored, self.perception, opened.photo, preview, opened.guess, hints)
        blur = opened.guess.blur.scaled(max(opened.photo.size) / max(preview.shape))
        view = View(opened.photo, blur, preview, restore)
        if self.perception.backbone.knows_geometry:
            with torch.inference_mode():
                return view, self.perception.backbone.geometry(features)
        return view, self.perception.look(shown, opened.opacity, features)

    def _doubts(self, posed: Posed) -> list[str]:
        doubts = _remarks([view.photo for view in self.views])
        if posed.exif_overruled:
            doubts.append(
                "the photos contradict the focal length in their EXIF, as resized or cropped ones "
                "often do, so it was not used"
            )
        if not self.perception.model.denoiser:
            doubts.append(
                f"no denoiser was used: the model has none for {self.perception.backbone.name}"
            )
        if weak := [view.name for view in self.views if view.grade == "weak"]:
            doubts.append(
                f"few or poor matches place {', '.join(weak)}, which may be posed wrongly"
            )
        tie, beyond = posed.sparse.weakest_tie()
        if tie < _LOOSE_TIE:
            names = ", ".join(self.views[index].name for index in beyond)
            doubts.append(f"only {tie} points tie {names} to the other views, perhaps wrongly")
        if posed.explained < _EXPLAINED:
            doubts.append(
                f"the cameras explain only {posed.explained:.0%} of the matches, so they are "
                "unreliable. Parts of the scene may look alike, or have moved"
            )
        if (parallax := np.median(posed.sparse.parallax(posed.cameras))) < _NARROW:
            doubts.append(
                f"the camera barely moves ({parallax:.1f} degrees of parallax), so depth is unsure"
            )
        corners = [c.k1 * (np.hypot(*c.size) / 2 / c.focal) ** 2 for c in posed.cameras.values()]
        if np.abs(corners).max() > _BENT:
            doubts.append(
                "the lens bends lines as a fisheye does, which planish's camera cannot hold, so "
                "the result is unreliable. Undistort the photos first"
            )
        return doubts


def _remarks(photos: Sequence[Photo]) -> list[str]:
    """Each remark once, with the base names of the files that it is about."""
    files: dict[str, list[str]] = {}
    for photo in photos:
        for remark in photo.remarks:
            files.setdefault(remark, []).append(photo.file.name if photo.file else photo.source)
    sentences = []
    for remark, repeated in files.items():
        names = list(dict.fromkeys(repeated))
        more = f" and {len(names) - _FILES_NAMED} more" if names[_FILES_NAMED:] else ""
        sentences.append(f"in {', '.join(names[:_FILES_NAMED])}{more}, {remark}")
    return sentences


def _flattened(pixels: Array, opacity: Array | None) -> Array:
    """Colour that is hidden must not show, nor be smeared into what does."""
    return (
        pixels if opacity is None else np.where(opacity[..., None] > 0, pixels, np.uint8(_BACKDROP))
    )


def _restored(
    perception: Perception, photo: Photo, preview: Array, guess: Guess, hints: Tensor | None
) -> Array:
    pixels, opacity = photo.pixels()
    image = restoration.in_full(
        perception.model, _flattened(pixels, opacity), preview, guess, hints
    )
    return image if opacity is None else np.dstack([image, opacity])
