"""From what a user names to photos with unique names, and a reason for all that is left out."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from planish.arrays import Array
from planish.errors import InputError, ReadError
from planish.views.photos import video
from planish.views.photos.photo import SUFFIXES, Photo, as_bytes

MOST = 1000  # photos in one run

Source = str | os.PathLike[str] | Array


@dataclass
class Album:
    photos: list[Photo] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each a sentence that names the file

    @classmethod
    def of(cls, sources: Source | Iterable[Source], frames: int | None = None) -> "Album":
        album = cls()
        if frames is not None and frames < 2:
            raise InputError(f"frames must be at least 2, not {frames}")
        named = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        for index, source in enumerate(named):
            if not isinstance(source, str | os.PathLike):
                album.photos.append(_of_array(source, index))
            elif not Path(source).exists():
                raise ReadError(f"{source} does not exist")
            elif Path(source).is_dir():
                album._add_folder(Path(source), frames)
            else:
                album._add(Path(source), frames)
        if len(album.photos) > MOST:
            raise InputError(
                f"{len(album.photos)} photos are more than the {MOST} that one run takes"
            )
        album._name_apart()
        return album

    def _add_folder(self, folder: Path, frames: int | None) -> None:
        try:
            paths = sorted(folder.iterdir(), key=_natural)
        except OSError as error:
            raise ReadError(f"cannot read {folder}: {error.strerror}") from error
        stills = any(path.suffix.lower() in SUFFIXES and path.name[0] != "." for path in paths)
        for path in paths:
            if path.name[0] == ".":
                self.skipped.append(f"{path} is hidden")
            elif path.is_dir():
                self.skipped.append(f"{path} is a folder; name it to use its photos")
            elif path.suffix.lower() in video.SUFFIXES and stills:
                self.skipped.append(f"{path} is a video among photos; name it to use its frames")
            elif path.suffix.lower() in SUFFIXES + video.SUFFIXES and path.is_file():
                self._add(path, frames)
            else:
                self.skipped.append(f"{path} is not a JPEG, PNG, HEIC, TIFF or WebP image")

    def _add(self, path: Path, frames: int | None) -> None:
        try:
            moving = path.suffix.lower() in video.SUFFIXES
            self.photos += video.frames_of(path, frames) if moving else [Photo.of_file(path)]
        except ReadError as error:
            self.skipped.append(str(error))

    def _name_apart(self) -> None:
        """Photos that share a stem get their extension too, and then a number."""
        counts, taken = Counter(_folded(photo.name) for photo in self.photos), set()
        for photo in self.photos:
            if counts[_folded(photo.name)] > 1:
                suffix = photo.content.suffix if isinstance(photo.content, Path) else ""
                photo.name = base = photo.name + suffix.replace(".", "_")
                number = 1
                while _folded(photo.name) in taken or _folded(photo.name) in counts:
                    number += 1
                    photo.name = f"{base}_{number}"
                taken.add(_folded(photo.name))


def _folded(name: str) -> str:
    """As a disk that ignores case compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def _natural(path: Path) -> tuple[str, str]:
    """frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower()), path.name


def _of_array(source: Array, index: int) -> Photo:
    pixels = np.array(source)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    scaled = pixels.dtype in (np.uint8, np.uint16) or (
        pixels.dtype.kind == "f" and pixels.max(initial=0) < 2
    )
    if not (shaped and scaled):
        raise InputError(
            f"photo {index} is {pixels.shape} of {pixels.dtype}. A photo is (H, W), (H, W, 3) or "
            "(H, W, 4), of uint8, uint16, or floats from 0 to 1"
        )
    return Photo(
        f"{index:03}", f"photo {index}", as_bytes(pixels), (pixels.shape[1], pixels.shape[0])
    )
