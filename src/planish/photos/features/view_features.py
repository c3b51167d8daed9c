"""What is matched of one view: its pixels, or those with the networks' dense descriptors.

The coarse descriptors are for patches, and the fine ones for cells. A patch is one token of the
encoder, and a cell is 4 x 4 pixels. All descriptors have unit length.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from planish.core.arrays import Array
from planish.core.jit import inline
from planish.core.simd import LANES, load, peek, splat, total
from planish.photos.features.patches import align_patches
from planish.photos.pixels import rescale_pixels

if TYPE_CHECKING:
    from torch import Tensor

CELL = 4  # pixels on a cell's side
INVERSE_TEMPERATURE = 20.0  # turns a cosine similarity into the logit of a match
_CORNER_WINDOW = 5  # pixels at half size
_OPAQUE = 250  # the opacity above which a cell may hold a keypoint
_SAME = 0.5  # the cosine similarity of descriptors, fine or coarse, from which two places agree
_SEARCH = CELL * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])  # around a place
_OTHER_COLOUR, _BLACK = 0.15, 20  # in the log of a channel plus that many grey levels
_SAME_NCC, _OTHER_NCC = 0.8, 0.6  # the correlation from which patches agree, and below which not


class PlainView:
    was_blurred = False
    streak = 0.0  # the length of that blur, in pixels
    sift: Any = None  # its `SiftFeatures`, once they are detected

    def __init__(self, image: Array, usable: Array) -> None:
        self.image = image  # [H, W, 3] bytes: the pre-deblurred photo, at the working size
        self.usable = usable  # [H / 4, W / 4] whether a cell is neither masked nor transparent

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)

    def is_usable(self, pixels: Array) -> Array:
        """Whether each of [n, 2] pixels lies in a usable cell."""
        return _nearest(self.usable, pixels, CELL)

    def holds(self, pixels: Array, margin: float) -> Array:
        """Whether each of [n, 2] pixels lies that far inside the frame."""
        return np.asarray(((pixels > margin) & (pixels < np.subtract(self.size, margin))).all(1))

    def compare(self, here: Array, other: Any, there: Array, warps: Array) -> tuple[Array, Array]:
        """[n] masks: whether `other` shows the same as [n, 2] pixels `here`, or plainly not.

        It should show that at the pixels `there`, under the [n, 2, 2] `warps`.
        """
        ncc = align_patches(self.grey, other.grey, here, there, warps, 1.5 * CELL).ncc
        return ncc > _SAME_NCC, ncc < _OTHER_NCC


@dataclass
class ViewFeatures(PlainView):
    image: Array
    fine: Array  # [H / 4, W / 4, channels]
    usable: Array
    coarse: Tensor  # [channels, rows, columns]
    semantic: Tensor  # [channels, rows, columns] the encoder's last level, not normalised

    def compare(self, here: Array, other: Any, there: Array, warps: Array) -> tuple[Array, Array]:
        fine = np.einsum("nc,nkc->nk", self.fine_at(here), other.fine_at(there[:, None] + _SEARCH))
        same = fine.max(1, initial=-1) > _SAME
        other_kind = (self.coarse_at(here) * other.coarse_at(there)).sum(1) < _SAME
        if self.was_blurred or other.was_blurred:  # ringing changes the colours
            return same, ~same & other_kind
        # Two patches of one kind of texture agree in their coarse descriptors, seldom in colour.
        change = _nearest(self.colours, here, 2) - _nearest(other.colours, there, 2)
        exposure = np.median(change, 0) if len(change) else 0
        return same, ~same & (other_kind | (np.abs(change - exposure).max(1) > _OTHER_COLOUR))

    @cached_property
    def colours(self) -> Array:
        """[H / 2, W / 2, 3] the log of the smoothed image, clear of the noise in its blacks."""
        half = cv2.resize(self.image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return np.log(cv2.GaussianBlur(half, (0, 0), 1.5) + np.float16(_BLACK))

    def fine_at(self, pixels: Array) -> Array:
        """[..., channels] the fine descriptors of the cells of [..., 2] pixels."""
        return _nearest(self.fine, pixels, CELL)

    def coarse_at(self, pixels: Array) -> Array:
        """[..., channels] the coarse descriptors of the patches of [..., 2] pixels."""
        patches = self.coarse.numpy().transpose(1, 2, 0)
        return _nearest(patches, pixels, np.divide(self.size, patches.shape[1::-1]))


def _nearest(grid: Array, pixels: Array, spacing: Array | int) -> Array:
    """The entries of a [rows, columns, ...] grid, each `spacing` pixels wide and high."""
    at = np.clip((pixels + 0.5) // spacing, 0, np.subtract(grid.shape[1::-1], 1)).astype(int)
    return grid[at[..., 1], at[..., 0]]


def opaque_cells(image: Array, opacity: Array | None) -> Array:
    """[H / 4, W / 4] for an [H, W, 3] image and its [H, W] opacity, if it has any."""
    rows, columns = (side // CELL for side in image.shape[:2])
    if opacity is None:
        return np.ones((rows, columns), bool)
    return cv2.resize(opacity, (columns, rows), interpolation=cv2.INTER_AREA) > _OPAQUE


def cell_centres(cells: Array) -> Array:
    """[..., 2] coordinates on the grid of cells, as pixels."""
    return rescale_pixels(cells, CELL)


def corner_response(image: Array) -> Array:
    """[H / 4, W / 4] from [H, W, 3] bytes: the log of the root of the structure tensor's smaller
    eigenvalue (Shi and Tomasi, "Good Features to Track", 1994).
    """
    rows, columns = (side // CELL for side in image.shape[:2])
    grey = cv2.cvtColor(image[: CELL * rows, : CELL * columns], cv2.COLOR_RGB2GRAY)
    half = cv2.resize(grey.astype("f4"), (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    eigenvalue = cv2.cornerMinEigenVal(half, _CORNER_WINDOW)
    return np.log(cv2.resize(eigenvalue, (columns, rows), interpolation=cv2.INTER_AREA) + 0.5) / 2


@inline
def cosine_similarity(a: Array, a_start: int, b: Array, b_start: int, channels: int) -> Any:
    """The dot product of two unit descriptors, which start at those flat indices."""
    vector_sum, remainder = splat(0), np.float32(0)
    for c in range(0, channels - LANES + 1, LANES):
        vector_sum += load(a, a_start + c) * load(b, b_start + c)
    for c in range(channels - channels % LANES, channels):
        remainder += peek(a, a_start + c) * peek(b, b_start + c)
    return total(vector_sum) + remainder
