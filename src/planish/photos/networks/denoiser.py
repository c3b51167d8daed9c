"""GARD's feature denoiser (Kim et al., 2026): flow matching from degraded tokens to clean ones.

Time s runs from 1, the degraded tokens plus noise, to 0, the clean ones. The network sees the
current tokens plus the degraded ones, and gives the velocity. It is a diffusion transformer (DiT;
Peebles and Xie, 2023) whose narrow first stage only conditions the wide second one, token by token.
Blocks attend in turn within a view and across all views. The attributes `steer` (adaLN modulation)
and `clock` (the time embedding) are named as in model files.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from planish.photos.networks.attention import Attention, SwiGlu, TokenLayout
from planish.photos.networks.encoder import Latent

_FREQUENCIES = 256  # of the time's random Fourier features
_ALIGNED_BLOCK = 1  # of the second stage, whose attention is trained towards correspondences
_SHIFT_BASE = 4096  # numbers in a view's tokens, up to which time is not shifted


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _TokenEmbedding(nn.Module):
    """A linear map of the tokens, with one of its own for class tokens."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first, self.patches = nn.Linear(channels, width), nn.Linear(channels, width)

    def forward(self, tokens: Tensor, layout: TokenLayout) -> Tensor:
        out, is_class = self.patches(tokens).float(), ~layout.is_patch
        out[is_class] = self.first(tokens[is_class]).float()
        return out


class _DitBlock(nn.Module):
    """A transformer block with adaLN-Zero: `condition` shifts, scales and gates both branches."""

    def __init__(self, width: int, heads: int, cross_view: bool) -> None:
        super().__init__()
        self.steer = _zeroed(width, 6 * width)
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.attn = Attention(width, heads, cross_view, lambda size: nn.RMSNorm(size, 1e-6))
        self.mlp = SwiGlu(width, 8 * width // 3)

    def forward(self, x: Tensor, condition: Tensor, layout: TokenLayout) -> tuple[Tensor, Tensor]:
        """The new [tokens, width], and the attention's input."""
        shift1, scale1, gate1, shift2, scale2, gate2 = self.steer(silu(condition)).chunk(6, -1)
        attention_input = self.norm1(x) * (1 + scale1) + shift1
        x = x + gate1 * self.attn(attention_input, layout)
        return x + gate2 * self.mlp(self.norm2(x) * (1 + scale2) + shift2), attention_input


class FeatureDenoiser(nn.Module):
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
        self.entries = nn.ModuleList(_TokenEmbedding(channels, width) for width in widths)
        self.first, self.second = (
            nn.ModuleList(_DitBlock(width, count, index % 2 == 1) for index in range(depth))
            for width, count, depth in zip(widths, heads, depths, strict=True)
        )
        self.bridge, self.steer = nn.Linear(narrow, wide), _zeroed(wide, 2 * wide)
        self.out = _zeroed(wide, channels)

    def forward(
        self, tokens: Tensor, time: float, layout: TokenLayout, query_tokens: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The [tokens, channels] velocity, and the aligned block's attention of `query_tokens`."""
        angles = 2 * torch.pi * time * self.frequencies
        clock = self.clock(torch.cat([angles.sin(), angles.cos()])[None])
        x, y = (entry(tokens / self.unit, layout) for entry in self.entries)
        for block in self.first:
            x, _ = block(x, silu(clock), layout)
        condition, attention = self.bridge(silu(clock + x)), None
        for index, block in enumerate(self.second):
            y, attention_input = block(y, condition, layout)
            if index == _ALIGNED_BLOCK and query_tokens is not None:
                attention = cast(_DitBlock, block).attn.attention_map(
                    attention_input, layout, query_tokens
                )
        shift, scale = self.steer(silu(condition)).chunk(2, -1)
        y = rms_norm(y, y.shape[1:], eps=1e-6) * (1 + scale) + shift
        return self.out(y).float() * self.unit, attention

    def source(self, degraded: Tensor, generator: torch.Generator) -> Tensor:
        """Where the flow starts. Without the interpolated flow, that is noise alone."""
        noise = torch.randn(degraded.shape, generator=generator).to(degraded.device)
        return degraded + self.noise * noise if self.interpolated else self.unit * noise

    def sample(self, latent: Latent, steps: int | None = None) -> Latent:
        """Integrate the flow from s = 1 to 0 in Euler steps, from the same noise every time."""
        tokens = self.source(latent.tokens, torch.Generator().manual_seed(0))
        uniform_times = torch.linspace(1, 0, (steps or self.steps) + 1).tolist()
        for time, next_time in pairwise(shift_time(uniform, latent) for uniform in uniform_times):
            velocity, _ = self(tokens + latent.tokens, time, latent.layout)
            tokens = tokens + (next_time - time) * velocity
        return replace(latent, tokens=tokens)


def shift_time(time: float, latent: Latent) -> float:
    """The timestep shift m s / (1 + (m - 1) s), where m grows with the size of a view's tokens."""
    shift = max(latent.tokens.numel() / len(latent.order) / _SHIFT_BASE, 1) ** 0.5
    return float(shift * time / (1 + (shift - 1) * time))
