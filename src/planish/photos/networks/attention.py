"""Attention within and across views, for the encoders and the denoiser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

Grid = tuple[int, int]  # rows and columns of patches
_LOGITS = 1 << 21  # that are held at once


@dataclass
class Layout:
    """How views lie in one [tokens, width] matrix: for each, token 0 and then its patches."""

    grids: Sequence[Grid]

    @cached_property
    def counts(self) -> list[int]:
        return [1 + rows * columns for rows, columns in self.grids]

    @cached_property
    def positions(self) -> Tensor:
        """[tokens, 2] row and column, counted from 1. Token 0 is at (0, 0)."""
        parts = []
        for rows, columns in self.grids:
            patches = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 1
            parts += [torch.zeros(1, 2), patches]
        return torch.cat(parts)

    @cached_property
    def is_patch(self) -> Tensor:
        return self.positions[:, 0] > 0

    def maps(self, tokens: Tensor) -> list[Tensor]:
        """[width, rows, columns] for each view."""
        views = tokens.split(self.counts)
        return [view[1:].T.unflatten(1, grid) for view, grid in zip(views, self.grids, strict=True)]


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """2-D RoPE of base 100 on [..., tokens, channels]. Half turns with rows, half with columns."""
    quarter = x.shape[-1] // 4
    angles = (positions[:, :, None] * 100 ** (-torch.arange(quarter) / quarter)).to(x.device)
    cos, sin = angles.cos(), angles.sin()
    a, b = x.unflatten(-1, (2, 2, quarter)).unbind(-2)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -2).flatten(-3)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Of [heads, tokens, channels].

    On a CPU without AMX, PyTorch's fused kernel is no faster in bfloat16 than in float32, and plain
    products take half its time.
    """
    plain = q.is_cpu and q.dtype == torch.bfloat16 and not q.requires_grad
    if not plain or torch.cpu.get_capabilities().get("amx_bf16"):
        return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    # Centred keys give the same weights from smaller logits, which lose less in rounding.
    k = ((k - k.mean(1, keepdim=True, dtype=torch.float32)) * k.shape[2] ** -0.5).to(k.dtype)
    rows = _LOGITS // k.shape[1] + 1
    heads = zip(q.contiguous(), k.contiguous(), v.contiguous(), strict=True)
    heard = [(some @ b.T).softmax(1) @ c for a, b, c in heads for some in a.split(rows)]
    return torch.cat(heard).view(q.shape)


class Attention(nn.Module):
    """With a `norm`, queries and keys are normalised and then turned by RoPE."""

    def __init__(
        self, width: int, heads: int, across: bool, norm: Callable[[int], nn.Module] | None
    ) -> None:
        super().__init__()
        self.heads, self.across = heads, across
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (norm(width // heads) if norm else None for _ in "qk")

    def _parts(self, x: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = self.qkv(x).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        if self.q_norm and self.k_norm:
            # Across views, all patches share one position.
            positions = layout.positions.clamp(max=1) if self.across else layout.positions
            q, k = (
                rotate(n(t.float()), positions) for n, t in ((self.q_norm, q), (self.k_norm, k))
            )
        return q.to(v.dtype), k.to(v.dtype), v

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        counts = [len(x)] if self.across else layout.counts
        spans = zip(*(part.split(counts, 1) for part in self._parts(x, layout)), strict=True)
        heard = [attend(*span).transpose(0, 1) for span in spans]
        return self.proj(torch.cat(heard).flatten(1))

    def weights(self, x: Tensor, layout: Layout, rows: Tensor) -> Tensor:
        """[rows, tokens] attention across views, averaged over the heads."""
        q, k, _ = self._parts(x, layout)
        return (q[:, rows] @ k.mT).float().mul(q.shape[2] ** -0.5).softmax(2).mean(0)


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


class SwiGlu(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.w12, self.w3 = nn.Linear(width, 2 * hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.w12(x).chunk(2, -1)
        return self.w3(functional.silu(gate) * value)
