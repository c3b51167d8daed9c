"""What a photo's EXIF says about its orientation, its lens and its time."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Real

from PIL import ExifTags, Image

_FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
# In each FocalPlaneResolutionUnit. EXIF has the inch and the centimetre, and TIFF/EP adds the rest.
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_INCH = 2
_LENS_TAGS = ("Make", "Model", "LensModel", "FocalLength", "FocalLengthIn35mmFilm")


@dataclass
class Exif:
    tags: dict[str, object] = field(default_factory=dict)  # by name
    damaged: bool = False

    @classmethod
    def of(cls, image: Image.Image) -> Exif:
        """As many tags as can be read."""
        found = cls()
        with found._noting_damage():
            exif = image.getexif()
            found._add(exif)
            found._add(exif.get_ifd(ExifTags.IFD.Exif))
        return found

    def _add(self, directory: Mapping[int, object]) -> None:
        for tag in list(directory):
            with self._noting_damage():  # Pillow parses a value when it is asked for
                self.tags[ExifTags.TAGS.get(tag, "")] = directory[tag]

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # Pillow's parser raises whatever the bytes lead it to
            self.damaged = True

    def _number(self, name: str) -> float:
        """0 if the tag is missing or no number."""
        value = self.tags.get(name)
        return float(value) if isinstance(value, Real) and math.isfinite(float(value)) else 0

    @property
    def orientation(self) -> int:
        return int(self._number("Orientation"))

    @property
    def lens(self) -> tuple[str, ...]:
        """Equal for photos of one camera at one zoom."""
        return tuple(str(self.tags.get(name)) for name in _LENS_TAGS)

    @property
    def time(self) -> float:
        """When it was taken, in seconds on the camera's clock. NaN if that is missing or void."""
        stamp, fraction = (
            str(self.tags.get(name, "")).strip("\0 ")
            for name in ("DateTimeOriginal", "SubsecTimeOriginal")
        )
        try:
            taken = datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
        except ValueError:
            return math.nan
        return taken.timestamp() + (float(f"0.{fraction}") if fraction.isdecimal() else 0)

    def focal(self, width: int, height: int) -> float | None:
        """The focal length in the pixels of a photo of that size, or None if it is implausible.

        It comes from the 35 mm equivalent, or else from the lens's millimetres and the sensor's
        resolution.
        """
        focal = self._number("FocalLengthIn35mmFilm") / _FILM_DIAGONAL * math.hypot(width, height)
        stored_side = max(self._number("ExifImageWidth"), self._number("ExifImageHeight"))
        if not focal and stored_side:
            unit = int(self._number("FocalPlaneResolutionUnit") or _INCH)
            focal = self._number("FocalLength") * self._number("FocalPlaneXResolution")
            focal /= _MILLIMETRES.get(unit, math.inf)
            focal *= max(width, height) / stored_side
        return focal if 0.1 < focal / max(width, height) < 100 else None
