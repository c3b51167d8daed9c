"""The descriptor heads for coarse-to-fine matching. Both give unit vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.features.view_features import CELL
from planish.photos.networks.unet import Residual, UNet


class CoarseDescriptor(nn.Module):
    """One descriptor for each patch, from the encoder's four levels."""

    def __init__(self, channels: int, width: int = 192, size: int = 128) -> None:
        super().__init__()
        self.mix, self.context = nn.Conv2d(4 * channels, width, 1), Residual(width)
        self.out = nn.Conv2d(width, size, 1)

    def forward(self, levels: Tensor) -> Tensor:
        """[n, size, rows, columns] from [n, 4, channels, rows, columns]."""
        x = self.out(self.context(self.mix(standardised(levels))))
        return functional.normalize(x.float(), dim=1)


class FineDescriptor(nn.Module):
    """One descriptor for each cell of 4 x 4 pixels, from the pre-deblurred photo."""

    def __init__(self, widths: Sequence[int] = (24, 64, 96, 128), size: int = 64) -> None:
        super().__init__()
        self.network = UNet(3, size, widths, CELL, gain=1, for_descriptors=True)

    def forward(self, images: Tensor) -> Tensor:
        """[n, size, H / 4, W / 4] from [n, 3, H, W]."""
        centred = images - images.mean((2, 3), keepdim=True)
        out = self.network(centred / (centred.std((1, 2, 3), keepdim=True) + 0.03))
        return functional.normalize(out, dim=1)


def standardised(levels: Tensor) -> Tensor:
    """[n, 4 channels, rows, columns]: each level RMS-normalised over its channels, and joined."""
    size = torch.linalg.vector_norm(levels.float(), dim=2, keepdim=True) / levels.shape[2] ** 0.5
    return (levels / (size + 1e-6)).flatten(1, 2)
