"""Filtering that varies over the frame: overlapping tiles, each with its own transfer function.

See Hirsch et al., "Efficient Filter Flow for Space-Variant Multiframe Blind Deconvolution" (2010).
The frame lies at the top left of a periodic canvas, whose margin serves both opposite edges.
Tiles go through in batches that fit the cache and need no fresh pages of memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn import functional

from planish.core.arrays import Array
from planish.photos.restore.blur import Blur

_FFT_SIZES = np.unique(
    [odd * 2**power for odd in (1, 3, 5, 7, 9, 15, 21, 25, 27, 35, 45) for power in range(2, 15)]
)
_ESTIMATION_TILES, _LEAST_STRIDE = 6, 36  # along the longer side, and in pixels
_ESTIMATION_OVERLAP = 0.25
_BATCH = 80_000  # pixels


def fft_size(least: float) -> int:
    """The smallest length from `least` up that is a multiple of 4 and transforms quickly."""
    return int(_FFT_SIZES[np.searchsorted(_FFT_SIZES, least)])


@lru_cache(256)
class _Axis:
    """The tiles along one side. Their windows interpolate linearly between their centres."""

    def __init__(self, side: int, count: int, reach: int, overlap: float) -> None:
        self.canvas = fft_size(side + 3 * reach + 16)
        stride = side / count
        length = fft_size((1 + overlap) * stride + 2 * reach + 8) if count > 1 else self.canvas
        centres = (np.arange(count) + 0.5) * stride - 0.5
        starts = np.rint(centres - length / 2).astype(int) * (count > 1)
        pixels = starts[:, None] + np.arange(length)
        distances = np.abs(pixels.clip(*centres[[0, -1]]) - centres[:, None])
        windows = (
            (0.5 + (0.5 - distances / stride) / overlap).clip(0, 1)
            * (pixels >= 0)
            * (pixels < side)
        )
        self.length, self.overhang = length, (-starts[0], max(starts[-1] + length - self.canvas, 0))
        self.cuts = [
            slice(start, start + length) for start in starts - starts[0]
        ]  # with that overhang
        self.spans = [  # where each window is not zero: in the tile, in the frame, and its values
            (slice(first, last), slice(start + first, start + last), window[first:last])
            for start, window in zip(starts, windows.astype(np.float32), strict=True)
            for first, last in [np.flatnonzero(window)[[0, -1]] + (0, 1)]
        ]
        rim = np.minimum(np.arange(length) + 0.5, length - 0.5 - np.arange(length))
        faded = (
            (length - stride) / 2 - 0.25 * overlap * stride - (1 - overlap) * reach / 2
            if count > 1
            else 0.5
        )  # pixels at each end
        self.taper = torch.from_numpy(np.sin(np.pi / 2 * np.minimum(rim / faded, 1)) ** 2).float()


class Tiles:
    """About `counts` columns and rows of tiles, for filters that spread light by `reach` pixels."""

    def __init__(
        self, size: tuple[int, int], counts: Sequence[int], reach: Array, overlap: float = 1
    ) -> None:
        self.size = size
        self._x, self._y = (
            _Axis(*along, overlap) for along in zip(size, counts, map(ceil, reach), strict=True)
        )
        self.canvas = self._y.canvas, self._x.canvas
        self.shape = self._y.length, self._x.length
        self.places = places_of(size, counts)
        step = max(_BATCH // prod(self.shape), 1)
        self.batches = [slice(first, first + step) for first in range(0, len(self.places), step)]

    def padded(self, frame: Tensor) -> Tensor:
        """The canvas, with zeros around the [channels, H, W] frame."""
        below, right = np.subtract(self.canvas, frame.shape[1:])
        return functional.pad(frame, (0, right, 0, below))

    def ramped(self, frame: Tensor) -> Tensor:
        """The canvas, with linear ramps between the frame's opposite edges."""
        for axis, side in zip((1, 2), self.canvas, strict=True):
            ramp = torch.linspace(0, 1, side - frame.shape[axis]).view(-1, *[1] * (2 - axis))
            last, first = frame.narrow(axis, -1, 1), frame.narrow(axis, 0, 1)
            frame = torch.cat([frame, torch.lerp(last, first, ramp)], axis)
        return frame

    def cut(self, canvas: Tensor) -> Iterator[Tensor]:
        """[channels, tiles, h, w] for each batch, from [channels, H, W]."""
        wrapped = np.pad(canvas.numpy(), [(0, 0), self._y.overhang, self._x.overhang], "wrap")
        views = [wrapped[:, y, x] for y, x in product(self._y.cuts, self._x.cuts)]
        return (torch.from_numpy(np.stack(views[batch], 1)) for batch in self.batches)

    def tapered(self, canvas: Tensor) -> Iterator[Tensor]:
        """The same, with each tile faded to its mean at the rim so that it is periodic."""
        if len(self.places) == 1:
            return iter([canvas[:, None]])
        fading = 1 - self._y.taper[:, None] * self._x.taper
        return (tiles.lerp_(tiles.mean((2, 3), True), fading) for tiles in self.cut(canvas))

    def spectra(self, canvas: Tensor) -> Iterator[Tensor]:
        return map(rfft2, self.tapered(canvas))

    def otfs(self, blur: Blur) -> Iterator[Tensor]:
        return (blur.otfs(self.places[batch], self.shape) for batch in self.batches)

    def blend(self, spectra: Iterable[Tensor]) -> Tensor:
        """The [channels, H, W] frame from the spectra of its tiles, batch by batch."""
        tiles = chain.from_iterable(irfft2(batch, self.shape).unbind(1) for batch in spectra)
        first = next(tiles)
        if len(self.places) == 1:
            return first[:, : self.size[1], : self.size[0]]
        frame = np.zeros((len(first), *self.size[::-1]), np.float32)
        for tile, ((y, frame_y, down), (x, frame_x, across)) in zip(
            chain([first], tiles), product(self._y.spans, self._x.spans), strict=True
        ):
            frame[:, frame_y, frame_x] += tile.numpy()[:, y, x] * (down[:, None] * across)
        return torch.from_numpy(frame)


def places_of(size: tuple[int, int], counts: Sequence[int]) -> Array:
    """[tiles, 2] the centres of `counts` columns and rows, row by row, as in `blur.py`."""
    steps = np.stack(np.meshgrid(*map(np.arange, counts)), -1).reshape(-1, 2)
    return ((2 * steps + 1) / counts - 1) * size / np.hypot(*size)


def estimation_counts(size: tuple[int, int]) -> list[int]:
    """Edges and blur are estimated on the same columns and rows. On fewer, a roll would fade."""
    stride = max(max(size) / _ESTIMATION_TILES, _LEAST_STRIDE)
    return [max(round(side / stride), 1) for side in size]


def estimation_tiles(size: tuple[int, int], reach: Array) -> Tiles:
    return Tiles(size, estimation_counts(size), reach, _ESTIMATION_OVERLAP)
