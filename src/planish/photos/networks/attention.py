"""Multi-head attention (Vaswani et al., 2017) within and across views, and the MLPs beside it.

Positions are rotary (RoPE; Su et al., 2021). Tokens are [tokens, width], without a batch axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

Grid = tuple[int, int]  # rows and columns of patches
_MAX_LOGITS = 1 << 21  # that are held at once
_ROPE_BASE = 100


@dataclass
class TokenLayout:
    """How views lie in one [tokens, width] matrix: each a class token and its patches."""

    grids: Sequence[Grid]

    @cached_property
    def counts(self) -> list[int]:
        """Each view's number of tokens."""
        return [1 + rows * columns for rows, columns in self.grids]

    @cached_property
    def positions(self) -> Tensor:
        """[tokens, 2] row and column, counted from 1. A class token is at (0, 0)."""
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


def rope_2d(x: Tensor, positions: Tensor) -> Tensor:
    """Rotate [..., tokens, channels]: half of the channels by a token's row, half by its column."""
    quarter = x.shape[-1] // 4
    angles = (positions[:, :, None] * _ROPE_BASE ** (-torch.arange(quarter) / quarter)).to(x.device)
    cos, sin = angles.cos(), angles.sin()
    a, b = x.unflatten(-1, (2, 2, quarter)).unbind(-2)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], -2).flatten(-3)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """softmax(q kᵀ / √channels) v, for [heads, tokens, channels].

    On a CPU without AMX, PyTorch's fused kernel is no faster in bfloat16 than in float32, and plain
    products take half its time.
    """
    plain = q.is_cpu and q.dtype == torch.bfloat16 and not q.requires_grad
    if not plain or torch.cpu.get_capabilities().get("amx_bf16"):
        return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    # Centred keys give the same weights from smaller logits, which lose less in rounding.
    k = ((k - k.mean(1, keepdim=True, dtype=torch.float32)) * k.shape[2] ** -0.5).to(k.dtype)
    rows = _MAX_LOGITS // k.shape[1] + 1
    heads = zip(q.contiguous(), k.contiguous(), v.contiguous(), strict=True)
    outputs = [(queries @ b.T).softmax(1) @ c for a, b, c in heads for queries in a.split(rows)]
    return torch.cat(outputs).view(q.shape)


class Attention(nn.Module):
    """With a `norm`, queries and keys are normalised (QK-norm) and then rotated by RoPE."""

    def __init__(
        self, width: int, heads: int, cross_view: bool, norm: Callable[[int], nn.Module] | None
    ) -> None:
        super().__init__()
        self.heads, self.cross_view = heads, cross_view
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (norm(width // heads) if norm else None for _ in "qk")

    def _qkv(self, x: Tensor, layout: TokenLayout) -> tuple[Tensor, Tensor, Tensor]:
        """Each [heads, tokens, channels]."""
        q, k, v = self.qkv(x).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        if self.q_norm and self.k_norm:
            # Across views, all patches share one position.
            positions = layout.positions.clamp(max=1) if self.cross_view else layout.positions
            q, k = (
                rope_2d(n(t.float()), positions) for n, t in ((self.q_norm, q), (self.k_norm, k))
            )
        return q.to(v.dtype), k.to(v.dtype), v

    def forward(self, x: Tensor, layout: TokenLayout) -> Tensor:
        counts = [len(x)] if self.cross_view else layout.counts
        spans = zip(*(part.split(counts, 1) for part in self._qkv(x, layout)), strict=True)
        outputs = [attend(*span).transpose(0, 1) for span in spans]
        return self.proj(torch.cat(outputs).flatten(1))

    def attention_map(self, x: Tensor, layout: TokenLayout, rows: Tensor) -> Tensor:
        """[rows, tokens] attention across views, averaged over the heads."""
        q, k, _ = self._qkv(x, layout)
        return (q[:, rows] @ k.mT).float().mul(q.shape[2] ** -0.5).softmax(2).mean(0)


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


class SwiGlu(nn.Module):
    """The gated MLP of Shazeer, "GLU Variants Improve Transformer" (2020)."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.w12, self.w3 = nn.Linear(width, 2 * hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.w12(x).chunk(2, -1)
        return self.w3(functional.silu(gate) * value)
