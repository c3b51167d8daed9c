"""The RGB decoder: the restored photo, from the restored features and the first guess."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.descriptors import standardised
from planish.photos.networks.unet import UNet

_HINTS = 7


class Decoder(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int] = (32, 48, 64)) -> None:
        super().__init__()
        self.read = nn.Conv2d(4 * channels, 16 * _HINTS, 1)
        self.network = UNet(9 + _HINTS, 3, widths)

    def hints(self, levels: Tensor) -> Tensor:
        """[n, 7, 4 rows, 4 columns]: what the four levels say about the picture."""
        return functional.pixel_shuffle(self.read(standardised(levels)).float(), 4) / 2

    def forward(self, review: Tensor, hints: Tensor) -> Tensor:
        """[n, 3, H, W] from batches of `deblurrer.review` and of hints at the same size."""
        return 0.5 + (review[:, :3] + 0.25 * self.network(torch.cat([review, hints], 1))) / 4


def stretched(hints: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(hints, tuple(size), mode="bilinear")
