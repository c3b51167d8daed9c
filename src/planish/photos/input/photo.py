"""One photo: upright pixels, read when they are needed, and what its EXIF says."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from planish.core.arrays import Array
from planish.core.errors import ReadError
from planish.photos.input import stills, tiff
from planish.photos.input.exif import Exif
from planish.photos.input.levels import FULL_16_BITS, as_pixels, remarks_on
from planish.photos.input.stills import Encoding

_MIN_SIDE, _MAX_ASPECT = 64, 8  # pixels on a side; longer side over shorter


@dataclass
class Photo:
    name: str  # unique in its set, and the stem of all files made from it
    source: str  # for people: the file, or the frame of a video
    content: Path | bytes | Array
    size: tuple[int, int]  # upright width and height
    lens: tuple[object, ...] = ()  # equal for photos of one camera at one zoom
    focal: float | None = None  # in pixels
    profile: bytes | None = None  # ICC
    file: Path | None = None  # the image or the video that it comes from
    encoding: Encoding = field(default_factory=Encoding)
    remarks: list[str] = field(default_factory=list)  # on its file: what was inferred or is lost
    time: float = np.nan  # when it was taken, in seconds on its camera's clock

    @classmethod
    def of_file(cls, path: Path) -> Photo:
        """The first picture in it."""
        return cls.all_in(path)[0]

    @classmethod
    def all_in(cls, path: Path) -> list[Photo]:
        """One for each page of a TIFF, and the main picture of any other file."""
        with stills.opened(path, str(path)) as image:
            if image.format != "TIFF":
                return [cls._of_image(image, path, path.stem, str(path))]
            pages, photos = tiff.pages(image), []
            if not pages:
                raise ReadError(f"{path} holds only a thumbnail, as a RAW file does")
            for number, page in enumerate(pages, 1):
                image.seek(page)
                name, source = path.stem, str(path)
                if len(pages) > 1:
                    name, source = f"{name}_{number:03}", f"{source}, page {number}"
                photos.append(cls._of_image(image, path, name, source, page))
            return photos

    @classmethod
    def _of_image(
        cls, image: Image.Image, path: Path, name: str, source: str, page: int = 0
    ) -> Photo:
        exif, is_tiff = Exif.of(image), image.format == "TIFF"
        white = stills.white_of(image, path, source)
        # TIFF's decoders turn the picture themselves.
        encoding = Encoding(page, 1 if is_tiff else exif.orientation, white)
        size, remarks = encoding.upright_size(image.size), remarks_on(white)
        if exif.damaged:
            remarks.append("the EXIF is damaged, so the orientation and the lens may be lost")
        if not is_tiff and (count := stills.picture_count(image)) > 1:
            remarks.append(f"only one of the {count} pictures in the file is used")
        lens, focal, profile = exif.lens, exif.focal(*size), stills.rgb_profile(image)
        return cls(
            name, source, path, size, lens, focal, profile, path, encoding, remarks, exif.time
        )

    def __post_init__(self) -> None:
        if min(self.size) < _MIN_SIDE or max(self.size) > _MAX_ASPECT * min(self.size):
            raise ReadError(
                f"{self.source} is {self.size[0]} x {self.size[1]} pixels. A photo needs "
                f"{_MIN_SIDE} on each side, and is at most {_MAX_ASPECT} times as long as wide"
            )

    def fitted(self, longer_side: int) -> tuple[int, int]:
        """The size at which the longer side is `longer_side`."""
        width, height = (round(side * longer_side / max(self.size)) for side in self.size)
        return width, height

    def within(self, longer_side: int) -> tuple[int, int]:
        """`fitted`, but never enlarged."""
        return self.fitted(min(max(self.size), longer_side))

    def pixels(
        self, size: tuple[int, int] | None = None, deep: bool = False
    ) -> tuple[Array, Array | None]:
        """[H, W, 3] RGB bytes at that size or in full, and the opacity if any is lacking.

        If `deep`, a photo of more than 8 bits gives 16.
        """
        size = size or self.size
        if isinstance(self.content, np.ndarray):
            pixels = resized(self.content if deep else as_pixels(self.content, FULL_16_BITS), size)
        else:
            pixels = resized(self.encoding.decode(self.content, self.source, size, deep), size)
        opacity = pixels[..., 3] if (~pixels[..., 3:]).any() else None
        return np.ascontiguousarray(pixels[..., :3]), opacity


def resized(image: Array, size: tuple[int, int]) -> Array:
    """To that width and height: by area averaging if it shrinks, and otherwise bicubically."""
    if image.shape[1::-1] == size:
        return image
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
