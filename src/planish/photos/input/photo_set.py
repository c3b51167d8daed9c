"""From what a user names to photos with unique names, and a reason for all that is left out."""

import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.core.errors import InputError, ReadError
from planish.core.files import as_path, reading
from planish.photos.input import stills, video
from planish.photos.input.container import Container
from planish.photos.input.levels import as_pixels, remarks_on, white_level
from planish.photos.input.photo import Photo

MAX_PHOTOS = 1000  # photos in one run
_SKIPS_TOLD = 5  # in an error's message

Source = str | os.PathLike[str] | Array


@dataclass(frozen=True)
class Skip:
    """A file that is left out."""

    file: Path | None
    sentence: str  # names it, and gives the reason
    unrelated: bool = False  # it only lay in a folder with the photos


@dataclass
class PhotoSet:
    photos: list[Photo] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)

    @property
    def skipped(self) -> list[str]:
        return [skip.sentence for skip in self.skips]

    @classmethod
    def of(
        cls,
        sources: Source | Iterable[Source],
        frames: int | None = None,
        reserved: Collection[str] = (),
    ) -> PhotoSet:
        """From folders, files and arrays. `frames` is the number to take from each video.

        The `reserved` names are those of earlier photos, which these are added to.
        """
        photo_set = cls()
        for index, source in enumerate(_listed(sources)):
            if not isinstance(source, str | bytes | os.PathLike):
                photo_set.photos.append(_of_array(source, index))
                continue
            path = as_path(source, "a photo's path")
            with reading(path):
                mode = path.stat().st_mode
            if stat.S_ISDIR(mode):
                photo_set._add_folder(path, frames)
            else:
                photo_set._add(path, frames)
        if (count := len(photo_set.photos) + len(reserved)) > MAX_PHOTOS:
            raise InputError(f"{count} photos are more than the {MAX_PHOTOS} that one run takes")
        photo_set._make_names_unique(reserved)
        return photo_set

    def _add_folder(self, folder: Path, frames: int | None) -> None:
        with reading(folder):
            paths = sorted(folder.iterdir(), key=_natural_order)
            folders = {path for path in paths if os.path.isdir(path)}  # noqa: PTH112 (never raises)
        has_stills = any(p.suffix.lower() in stills.SUFFIXES and p.name[0] != "." for p in paths)
        for path in paths:
            suffix = path.suffix.lower()
            if path.name[0] == ".":
                reason = "is hidden"
            elif path in folders:
                reason = "is a folder; name it to use its photos"
            elif suffix in video.SUFFIXES and has_stills:
                reason = "is a video among photos; name it to use its frames"
            elif suffix in stills.SUFFIXES + video.SUFFIXES:
                self._add(path, frames)
                continue
            else:
                reason = stills.IS_RAW if suffix in stills.RAW_SUFFIXES else stills.IS_NO_IMAGE
            self.skips.append(Skip(path, f"{path} {reason}", unrelated=True))

    def _add(self, path: Path, frames: int | None) -> None:
        try:
            with reading(path):
                if not stat.S_ISREG(path.stat().st_mode):
                    raise ReadError(f"{path} is not a plain file")
            self.photos += video.frames_of(path, frames) if _is_video(path) else Photo.all_in(path)
        except ReadError as error:
            self.skips.append(Skip(path, str(error)))

    def _make_names_unique(self, reserved: Collection[str]) -> None:
        """Photos that share a stem get their extension too, and then a number."""
        names = [*reserved, *(photo.name for photo in self.photos)]
        counts, taken = Counter(map(_folded, names)), set()
        for photo in self.photos:
            if counts[_folded(photo.name)] > 1:
                suffix = photo.content.suffix if isinstance(photo.content, Path) else ""
                photo.name = base = photo.name + suffix.replace(".", "_")
                number = 1
                while _folded(photo.name) in taken or _folded(photo.name) in counts:
                    number += 1
                    photo.name = f"{base}_{number}"
                taken.add(_folded(photo.name))


def no_photo_error(skips: list[Skip]) -> InputError:
    return InputError("; ".join(["there is no photo to work on", *first_skips(skips)]))


def first_skips(skips: Iterable[Skip]) -> list[str]:
    """As many reasons as an error's message has room for, with unreadable photos first."""
    return [skip.sentence for skip in sorted(skips, key=attrgetter("unrelated"))[:_SKIPS_TOLD]]


def without_folder(text: str, file: Path | None) -> str:
    """With `file` called by its base name."""
    return text.replace(str(file), file.name) if file else text


def _listed(sources: object) -> list[Any]:
    if isinstance(sources, str | bytes | os.PathLike | Image.Image):
        return [sources]
    if isinstance(sources, np.ndarray) and (sources.ndim < 3 or _has_photo_shape(sources)):
        return [sources]
    if not isinstance(sources, Iterable):
        raise InputError(f"photos must be a path, or a list of paths and arrays, not {sources!r}")
    return list(sources)


def _is_video(path: Path) -> bool:
    """By its extension, or by its content if that is unknown."""
    suffix = path.suffix.lower()
    if suffix in stills.SUFFIXES + stills.RAW_SUFFIXES:
        return False
    return suffix in video.SUFFIXES or Container.of(path).has_video


def _folded(name: str) -> str:
    """As a disk that ignores case compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def _natural_order(path: Path) -> tuple[str, str]:
    """frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower()), path.name


def _has_photo_shape(pixels: Array) -> bool:
    return pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))


def _of_array(given: object, index: int) -> Photo:
    """From [H, W] grey or [H, W, 3 or 4] RGB(A) values, or a Pillow image."""
    source = f"photo {index}"
    if isinstance(given, Image.Image) and given.mode in ("P", "CMYK", "YCbCr"):
        given = stills.as_rgb(given)  # its own values are not grey or RGB
    try:
        pixels = np.asarray(given).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{source} is neither a path nor an array: {error}") from error
    wrong = InputError(
        f"{source} is {pixels.shape} of {pixels.dtype}. A photo is (H, W), (H, W, 3) or "
        "(H, W, 4), of uint8, uint16, or floats from 0 to 1"
    )
    floating = pixels.dtype.kind == "f"
    typed = floating or pixels.dtype in (np.uint8, np.uint16)
    if not (typed and pixels.size and _has_photo_shape(pixels)):
        raise wrong
    name, size = f"{index:03}", (pixels.shape[1], pixels.shape[0])
    if pixels.dtype == np.uint8:
        return Photo(name, source, as_pixels(pixels, 255), size)
    try:
        white = white_level(pixels, source)
    except ReadError:
        raise wrong from None
    if floating and white != 1:
        raise wrong
    return Photo(name, source, as_pixels(pixels, white, deep=True), size, remarks=remarks_on(white))
