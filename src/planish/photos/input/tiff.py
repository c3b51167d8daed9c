"""What a TIFF file holds: pages, thumbnails, or a camera's raw data."""

from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageSequence, TiffImagePlugin

_TAG = ExifTags.Base
_LAYOUT_TAGS = (
    *(_TAG.NewSubfileType, _TAG.SubIFDs, _TAG.DNGVersion, _TAG.SamplesPerPixel),
    *(_TAG.BitsPerSample, _TAG.SampleFormat, _TAG.PhotometricInterpretation, _TAG.Compression),
)
_REDUCED, _MASK = 1, 4  # bits of NewSubfileType
_FLOATING_POINT = 3  # a SampleFormat
_WHITE_IS_ZERO = 0  # a PhotometricInterpretation
_PLANES = 2  # a PlanarConfiguration
_HEADER, _BIG_HEADER, _BIG_VERSION = 8, 16, 43  # bytes; and the number that marks BigTIFF
_CANON_RAW = b"CR\x02"  # follows the header


def pages(image: Image.Image) -> list[int]:
    """The numbers of the pages that are neither smaller copies of another nor masks."""
    kinds = [page.getexif().get(_TAG.NewSubfileType, 0) for page in ImageSequence.Iterator(image)]
    return [number for number, kind in enumerate(kinds) if not kind & (_REDUCED | _MASK)]


def is_negative(image: Image.Image) -> bool:
    return image.getexif().get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO


def is_planar(image: Image.Image) -> bool:
    return image.getexif().get(_TAG.PlanarConfiguration) == _PLANES


def sample_bits(image: Image.Image) -> int:
    return _first(image.getexif().get(_TAG.BitsPerSample, 1))


def first_tags(path: Path) -> dict[int, Any] | None:
    """Those of the first page, even if Pillow cannot decode it. None for any other format."""
    with path.open("rb") as file:
        header = file.read(_BIG_HEADER)
        if not header.startswith(tuple(TiffImagePlugin.PREFIXES)):
            return None
        big = _BIG_VERSION in header[2:4]
        tags = TiffImagePlugin.ImageFileDirectory_v2(header if big else header[:_HEADER])
        file.seek(tags.next)
        tags.load(file)
        return {tag: tags[tag] for tag in _LAYOUT_TAGS if tag in tags}


def is_raw(path: Path, tags: dict[int, Any]) -> bool:
    """Most raw formats are TIFF files with a thumbnail, behind which the sensor's data hides."""
    with path.open("rb") as file:
        canon = file.read(_BIG_HEADER).startswith(_CANON_RAW, _HEADER)
    hidden = tags.get(_TAG.NewSubfileType) == _REDUCED and _TAG.SubIFDs in tags
    return canon or hidden or _TAG.DNGVersion in tags


def described(tags: dict[int, Any]) -> str:
    """How the pixels are stored."""
    count, bits = tags.get(_TAG.SamplesPerPixel, 1), _first(tags.get(_TAG.BitsPerSample, 1))
    floating = _first(tags.get(_TAG.SampleFormat, 1)) == _FLOATING_POINT
    return (
        f"{count} x {bits}-bit {'floating-point' if floating else 'integer'} samples, "
        f"photometric interpretation {tags.get(_TAG.PhotometricInterpretation)} "
        f"and compression {tags.get(_TAG.Compression)}"
    )


def _first(value: int | tuple[int, ...]) -> int:
    """Of a tag that has a value for each channel."""
    return next(iter(value), 0) if isinstance(value, tuple) else value
