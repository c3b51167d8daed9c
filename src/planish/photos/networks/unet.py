"""The convolutional network behind everything that works on pixels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.tensors import device_of, mixed_precision


class Residual(nn.Module):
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

    A `steady` one depends less on contrast and on where its grid falls, as descriptors should.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        stride: int = 1,
        gain: float = 0,
        steady: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.multiple = stride, 2 ** len(widths)
        self.blend, overlap = ("bilinear", 1) if steady else ("nearest", 0)
        rising = widths[max(stride.bit_length() - 2, 0) :][::-1]
        self.downs = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(a, b, 2 + 2 * overlap, 2, overlap), Residual(b, steady and a > inputs)
            )
            for a, b in pairwise((inputs, *widths))
        )
        self.middle = Residual(widths[-1], steady)
        self.narrowings = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairwise(rising))
        self.ups = nn.ModuleList(Residual(width, steady) for width in rising[1:])
        self.last = nn.Conv2d(rising[-1], outputs * (4 if stride == 1 else 1), 3, padding=1)
        with torch.no_grad():
            for parameter in self.last.parameters():
                parameter.mul_(gain)

    def forward(self, x: Tensor) -> Tensor:
        """On any device, the result is where `x` was, and float32."""
        (height, width), home, device = x.shape[2:], x.device, device_of(self)
        x = x.to(device, memory_format=torch.channels_last)
        if height % self.multiple or width % self.multiple:
            margins = (0, -width % self.multiple, 0, -height % self.multiple)
            x = functional.pad(x, margins, "replicate")
        with mixed_precision(device):
            levels = []
            for down in self.downs:
                levels.append(x := down(x))
            x = self.middle(levels.pop())
            for narrow, up in zip(self.narrowings, self.ups, strict=True):
                x = up(
                    levels.pop()
                    + functional.interpolate(narrow(x), scale_factor=2, mode=self.blend)
                )
            x = self.last(x)
        x = functional.pixel_shuffle(x, 2) if self.stride == 1 else x
        return x[:, :, : height // self.stride, : width // self.stride].to(home, torch.float32)
