"""A residual U-Net (Ronneberger et al., 2015), behind every network that works on pixels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.tensors import device_of, mixed_precision


class Residual(nn.Module):
    """x + conv(relu(conv(x))). If `normed`, the branch's input is RMS-normalised at each pixel."""

    def __init__(self, width: int, normed: bool = False) -> None:
        super().__init__()
        self.normed = normed
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        y = x * (x.square().mean(1, keepdim=True) + 1e-3).rsqrt() if self.normed else x
        return x + self.second(self.first(y).relu_())


class UNet(nn.Module):
    """One level for each width, at strides 2, 4, 8 and so on. The output has stride `stride`.

    The last layer's first weights are scaled by `gain`. `for_descriptors` adds normalisation,
    overlapping strided convolutions and bilinear upsampling, so that the output depends less on
    contrast and on where the grid falls.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        stride: int = 1,
        gain: float = 0,
        for_descriptors: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.multiple = stride, 2 ** len(widths)
        self.upsampling, overlap = ("bilinear", 1) if for_descriptors else ("nearest", 0)
        output_level = max(stride.bit_length() - 2, 0)  # level k has the stride 2^(k + 1)
        decoder_widths = widths[output_level:][::-1]
        self.downs = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(a, b, 2 + 2 * overlap, 2, overlap),
                Residual(b, for_descriptors and a > inputs),
            )
            for a, b in pairwise((inputs, *widths))
        )
        self.middle = Residual(widths[-1], for_descriptors)
        self.narrowings = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(decoder_widths))
        self.ups = nn.ModuleList(Residual(width, for_descriptors) for width in decoder_widths[1:])
        self.last = nn.Conv2d(decoder_widths[-1], outputs * (4 if stride == 1 else 1), 3, padding=1)
        with torch.no_grad():
            for parameter in self.last.parameters():
                parameter.mul_(gain)

    def forward(self, x: Tensor) -> Tensor:
        """[n, outputs, H / stride, W / stride] from [n, inputs, H, W]: float32, on the device of
        `x`.
        """
        (height, width), input_device, device = x.shape[2:], x.device, device_of(self)
        x = x.to(device, memory_format=torch.channels_last)
        if height % self.multiple or width % self.multiple:
            margins = (0, -width % self.multiple, 0, -height % self.multiple)
            x = functional.pad(x, margins, "replicate")
        with mixed_precision(device):
            skips = []
            for down in self.downs:
                skips.append(x := down(x))
            x = self.middle(skips.pop())
            for narrow, up in zip(self.narrowings, self.ups, strict=True):
                x = up(
                    skips.pop()
                    + functional.interpolate(narrow(x), scale_factor=2, mode=self.upsampling)
                )
            x = self.last(x)
        x = functional.pixel_shuffle(x, 2) if self.stride == 1 else x
        return x[:, :, : height // self.stride, : width // self.stride].to(
            input_device, torch.float32
        )
