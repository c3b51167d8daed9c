"""Reading the photos at the working size. Nothing here needs a network, or imports PyTorch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.core.progress import Progress
from planish.core.threads import in_parallel
from planish.photos.input.photo import Photo
from planish.photos.input.photo_set import PhotoSet, Skip, no_photo_error
from planish.photos.pixels import WORKING_SIDE

if TYPE_CHECKING:
    from planish.photos.features.view_features import PlainView
    from planish.photos.predeblur import Predeblurred
    from planish.photos.view import View


@dataclass
class Loaded:
    photo: Photo
    pixels: Array  # [H, W, 3] bytes at the working size
    opacity: Array | None  # [H, W] bytes
    deblurred: Predeblurred | None = None  # once its blur has been sought
    # What an attempt with SIFT alone has made of it:
    view: View | None = None
    features: PlainView | None = None


@dataclass
class Stages:
    """Runs a function over the photos on threads, and tells its progress."""

    threads: int
    progress: Progress

    def run[T](
        self, name: str, function: Callable[[Any], T], items: Iterable[Any], count: int
    ) -> list[T]:
        results = []
        for result in in_parallel(function, items, self.threads):
            results.append(result)
            self.progress(name, len(results), count)
        return results


def load_photos(photo_set: PhotoSet, stages: Stages) -> tuple[list[Loaded], list[Skip]]:
    """The readable photos, and all files that are left out."""
    results = stages.run("reading", _load, photo_set.photos, len(photo_set.photos))
    skips = photo_set.skips + [result for result in results if isinstance(result, Skip)]
    if loaded := [result for result in results if isinstance(result, Loaded)]:
        return loaded, skips
    raise no_photo_error(skips)


def _load(photo: Photo) -> Loaded | Skip:
    try:
        return Loaded(photo, *photo.pixels(photo.within(WORKING_SIDE)))
    except ReadError as error:
        return Skip(photo.file, str(error))
