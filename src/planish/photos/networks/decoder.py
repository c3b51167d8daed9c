"""GARD's RGB decoder, as a small U-Net that corrects the pre-deblurred photo.

Unlike the paper's it sees pixels too. The denoised features enter as a few channels of hints.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.descriptors import standardised
from planish.photos.networks.tensors import uncentre
from planish.photos.networks.unet import UNet

PIXEL_CHANNELS, _HINTS = 9, 7  # channels of `decoder_input`, and of hints


class RgbDecoder(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int] = (32, 48, 64)) -> None:
        super().__init__()
        self.read = nn.Conv2d(4 * channels, 16 * _HINTS, 1)
        self.network = UNet(PIXEL_CHANNELS + _HINTS, 3, widths)

    def hints(self, levels: Tensor) -> Tensor:
        """[n, 7, 4 rows, 4 columns] a linear map of [n, 4, channels, rows, columns] levels."""
        return functional.pixel_shuffle(self.read(standardised(levels)).float(), 4) / 2

    def forward(self, pixels: Tensor, hints: Tensor) -> Tensor:
        """[n, 3, H, W] from 0 to 1, from batches of `decoder_input` and of hints at that size."""
        return uncentre(pixels[:, :3] + 0.25 * self.network(torch.cat([pixels, hints], 1)))


def upsample_hints(hints: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(hints, tuple(size), mode="bilinear")
