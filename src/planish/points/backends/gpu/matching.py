"""The auction of `geometry.kernels.matching` on a GPU, where all points bid at once (Jacobi)."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROUNDS = 128  # after which a point that is still outbid shares its last choice
_BIDDERS = 64  # of a program


def auction(costs: Tensor, candidates: Tensor, units: Tensor, most: float, step: float) -> Tensor:
    """[n]: one of each point's `candidates` [n, k], which are rows from 0 to n and may cost inf."""
    count, k = candidates.shape
    bids = torch.zeros(count, dtype=torch.int64, device=costs.device)
    choices = torch.full_like(bids, -1)
    costs, squares = (costs - costs.amin(1, keepdim=True)).nan_to_num(0, torch.inf), units.square()
    for _ in range(_ROUNDS):
        _bid[(triton.cdiv(count, _BIDDERS),)](
            costs, candidates, squares, bids, choices, most, step, count, k, _BIDDERS
        )
    return choices


@triton.jit(do_not_specialize=["count"])
def _bid(
    costs, candidates, squares, bids, choices, most, step, count, k: tl.constexpr, n: tl.constexpr
):
    """A target's entry of `bids` has the bits of its price above its owner's row, plus 1."""
    place = tl.program_id(0) * n + tl.arange(0, n)
    row = tl.minimum(place, count - 1)
    choice, unit = tl.load(choices + row), tl.load(squares + row)
    owner = tl.load(bids + choice, choice >= 0, 0).to(tl.int32) - 1
    lanes = tl.arange(0, k)[None, :]
    targets = tl.load(candidates + row[:, None] * k + lanes)
    prices = (tl.load(bids + targets) >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    totals = tl.load(costs + row[:, None] * k + lanes) + prices
    best, lane = tl.min(totals, 1, return_indices=True)
    chosen = lanes == lane[:, None]
    second = tl.minimum(tl.min(tl.where(chosen, float("inf"), totals), 1), most * unit)
    target = tl.sum(tl.where(chosen, targets, 0), 1)
    price = tl.sum(tl.where(chosen, prices, 0), 1) + second - best + step * unit
    outbid = (place < count) & (owner != row)
    tl.store(choices + row, target, outbid)
    bid = (price.to(tl.int32, bitcast=True).to(tl.int64) << 32) | (row + 1)
    tl.atomic_max(bids + target, bid, outbid & (best < most * unit), "relaxed")
