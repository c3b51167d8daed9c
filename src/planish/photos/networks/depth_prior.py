"""What a whole view says of its depth: a transformer over the encoder's patches and the evidence.

Its blocks are those of the pyramid vision transformer (Wang et al., 2022): attention to pooled
keys, and an MLP with a convolution, which also tells places apart.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from planish.photos.networks.tensors import mixed_precision

_PIXELS = 4  # of the evidence, along a patch's side
_HEAD_WIDTH = 32


class DepthPrior(nn.Module):
    def __init__(self, channels: int, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.features = nn.Conv2d(channels, width, 1, bias=False)
        self.evidence = nn.Conv2d(inputs, width, _PIXELS, _PIXELS)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(blocks)))
        self.last = nn.Conv2d(width, 4 * outputs, 1)

    def forward(self, features: Tensor, evidence: Tensor) -> Tensor:
        """[n, outputs, 2 rows, 2 columns] from [n, channels, rows, columns] features and
        [n, inputs, H, W] evidence over the same frame.
        """
        size = [_PIXELS * side for side in features.shape[2:]]
        evidence = functional.interpolate(evidence, size, mode="bilinear")
        with mixed_precision(features.device):
            features = features.contiguous(memory_format=torch.channels_last)
            x = self.blocks(self.features(features) + self.evidence(evidence))
            return functional.pixel_shuffle(self.last(x), 2).float()


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key_value = nn.Conv2d(width, width, 1), nn.Conv2d(width, 2 * width, 1)
        self.merge = nn.Conv2d(width, width, 1)
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = _normalised(x)
        pooled = functional.avg_pool2d(y, 2, ceil_mode=True)
        q, k, v = (
            own.flatten(2).mT.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)
            for own in (self.query(y), *self.key_value(pooled).chunk(2, 1))
        )
        attended = ((q * _HEAD_WIDTH**-0.5) @ k.mT).softmax(3) @ v
        x = x + self.merge(attended.transpose(1, 2).flatten(2).mT.unflatten(2, x.shape[2:]))
        return x + self.second(functional.gelu(self.first(_normalised(x))))


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)
