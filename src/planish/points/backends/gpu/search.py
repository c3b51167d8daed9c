"""Exact k nearest neighbours on a GPU.

The points are in k-d order, so each run of them is a compact leaf. Three levels of boxes lie over
the leaves, and a warp takes a few queries through them together, the nearest box first. Each query
keeps its best candidates sorted, and a leaf is merged into them as in bitonic top-k (Shanbhag, Pirk
and Madden, 2018). Squared distances are compared by their bits, which keep their order.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_FAN = tl.constexpr(32)  # boxes in a box
_INFINITY = tl.constexpr(0x7F800000)
_QUERIES = 4  # of a warp


def nearest(
    points: Tensor, k: int, own: Tensor | None, queries: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """As `tensor_search.nearest`. In place of its `own` rows, there may be other `queries`."""
    queries = points[own] if queries is None else queries
    leaf, fan, count = triton.next_power_of_2(k), _FAN.value, len(queries)
    levels = [torch.cat([points, -points], 1)]  # a box is its low corner, and minus its high one
    for size in (leaf, fan, fan):
        padded = torch.nn.functional.pad(
            levels[-1], (0, 0, 0, -len(levels[-1]) % size), value=torch.inf
        )
        levels.append(padded.view(-1, size, 6).amin(1))
    found = torch.empty(count, k, dtype=torch.int32, device=points.device)
    radius = torch.empty(count, device=points.device)
    rank = min(k, len(points) - 1 - (own is not None))
    _search[(triton.cdiv(count, _QUERIES),)](
        *(points, *levels[1:], len(points), queries, own, count, rank, found, radius),
        *(k, leaf, _QUERIES),
        num_warps=1,
    )
    return found, radius


@triton.jit
def _bits(x, y, z):
    return (x * x + y * y + z * z).to(tl.float32).to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def _merge(points, size, leaf, x, y, z, own, rank, best, limit):
    """`best` [queries, leaf] has a distance above a row. `limit` is the distance at that `rank`."""
    lanes = tl.arange(0, best.shape[1])[None, :]
    rows = leaf * best.shape[1] + lanes
    at = points + 3 * tl.minimum(rows, size - 1).to(tl.int64)
    squared = _bits(tl.load(at) - x, tl.load(at + 1) - y, tl.load(at + 2) - z)
    squared = tl.where((rows < size) & (rows != own), squared, _INFINITY)
    new = tl.sort((squared.to(tl.int64) << 32) | rows, descending=True)
    dropped = tl.maximum(best, new)
    best = tl.bitonic_merge(tl.minimum(best, new))
    beyond = (tl.where(lanes < rank, dropped, best) >> 32).to(tl.int32)
    return best, tl.minimum(limit, tl.min(beyond, 1, keep_dims=True))


@triton.jit
def _gap(at, x):
    return tl.maximum(tl.maximum(tl.load(at) - x, x + tl.load(at + 3)), 0)


@triton.jit
def _next_box(gaps, limit):
    """The least gap that is within its query's limit, with the box in its last bits."""
    wanted = tl.min(tl.where(gaps < limit, gaps, _INFINITY), 0)
    return tl.min(wanted & -_FAN | tl.arange(0, _FAN), 0)


@triton.jit
def _visit(points, boxes, size, parent, x, y, z, own, rank, best, limit, level: tl.constexpr):
    """Search the boxes of that `level` that lie in the box `parent`."""
    lanes = tl.arange(0, _FAN)[None, :]
    last = (size - 1) // (best.shape[1] << 5 * level)
    at = boxes[level] + 6 * tl.minimum(parent * _FAN + lanes, last)
    gaps = _bits(_gap(at, x), _gap(at + 1, y), _gap(at + 2, z))
    gaps = tl.where(parent * _FAN + lanes <= last, gaps, _INFINITY)
    chosen = _next_box(gaps, limit)
    while chosen < _INFINITY:
        child = parent * _FAN + chosen % _FAN
        if level == 0:
            best, limit = _merge(points, size, child, x, y, z, own, rank, best, limit)
        else:
            best, limit = _visit(
                points, boxes, size, child, x, y, z, own, rank, best, limit, level - 1
            )
        gaps = tl.where(lanes == chosen % _FAN, _INFINITY, gaps)
        chosen = _next_box(gaps, limit)
    return best, limit


@triton.jit(do_not_specialize=["size", "count", "rank"])
def _search(
    points,
    leaves,
    branches,
    trunks,
    size,
    queries,
    own_rows,
    count,
    rank,
    found,
    radius,
    k: tl.constexpr,
    leaf: tl.constexpr,
    together: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64) * together + tl.arange(0, together)[:, None]
    safe = tl.minimum(row, count - 1)
    at = queries + 3 * safe
    x, y, z = tl.load(at), tl.load(at + 1), tl.load(at + 2)
    own = tl.full((together, 1), -1, tl.int32) if own_rows is None else tl.load(own_rows + safe)
    limit = tl.full((together, 1), _INFINITY, tl.int32)
    best = tl.full((together, leaf), _INFINITY, tl.int64) << 32
    boxes, top = (leaves, branches, trunks), tl.zeros((), tl.int32)
    while top * _FAN * _FAN * _FAN < tl.cdiv(size, leaf):
        best, limit = _visit(points, boxes, size, top, x, y, z, own, rank, best, limit, 2)
        top += 1
    lanes = tl.arange(0, leaf)[None, :]
    rows = tl.where((best >> 32).to(tl.int32) < limit, best.to(tl.int32), -1)
    tl.store(found + row * k + lanes, rows, (row < count) & (lanes < k))
    tl.store(radius + row, tl.sqrt(limit.to(tl.float32, bitcast=True)), row < count)
