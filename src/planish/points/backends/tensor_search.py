"""Exact k nearest neighbours in PyTorch, for any device.

The points are in k-d order, so each run of 32 is a compact leaf. A leaf's points are compared with
those of its nearest leaves, by the distance between boxes. That is exact unless a neighbour lies
beyond the next box, and such leaves are searched again among three times as many.
"""

import torch
from torch import Tensor

from planish.geometry.kernels.search import NO_NEIGHBOUR

_LEAF = 32
_FIRST_LEAVES, _GROWTH = 16, 3
_PAIRS = 1 << 25  # distances in one piece: under 1 GiB in all


def nearest(points: Tensor, k: int, rows: Tensor) -> tuple[Tensor, Tensor]:
    """`Bvh.nearest` for those `rows` [m] of the float64 `points` [n, 3]."""
    count, padding = len(points), -len(points) % _LEAF
    leaves = torch.cat([points, points[-1:].expand(padding, 3)]).view(-1, _LEAF, 3)
    low, high = leaves.aminmax(dim=1)
    found = rows.new_full((len(leaves), _LEAF, k), NO_NEIGHBOUR)
    limits = torch.zeros(len(leaves), _LEAF, device=points.device)  # squared distances to the next
    wanted = torch.zeros_like(limits, dtype=torch.bool)
    wanted.view(-1)[rows] = True
    pending, width = wanted.any(1).nonzero()[:, 0], _FIRST_LEAVES
    rank = min(k, count - 2)
    while len(pending):
        width = min(width, len(leaves))
        failed = []
        for piece in pending.split(max(_PAIRS // max(width * _LEAF**2, len(leaves)), 1)):
            gaps = torch.maximum(low - high[piece, None], low[piece, None] - high).clamp(min=0)
            gaps, near = gaps.square().sum(2).topk(min(width + 1, len(leaves)), largest=False)
            others, limit = _nearest_in(leaves, count, piece, near[:, :width], rank)
            found[piece, :, :rank], limits[piece] = others.to(found.dtype), limit
            unsure = ((limit > gaps[:, -1:].float()) & wanted[piece]).any(1)
            failed.append(piece[unsure & (width < len(leaves))])
        pending, width = torch.cat(failed), _GROWTH * width
    return found.view(-1, k)[rows], limits.view(-1)[rows].sqrt()


def _nearest_in(
    leaves: Tensor, count: int, own: Tensor, near: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """For the points of leaves `own` [l], among those of leaves `near` [l, w]: the rows [l, 32, k]
    that are strictly nearer than the next, and its squared distance [l, 32].
    """
    lanes = torch.arange(_LEAF, device=leaves.device)
    candidates = (near[:, :, None] * _LEAF + lanes).flatten(1)[:, None]
    queries, others = leaves[own][:, :, None], leaves[near].flatten(1, 2)[:, None]
    x, y, z = ((others[..., axis] - queries[..., axis]).float() for axis in range(3))
    excluded = (candidates >= count) | (candidates == (own[:, None] * _LEAF + lanes)[:, :, None])
    squared = (x * x + y * y + z * z).masked_fill(excluded, torch.inf)
    squared, places = squared.topk(k + 1, largest=False)
    rows = candidates.expand(-1, _LEAF, -1).gather(2, places[..., :k])
    return rows.masked_fill(squared[..., :k] >= squared[..., k:], NO_NEIGHBOUR), squared[..., k]
