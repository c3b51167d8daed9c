"""The message passing of `kernels.edges` on a GPU, and its gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from planish.points.kernels import edges as on_cpu
from planish.points.kernels import fits

_GAIN, _EDGE_ROWS = tl.constexpr(on_cpu.GAIN), tl.constexpr(fits.EDGE_ROWS)
_OFFSET, _LENGTH = tl.constexpr(fits.OFFSET), tl.constexpr(fits.LENGTH)
_VALUES = 512  # rows times channels of a program


class Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, senders: Tensor, edges: Tensor, *inputs: Tensor) -> Any:
        """`inputs` are the key, shift, query, probe and mix."""
        inputs = tuple(x.contiguous() for x in inputs)
        outputs = torch.empty_like(inputs[0]), torch.empty_like(inputs[1])
        _launch(_forward, senders, edges, *inputs, *outputs)
        context.save_for_backward(senders, edges, *inputs, *outputs)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        _, _, key, shift, query, probe, mix, *_ = saved = context.saved_tensors
        summed = torch.zeros_like(key), torch.zeros_like(shift)
        own = torch.empty_like(query), torch.empty_like(probe)
        d_mix = mix.new_empty(len(key), *mix.shape)
        _launch(_backward, *saved, *(g.contiguous() for g in gradients), *summed, *own, d_mix)
        return None, None, *summed, *own, d_mix.sum(0)


def _launch(kernel: Any, senders: Tensor, edges: Tensor, key: Tensor, *others: Tensor) -> None:
    (count, k), width = senders.shape, key.shape[1]
    channels = min(width & -width, 64)
    grid = triton.cdiv(count, _VALUES // channels), width // channels
    kernel[grid](senders, edges, key, *others, count, k, width, _VALUES // channels, channels)


@triton.jit
def _triple(array, row, c, width: tl.constexpr):
    at = array + 3 * width * row + c
    return tl.load(at), tl.load(at + width), tl.load(at + 2 * width)


@triton.jit
def _store_triple(array, row, c, width: tl.constexpr, x, y, z, mask):
    at = array + 3 * width * row + c
    tl.store(at, x, mask)
    tl.store(at + width, y, mask)
    tl.store(at + 2 * width, z, mask)


@triton.jit
def _add_triple(array, row, c, width: tl.constexpr, x, y, z, mask):
    at = array + 3 * width * row + c
    tl.atomic_add(at, x, mask, "relaxed")
    tl.atomic_add(at + width, y, mask, "relaxed")
    tl.atomic_add(at + 2 * width, z, mask, "relaxed")


@triton.jit
def _place(count, rows: tl.constexpr, channels: tl.constexpr):
    """This program's rows [rows, 1], whether they exist, and its channels [1, channels]."""
    row = tl.program_id(0).to(tl.int64) * rows + tl.arange(0, rows)[:, None]
    c = tl.program_id(1) * channels + tl.arange(0, channels)[None, :]
    return tl.minimum(row, count - 1), row < count, c


@triton.jit
def _receiver(shift, query, probe, mix, i, c, width: tl.constexpr):
    own, u = _triple(shift, i, c, width), _triple(probe, i, c, width)
    gains = _triple(mix + width, 0, c, width)
    return own, tl.load(query + i * width + c), u, tl.load(mix + c), gains


@triton.jit
def _edge(senders, edges, key, shift, receiver, i, n, c, k: tl.constexpr, width: tl.constexpr):
    """The sender, the weight, d, the invariants, and the value before the rectifier."""
    own, q, u, square, gains = receiver
    j, at = tl.load(senders + i * k + n).to(tl.int64), edges + i * _EDGE_ROWS * k + n
    offset, other = _triple(at + _OFFSET * k, 0, 0, k), _triple(shift, j, c, width)
    x, y = offset[0] + other[0] - own[0], offset[1] + other[1] - own[1]
    z, seen = offset[2] + other[2] - own[2], _triple(at + _LENGTH * k, 0, 0, k)
    value = tl.load(key + j * width + c) + q
    value += gains[0] * seen[0] + gains[1] * seen[1] + gains[2] * seen[2]
    value += x * (u[0] + square * x) + y * (u[1] + square * y) + z * (u[2] + square * z)
    return j, tl.load(at), x, y, z, seen, value


@triton.jit(do_not_specialize=["count"])
def _forward(
    senders,
    edges,
    key,
    shift,
    query,
    probe,
    mix,
    scalars,
    vectors,
    count,
    k: tl.constexpr,
    width: tl.constexpr,
    rows: tl.constexpr,
    channels: tl.constexpr,
):
    i, exists, c = _place(count, rows, channels)
    receiver = _receiver(shift, query, probe, mix, i, c, width)
    zero = tl.zeros((rows, channels), tl.float32)
    summed, sx, sy, sz = zero, zero, zero, zero
    for n in range(k):
        _j, weight, x, y, z, _seen, value = _edge(
            senders, edges, key, shift, receiver, i, n, c, k, width
        )
        e = weight * tl.maximum(value, 0)
        summed, sx, sy, sz = summed + e, sx + e * x, sy + e * y, sz + e * z
    share = 1 / (1 + summed)
    tl.store(scalars + i * width + c, _GAIN * summed, exists)
    _store_triple(vectors, i, c, width, sx * share, sy * share, sz * share, exists)


@triton.jit(do_not_specialize=["count"])
def _backward(
    senders,
    edges,
    key,
    shift,
    query,
    probe,
    mix,
    scalars,
    vectors,
    d_scalars,
    d_vectors,
    d_key,
    d_shift,
    d_query,
    d_probe,
    d_mix,
    count,
    k: tl.constexpr,
    width: tl.constexpr,
    rows: tl.constexpr,
    channels: tl.constexpr,
):
    """The names are those of `kernels.edges.convolve_gradient`. `d_mix` has a part for each row."""
    i, exists, c = _place(count, rows, channels)
    receiver = _receiver(shift, query, probe, mix, i, c, width)
    u, twice = receiver[2], 2 * receiver[3]
    summed = tl.load(scalars + i * width + c) / _GAIN
    gx, gy, gz = _triple(d_vectors, i, c, width)
    gx, gy, gz = gx / (1 + summed), gy / (1 + summed), gz / (1 + summed)
    out = _triple(vectors, i, c, width)
    g_sum = tl.load(d_scalars + i * width + c) * _GAIN - gx * out[0] - gy * out[1] - gz * out[2]
    zero = tl.zeros((rows, channels), tl.float32)
    t, tx, ty, tz, m0, m1, m2, m3 = zero, zero, zero, zero, zero, zero, zero, zero
    for n in range(k):
        j, weight, x, y, z, seen, value = _edge(
            senders, edges, key, shift, receiver, i, n, c, k, width
        )
        active = tl.where(value > 0, weight, 0)
        e, g = active * value, active * (g_sum + gx * x + gy * y + gz * z)
        dx, dy = e * gx + g * (u[0] + twice * x), e * gy + g * (u[1] + twice * y)
        tl.atomic_add(d_key + j * width + c, g, exists, "relaxed")
        _add_triple(d_shift, j, c, width, dx, dy, e * gz + g * (u[2] + twice * z), exists)
        t, tx, ty, tz = t + g, tx + g * x, ty + g * y, tz + g * z
        m0 += g * (x * x + y * y + z * z)
        m1, m2, m3 = m1 + g * seen[0], m2 + g * seen[1], m3 + g * seen[2]
    dx, dy = summed * gx + t * u[0] + twice * tx, summed * gy + t * u[1] + twice * ty
    _add_triple(d_shift, i, c, width, -dx, -dy, -(summed * gz + t * u[2] + twice * tz), exists)
    tl.store(d_query + i * width + c, t, exists)
    _store_triple(d_probe, i, c, width, tx, ty, tz, exists)
    tl.store(d_mix + 4 * i * width + c, m0, exists)
    _store_triple(d_mix + (i + 1) * width, i, c, width, m1, m2, m3, exists)
