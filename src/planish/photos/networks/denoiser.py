"""GARD's denoiser: a flow from the tokens of blurred views to those of sharp ones.

Time s runs from 1, the degraded tokens plus noise, to 0, the clean ones. The network sees the
current tokens plus the degraded ones, and gives the velocity. A narrow first stage only steers
the wide second one, token by token. Blocks attend in turn within a view and across all views.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from planish.photos.networks.attention import Attention, Layout, SwiGlu
from planish.photos.networks.encoder import Latent

_FREQUENCIES = 256


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Entry(nn.Module):
    """A linear map of the tokens, with one of its own for token 0."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first, self.patches = nn.Linear(channels, width), nn.Linear(channels, width)

    def forward(self, tokens: Tensor, layout: Layout) -> Tensor:
        out, firsts = self.patches(tokens).float(), ~layout.is_patch
        out[firsts] = self.first(tokens[firsts]).float()
        return out


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, across: bool) -> None:
        super().__init__()
        self.steer = _zeroed(width, 6 * width)
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.attn = Attention(width, heads, across, lambda size: nn.RMSNorm(size, 1e-6))
        self.mlp = SwiGlu(width, 8 * width // 3)

    def forward(self, x: Tensor, condition: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """The new tokens, and what the attention was given."""
        shift1, scale1, gate1, shift2, scale2, gate2 = self.steer(silu(condition)).chunk(6, -1)
        asked = self.norm1(x) * (1 + scale1) + shift1
        x = x + gate1 * self.attn(asked, layout)
        return x + gate2 * self.mlp(self.norm2(x) * (1 + scale2) + shift2), asked


class Denoiser(nn.Module):
    """It stands after `stop` blocks of the encoder. `noise` is in the tokens' raw units."""

    frequencies: Tensor
    unit: Tensor  # the tokens' usual size, which the network works in

    def __init__(
        self,
        channels: int,
        stop: int,
        noise: float,
        steps: int,
        widths: Sequence[int],
        depths: Sequence[int],
        heads: Sequence[int],
        interpolated: bool = True,
    ) -> None:
        super().__init__()
        self.stop, self.noise, self.steps, self.interpolated = stop, noise, steps, interpolated
        narrow, wide = widths
        self.register_buffer("frequencies", torch.randn(_FREQUENCIES))
        self.register_buffer("unit", torch.ones(()))
        self.clock = nn.Sequential(
            nn.Linear(2 * _FREQUENCIES, narrow), nn.SiLU(), nn.Linear(narrow, narrow)
        )
        self.entries = nn.ModuleList(_Entry(channels, width) for width in widths)
        self.first, self.second = (
            nn.ModuleList(_Block(width, count, index % 2 == 1) for index in range(depth))
            for width, count, depth in zip(widths, heads, depths, strict=True)
        )
        self.bridge, self.steer = nn.Linear(narrow, wide), _zeroed(wide, 2 * wide)
        self.out = _zeroed(wide, channels)

    def forward(
        self, tokens: Tensor, time: float, layout: Layout, watched: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The velocity, and where the `watched` tokens look in the aligned block."""
        angles = 2 * torch.pi * time * self.frequencies
        clock = self.clock(torch.cat([angles.sin(), angles.cos()])[None])
        x, y = (entry(tokens / self.unit, layout) for entry in self.entries)
        for block in self.first:
            x, _ = block(x, silu(clock), layout)
        condition, attention = self.bridge(silu(clock + x)), None
        for index, block in enumerate(self.second):
            y, asked = block(y, condition, layout)
            if index == 1 and watched is not None:
                attention = cast(_Block, block).attn.weights(asked, layout, watched)
        shift, scale = self.steer(silu(condition)).chunk(2, -1)
        y = rms_norm(y, y.shape[1:], eps=1e-6) * (1 + scale) + shift
        return self.out(y).float() * self.unit, attention

    def source(self, degraded: Tensor, generator: torch.Generator) -> Tensor:
        """Where the flow starts. Without the interpolated flow, that is noise alone."""
        noise = torch.randn(degraded.shape, generator=generator).to(degraded.device)
        return degraded + self.noise * noise if self.interpolated else self.unit * noise

    def restore(self, latent: Latent, steps: int | None = None) -> Latent:
        """Euler steps, from the same noise every time."""
        tokens = self.source(latent.tokens, torch.Generator().manual_seed(0))
        evens = torch.linspace(1, 0, (steps or self.steps) + 1).tolist()
        for now, then in pairwise(shifted(even, latent) for even in evens):
            tokens = tokens + (then - now) * self(tokens + latent.tokens, now, latent.layout)[0]
        return replace(latent, tokens=tokens)


def shifted(even: float, latent: Latent) -> float:
    """Time, drawn towards the source the more numbers a view has."""
    strength = max(latent.tokens.numel() / len(latent.order) / 4096, 1) ** 0.5
    return float(strength * even / (1 + (strength - 1) * even))
