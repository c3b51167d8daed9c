"""One photo: upright 8-bit pixels, read when they are needed, and what its EXIF says."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from planish.arrays import Array
from planish.errors import ReadError

SUFFIXES = (".jpg", ".jpeg", ".png", ".heic", ".heif", ".tif", ".tiff", ".webp")
_FORMATS = ("JPEG", "PNG", "HEIF", "TIFF", "WEBP")
_SMALLEST, _NARROWEST = 64, 8  # pixels on a side; longer side over shorter
_FILM_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES = {2: 25.4, 3: 10.0}  # in each unit of FocalPlaneResolutionUnit

pi_heif.register_heif_opener()


@dataclass
class Photo:
    name: str  # unique in its set, and the stem of all files made from it
    source: str  # for people: the file, or the frame of a video
    content: Path | bytes | Array
    size: tuple[int, int]  # upright width and height
    lens: tuple[object, ...] = ()  # equal for photos of one camera at one zoom
    focal: float | None = None  # in pixels
    profile: bytes | None = None  # ICC

    @classmethod
    def of_file(cls, path: Path) -> "Photo":
        """Reads the header alone."""
        with _decoding(path), Image.open(path, formats=_FORMATS) as image:
            exif, (width, height) = image.getexif(), image.size
            # Pillow's TIFF reader has already turned the size.
            if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and image.format != "TIFF":
                width, height = height, width
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
            named = {ExifTags.TAGS.get(tag, ""): value for tag, value in tags.items()}
            profile = image.info.get("icc_profile") if image.mode.startswith("RGB") else None
        names = ("Make", "Model", "LensModel", "FocalLength", "FocalLengthIn35mmFilm")
        lens = tuple(str(named.get(name)) for name in names)
        focal = _focal(named, width, height)
        return cls(path.stem, str(path), path, (width, height), lens, focal, profile)

    def __post_init__(self) -> None:
        if min(self.size) < _SMALLEST or max(self.size) > _NARROWEST * min(self.size):
            raise ReadError(
                f"{self.source} is {self.size[0]} x {self.size[1]} pixels. A photo needs "
                f"{_SMALLEST} on each side, and is at most {_NARROWEST} times as long as wide"
            )

    def fitted(self, longer: int) -> tuple[int, int]:
        """The size at which the longer side is `longer`."""
        width, height = (round(side * longer / max(self.size)) for side in self.size)
        return width, height

    def within(self, longer: int) -> tuple[int, int]:
        """`fitted`, but never enlarged."""
        return self.fitted(min(max(self.size), longer))

    def pixels(self, size: tuple[int, int] | None = None) -> tuple[Array, Array | None]:
        """[H, W, 3] RGB bytes at that size or in full, and the opacity if any is lacking."""
        size = size or self.size
        pixels = self.content if isinstance(self.content, np.ndarray) else self._decoded(size)
        pixels = resized(pixels, size)
        opacity = pixels[..., 3] if pixels[..., 3:].min(initial=255) < 255 else None
        return np.ascontiguousarray(pixels[..., :3]), opacity

    def _decoded(self, size: tuple[int, int]) -> Array:
        file = io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content
        with _decoding(self.source), Image.open(file, formats=_FORMATS) as image:  # type: ignore[arg-type]
            shrink = max(image.size) // max(size)
            # JPEG can be decoded smaller. That keeps the pixel grid only if the sides divide.
            for factor in (8, 4, 2):
                if factor <= shrink and not any(side % factor for side in image.size):
                    image.draft(None, (image.width // factor, image.height // factor))
                    break
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":
                return as_bytes(np.asarray(upright))
            return np.asarray(upright.convert("RGBA" if upright.has_transparency_data else "RGB"))


def as_bytes(pixels: Array) -> Array:
    """[H, W, 3 or 4] bytes from grey or colour, of 8 or 16 bits or from 0 to 1."""
    if pixels.dtype != np.uint8:
        scaled = pixels * (255 if pixels.dtype.kind == "f" else 1 / 257)
        pixels = np.clip(np.rint(np.nan_to_num(scaled)), 0, 255).astype(np.uint8)
    return np.repeat(pixels[..., None], 3, 2) if pixels.ndim == 2 else pixels


def resized(image: Array, size: tuple[int, int]) -> Array:
    if image.shape[1::-1] == size:
        return image
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


@contextmanager
def _decoding(source: object) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise ReadError(f"{source} is not a JPEG, PNG, HEIC, TIFF or WebP image") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise ReadError(f"{source} cannot be read: {error}") from error
    except Image.DecompressionBombError as error:
        raise ReadError(f"{source} has more than 178 megapixels") from error


def _focal(tags: dict[str, object], width: int, height: int) -> float | None:
    def number(name: str) -> float:
        value = tags.get(name)
        return float(value) if isinstance(value, Real) else 0

    focal = number("FocalLengthIn35mmFilm") / _FILM_DIAGONAL * math.hypot(width, height)
    taken = max(number("ExifImageWidth"), number("ExifImageHeight"))
    if not focal and taken:
        unit = _MILLIMETRES.get(int(number("FocalPlaneResolutionUnit") or 2), math.inf)
        focal = number("FocalLength") * number("FocalPlaneXResolution") / unit
        focal *= max(width, height) / taken
    return focal if 0.1 < focal / max(width, height) < 100 else None
