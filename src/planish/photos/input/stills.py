"""Decoding image files to upright 8-bit RGB."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageCms, ImageSequence, UnidentifiedImageError

from planish.core.arrays import Array
from planish.core.errors import PlanishError, ReadError
from planish.photos.input import tiff
from planish.photos.input.levels import FULL_16_BITS, as_pixels, white_level

SUFFIXES = (".jpg", ".jpeg", ".png", ".heic", ".heif", ".tif", ".tiff", ".webp")
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".gpr", ".iiq", ".kdc"),
    *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
)
IS_RAW = "is a RAW file. Develop it to a JPEG or TIFF first"
IS_NO_IMAGE = "is not a JPEG, PNG, HEIC, TIFF or WebP image"

_FORMATS = ("JPEG", "PNG", "HEIF", "TIFF", "WEBP")
_JPEG_START = b"\xff\xd8"
_JFIF_72_DPI = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x01\x00\x48\x00\x48\x00\x00"
_PNG_BIT_DEPTH = 24  # its place in the file
_ICC_COLOUR_SPACE = slice(16, 20)
_FOURTEEN_BITS = 64  # the high byte of a 14-bit value stays below this

# By EXIF orientation: whether to swap rows for columns, and then the axes to reverse.
_UPRIGHT: dict[int, tuple[bool, tuple[int, ...]]] = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}

pi_heif.register_heif_opener()


@dataclass(frozen=True)
class Encoding:
    """How a picture is stored in its file."""

    page: int = 0
    orientation: int = 1  # EXIF's
    white: int | None = None  # the level of white, if Pillow's own conversion would be wrong

    def upright_size(self, stored: tuple[int, int]) -> tuple[int, int]:
        return stored[::-1] if self._turn[0] else stored

    def decode(
        self, content: Path | bytes, source: str, size: tuple[int, int], deep: bool = False
    ) -> Array:
        """[H, W, 3 or 4] bytes, at `size` or larger. If `deep`, 16 bits if the file has over 8."""
        with opened(content, source) as image:
            if self.page:
                image.seek(self.page)
            white = self.white
            if deep and not white and isinstance(content, Path) and _is_deep_colour(image, content):
                white = None if image.format == "TIFF" and tiff.is_planar(image) else FULL_16_BITS
            if white is None:
                _draft(image, max(image.size) // max(size))
                pixels = as_rgb(image)
            else:
                pixels = as_pixels(_deep_samples(image, content), white, deep)
                if image.format == "TIFF" and tiff.is_negative(image):
                    pixels = ~pixels
        swapped, reversed_axes = self._turn
        return np.ascontiguousarray(
            np.flip(pixels.swapaxes(0, 1) if swapped else pixels, reversed_axes)
        )

    @property
    def _turn(self) -> tuple[bool, tuple[int, ...]]:
        return _UPRIGHT.get(self.orientation, (False, ()))


@contextmanager
def opened(content: Path | bytes, source: str) -> Iterator[Image.Image]:
    """Whatever goes wrong with the image in the block becomes a ReadError."""
    tags = None
    try:
        if isinstance(content, Path):
            tags = tiff.first_tags(content)
            if content.suffix.lower() in RAW_SUFFIXES or (tags and tiff.is_raw(content, tags)):
                raise ReadError(f"{source} {IS_RAW}")
        with _open(content) as image:
            yield image
    except PlanishError, MemoryError:
        raise
    except UnidentifiedImageError as error:
        if tags:
            raise ReadError(
                f"{source} is a TIFF with {tiff.described(tags)}, which cannot be read. "
                "Save it as RGB with 8 or 16 bits"
            ) from error
        raise ReadError(f"{source} {IS_NO_IMAGE}, or its header is damaged") from error
    except Image.DecompressionBombError as error:
        raise ReadError(f"{source} has more than 178 megapixels") from error
    except Exception as error:  # Pillow's parsers raise whatever the bytes lead them to
        reason = getattr(error, "strerror", None) or error  # without the path a second time
        raise ReadError(f"{source} cannot be read: {reason}") from error


def _open(content: Path | bytes) -> Image.Image:
    if isinstance(content, bytes):
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    try:
        return Image.open(content, formats=_FORMATS)
    except UnidentifiedImageError:
        # Pillow rejects a JPEG whose EXIF has a damaged resolution, unless JFIF has stated one.
        with content.open("rb") as file:
            if file.read(len(_JPEG_START)) != _JPEG_START:
                raise
            return _open(_JPEG_START + _JFIF_72_DPI + file.read())


def picture_count(image: Image.Image) -> int:
    """Of an animation, a burst or a stereo pair. A JPEG's previews and gain maps do not count."""
    if image.format != "MPO":
        return getattr(image, "n_frames", 1)
    sizes = []
    with suppress(OSError, SyntaxError, ValueError):  # editors drop them, and keep their index
        for frame in ImageSequence.Iterator(image):
            sizes.append(frame.size)
    image.seek(0)
    return sizes.count(image.size)


def white_of(image: Image.Image, path: Path, source: str) -> int | None:
    """For `Encoding.white`. Samples of more than 8 bits have to be decoded to find it."""
    if _is_deep_grey(image):
        if image.format == "TIFF" and (bits := tiff.sample_bits(image)) < 16:
            return 2**bits - 1
        return white_level(np.asarray(image), source)
    if _is_deep_colour(image, path) and np.asarray(image)[..., :3].max() < _FOURTEEN_BITS:
        if image.format == "TIFF" and tiff.is_planar(image):  # OpenCV would scramble it
            raise ReadError(
                f"{source} fills at most 14 of its 16 bits, in separate planes, which cannot be "
                "read. Save it with interleaved channels"
            )
        white = white_level(_deep_samples(image, path), source)
        return white if white < FULL_16_BITS else None
    return None


def rgb_profile(image: Image.Image) -> bytes | None:
    """The ICC profile, if it still describes the pixels when they are RGB."""
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) and profile[_ICC_COLOUR_SPACE] == b"RGB " else None


def as_rgb(image: Image.Image) -> Array:
    """[H, W, 3 or 4] bytes. Grey and CMYK go through their profile to sRGB."""
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    if image.mode in ("L", "CMYK") and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # viewers ignore a profile that does not fit, too
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            )
    return np.asarray(image.convert("RGB"))


def _draft(image: Image.Image, shrink: int) -> None:
    """JPEG can be decoded smaller. That keeps the pixel grid only if the sides divide."""
    for factor in (8, 4, 2):
        if factor <= shrink and not any(side % factor for side in image.size):
            image.draft(None, (image.width // factor, image.height // factor))
            return


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _is_deep_colour(image: Image.Image, path: Path) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(_PNG_BIT_DEPTH + 1)[-1] == 16
    return image.format == "TIFF" and tiff.sample_bits(image) == 16


def _deep_samples(image: Image.Image, content: Path | bytes) -> Array:
    """All bits of each sample. Of colour Pillow gives the high byte alone, so OpenCV reads that."""
    if _is_deep_grey(image):
        return np.asarray(image)
    stored = np.frombuffer(content if isinstance(content, bytes) else content.read_bytes(), "u1")
    page = (image.tell(), image.tell() + 1)
    _, (samples,) = cv2.imdecodemulti(stored, cv2.IMREAD_UNCHANGED, range=page)
    return samples[..., [2, 1, 0, 3][: len(image.mode)]]
