"""Products with small matrices on a GPU, with the sum and the rectifier fused, and their gradient.

The tensor cores take each factor as the sum of two TF32 numbers, which keeps float32's precision.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_LARGEST, _WIDEST = 8192, 128  # of a matrix that fits in shared memory: its tile, and a side
_ROWS = 64  # of a tile
_PROGRAMS = 256  # among which the sum for the matrix's gradient is split


def suits(w: Tensor) -> bool:
    *_, deep, wide = _sizes(w)
    return deep * wide <= _LARGEST and max(deep, wide) <= _WIDEST


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, w: Tensor, add: Tensor | None, relu: bool) -> Tensor:
        x, w, add = x.contiguous(), w.contiguous(), None if add is None else add.contiguous()
        out, count = x.new_empty(*x.shape[:-1], w.shape[1]), x.numel() // len(w)
        context.bias = add is not None and add.ndim == 1
        _forward[(triton.cdiv(count, _ROWS),)](
            x, w, add, out, count, context.bias, relu, *_sizes(w), _ROWS
        )
        context.save_for_backward(x, w, out if relu else None)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (x, w, out), (for_x, _, for_add, _) = context.saved_tensors, context.needs_input_grad
        g = gradients[0] if out is None else torch.ops.aten.threshold_backward(gradients[0], out, 0)
        d_x, d_w = torch.empty_like(x) if for_x else None, torch.zeros_like(w)
        count, rows = x.numel() // len(w), _ROWS // 2 if max(w.shape) > 64 else _ROWS
        _backward[(_PROGRAMS,)](x, w, g.contiguous(), d_x, d_w, count, *_sizes(w), rows)
        return d_x, d_w, (g.sum(0) if context.bias else g) if for_add else None, None


def _sizes(w: Tensor) -> tuple[int, ...]:
    """Its depth and width, and the sides of a tile that holds it."""
    return *w.shape, *(max(triton.next_power_of_2(n), 16) for n in w.shape)


@triton.jit
def _tile(first, rows: tl.constexpr, count, width: tl.constexpr, columns: tl.constexpr):
    """The places of a tile in a matrix [count, width], and which of them exist."""
    row, column = first + tl.arange(0, rows)[:, None], tl.arange(0, columns)[None, :]
    return row * width + column, (row < count) & (column < width)


@triton.jit(do_not_specialize=["count"])
def _forward(
    x,
    w,
    add,
    out,
    count,
    bias: tl.constexpr,
    relu: tl.constexpr,
    depth: tl.constexpr,
    width: tl.constexpr,
    deep: tl.constexpr,
    wide: tl.constexpr,
    rows: tl.constexpr,
):
    first = tl.program_id(0).to(tl.int64) * rows
    in_x, has_x = _tile(first, rows, count, depth, deep)
    in_w, has_w = _tile(0, deep, depth, width, wide)
    at, exists = _tile(first, rows, count, width, wide)
    value = tl.dot(
        tl.load(x + in_x, has_x, 0), tl.load(w + in_w, has_w, 0), input_precision="tf32x3"
    )
    if bias:
        in_bias, has_bias = _tile(0, 1, 1, width, wide)
        value += tl.load(add + in_bias, has_bias)
    elif add is not None:
        value += tl.load(add + at, exists)
    tl.store(out + at, tl.maximum(value, 0) if relu else value, exists)


@triton.jit(do_not_specialize=["count"])
def _backward(
    x,
    w,
    gradient,
    d_x,
    d_w,
    count,
    depth: tl.constexpr,
    width: tl.constexpr,
    deep: tl.constexpr,
    wide: tl.constexpr,
    rows: tl.constexpr,
):
    """In plain TF32, which is enough for a gradient."""
    in_w, has_w = _tile(0, deep, depth, width, wide)
    transposed, summed = tl.load(w + in_w, has_w, 0).T, tl.zeros((deep, wide), tl.float32)
    first = tl.program_id(0).to(tl.int64) * rows
    while first < count:
        in_x, has_x = _tile(first, rows, count, depth, deep)
        at, exists = _tile(first, rows, count, width, wide)
        g = tl.load(gradient + at, exists, 0)
        summed = tl.dot(tl.load(x + in_x, has_x, 0).T, g, summed)
        if d_x is not None:
            tl.store(d_x + in_x, tl.dot(g, transposed), has_x)
        first += tl.num_programs(0) * rows
    tl.atomic_add(d_w + in_w, summed, has_w, "relaxed")
