"""Per-point arithmetic of the network, on float32 rows whose width is a multiple of 16.

The matrix product is ours because BLAS cannot fuse the sum and the rectifier into it, and because
a row's result must not depend on which block or thread it falls in. The kernels take flat arrays.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.gemm import tile
from planish.core.jit import inline, kernel
from planish.core.simd import (
    AVX512,
    LANES,
    load,
    maximum,
    minimum,
    peek,
    splat,
    store,
)
from planish.points.kernels.prefetching import fetch

# Tiles fill 24 of AVX-512's 32 registers. Without it, one vector takes two of 16.
_ROWS = 8 if AVX512 else 6
_SINGLE_ROW, _ONE_WIDE, _TWO_WIDE, _THREE_WIDE = tile(1, 1), *(tile(_ROWS, n) for n in (1, 2, 3))


@kernel
def product(
    x: Array,
    row_step: int,
    depth_step: int,
    w: Array,
    width: int,
    start: Array,
    floor: float,
    out: Array,
    queue: Array | None,
) -> None:
    """out = max(start + x w, floor), where x[i, k] lies at i * row_step + k * depth_step.

    `start` has a row for each row of `out`, which it may be, or one row for all.
    Meanwhile, a `queue` of `prefetching` is worked off.
    """
    depth, rows = len(w) // width, out.size // width
    start_step = width if start.size == out.size else 0
    matrices = (x, row_step, depth_step), (w, width), (start, start_step), (out, width)
    for i in range(0, rows - _ROWS + 1, _ROWS):
        c = 0
        while c < width:
            vectors = min((width - c) // LANES, 3) if AVX512 else 1
            fetch(queue, depth * vectors // 4)
            if AVX512 and vectors == 3:
                _THREE_WIDE((i, c), depth, matrices, floor)
            elif AVX512 and vectors == 2:
                _TWO_WIDE((i, c), depth, matrices, floor)
            else:
                _ONE_WIDE((i, c), depth, matrices, floor)
            c += vectors * LANES
    for i in range(rows - rows % _ROWS, rows):
        for c in range(0, width, LANES):
            _SINGLE_ROW((i, c), depth, matrices, floor)


_ZEROS = np.zeros(1024, np.float32)


def linear(x: Array, w: Array, add: Array | None = None, relu: bool = False) -> Array:
    """`add` + `x` `w` over the last axis of `x`, optionally rectified."""
    depth, width = w.shape
    out, start = aligned(*x.shape[:-1], width), _ZEROS[:width] if add is None else add.ravel()
    floor = 0.0 if relu else -np.inf
    product(x.ravel(), depth, 1, w.ravel(), width, start, floor, out.ravel(), None)
    return out


@kernel
def correlate(x: Array, g: Array, out: Array) -> None:
    """Add x' g to `out`, which is the gradient of `linear` for its weights."""
    (inputs, outputs), flat = out.shape, out.ravel()
    for i in range(0, len(g) // outputs, 96):  # runs that stay in the first-level cache
        run = g[i * outputs : (i + 96) * outputs]
        product(x[i * inputs :], 1, inputs, run, outputs, flat, -np.inf, flat, None)


@kernel
def dot(a: Array, b: Array, width: int, out: Array) -> None:
    """out[i, c] = the dot product of the vectors a[i, :, c] and b[i, :, c]."""
    for i in range(len(out) // width):
        for c in range(0, width, LANES):
            summed = splat(0)
            for axis in range(3):
                at = (3 * i + axis) * width + c
                summed += load(a, at) * load(b, at)
            store(out, i * width + c, summed)


@kernel
def stretch(vectors: Array, factors: Array, add: Array, width: int, out: Array) -> None:
    """out[i, :, c] = vectors[i, :, c] * factors[i, c], plus add[i, :, c] unless that is empty."""
    for i in range(len(factors) // width):
        for c in range(0, width, LANES):
            factor = load(factors, i * width + c)
            for axis in range(3):
                at = (3 * i + axis) * width + c
                start = load(add, at) if len(add) else splat(0)
                store(out, at, start + load(vectors, at) * factor)


@kernel
def scale(x: Array, factors: Array, out: Array) -> None:
    """out[i] = x[i] * factors[i], for one factor a row."""
    width = len(x) // len(factors)
    for i in range(len(factors)):
        for at in range(i * width, (i + 1) * width, LANES):
            store(out, at, load(x, at) * peek(factors, i))


@inline
def expm1(x: Any) -> Any:
    """exp(x) - 1 for |x| up to 18: a series at x / 32, then five doublings."""
    x = x * (1 / 32)
    y = x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120))))
    for _ in range(5):
        y = y * (y + 2)
    return y


@inline
def hyperbolic_tangent(x: Any) -> Any:
    y = expm1(2 * minimum(maximum(x, -9), 9))
    return y / (y + 2)


@kernel
def tanh(x: Array, out: Array) -> None:
    for at in range(0, len(x), LANES):
        store(out, at, hyperbolic_tangent(load(x, at)))


@kernel
def exp(x: Array, gain: float, out: Array) -> None:
    """exp(gain * x), for exponents between -2 and 2."""
    for at in range(0, len(x), LANES):
        store(out, at, 1 + expm1(load(x, at) * gain))


@kernel
def project(planes: Array, after: Array, before: Array, out: Array) -> None:
    """out[i] = change[i, :, 0] + planes[i] change[i, :, 1], where change is `after` - `before`.

    `planes` are symmetric matrices, as `formulas` lays them out.
    """
    width = len(after) // len(out)
    for row in range(len(out)):
        point, own = divmod(row, 3)
        move = peek(after, row * width) - peek(before, row * width)
        for axis in range(3):
            at = (3 * point + axis) * width + 1
            entry = peek(planes, 6 * point + (own if axis == own else own + axis + 2))
            move += entry * (peek(after, at) - peek(before, at))
        out[row] = move
