"""Per-point arithmetic of the network, on float32 rows whose width is a multiple of 16.

The matrix product is ours because BLAS cannot fuse the sum and the rectifier into it, and because
a row's result must not depend on which block or thread it falls in. The kernels take flat arrays.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.jit import inline, kernel
from planish.core.simd import AVX512, LANES, load, maximum, minimum, peek, splat, store

_ROWS = 6  # twelve accumulators: two vectors a row with AVX-512, or one in two halves with AVX2


@inline
def _six(array: Array, rows: Any, step: int, column: int) -> Any:
    r0, r1, r2, r3, r4, r5 = rows
    return (
        load(array, r0 * step + column),
        load(array, r1 * step + column),
        load(array, r2 * step + column),
        load(array, r3 * step + column),
        load(array, r4 * step + column),
        load(array, r5 * step + column),
    )


@inline
def _accumulate(sums: Any, x: Array, rows: Any, step: int, at: int, w: Any) -> Any:
    r0, r1, r2, r3, r4, r5 = rows
    return (
        sums[0] + w * peek(x, r0 * step + at),
        sums[1] + w * peek(x, r1 * step + at),
        sums[2] + w * peek(x, r2 * step + at),
        sums[3] + w * peek(x, r3 * step + at),
        sums[4] + w * peek(x, r4 * step + at),
        sums[5] + w * peek(x, r5 * step + at),
    )


@inline
def _finish(out: Array, rows: Any, step: int, column: int, sums: Any, floor: float) -> None:
    for r in range(_ROWS):
        store(out, rows[r] * step + column, maximum(floor, sums[r]))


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
) -> None:
    """out = max(start + x w, floor), where x[i, k] lies at i * row_step + k * depth_step.

    `start` has a row for each row of `out`, which it may be, or one row for all.
    """
    depth = len(w) // width
    last = out.size // width - 1
    start_step = width if start.size == out.size else 0
    for i in range(0, last + 1, _ROWS):
        rows = (
            i,
            min(i + 1, last),
            min(i + 2, last),
            min(i + 3, last),
            min(i + 4, last),
            min(i + 5, last),
        )
        paired = width // (2 * LANES) * 2 * LANES if AVX512 else 0
        for c in range(0, paired, 2 * LANES):
            left, right = _six(start, rows, start_step, c), _six(start, rows, start_step, c + LANES)
            for k in range(depth):
                at = k * depth_step
                left = _accumulate(left, x, rows, row_step, at, load(w, k * width + c))
                right = _accumulate(right, x, rows, row_step, at, load(w, k * width + c + LANES))
            _finish(out, rows, width, c, left, floor)
            _finish(out, rows, width, c + LANES, right, floor)
        for c in range(paired, width, LANES):
            sums = _six(start, rows, start_step, c)
            for k in range(depth):
                sums = _accumulate(sums, x, rows, row_step, k * depth_step, load(w, k * width + c))
            _finish(out, rows, width, c, sums, floor)


_ZEROS = np.zeros(1024, np.float32)


def linear(x: Array, w: Array, add: Array | None = None, relu: bool = False) -> Array:
    """`add` + `x` `w` over the last axis of `x`, optionally rectified."""
    depth, width = w.shape
    out, start = aligned(*x.shape[:-1], width), _ZEROS[:width] if add is None else add.ravel()
    product(x.ravel(), depth, 1, w.ravel(), width, start, 0.0 if relu else -np.inf, out.ravel())
    return out


@kernel
def correlate(x: Array, g: Array, out: Array) -> None:
    """Add x' g to `out`, which is the gradient of `linear` for its weights."""
    (inputs, outputs), flat = out.shape, out.ravel()
    for i in range(0, len(g) // outputs, 96):  # runs that stay in the first-level cache
        run = g[i * outputs : (i + 96) * outputs]
        product(x[i * inputs :], 1, inputs, run, outputs, flat, -np.inf, flat)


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
def _expm1(x: Any) -> Any:
    """exp(x) - 1 for |x| up to 18: a series at x / 32, then five doublings."""
    x = x * (1 / 32)
    y = x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120))))
    for _ in range(5):
        y = y * (y + 2)
    return y


@inline
def hyperbolic_tangent(x: Any) -> Any:
    y = _expm1(2 * minimum(maximum(x, -9), 9))
    return y / (y + 2)


@kernel
def tanh(x: Array, out: Array) -> None:
    for at in range(0, len(x), LANES):
        store(out, at, hyperbolic_tangent(load(x, at)))


@kernel
def exp(x: Array, gain: float, out: Array) -> None:
    """exp(gain * x), for exponents between -2 and 2."""
    for at in range(0, len(x), LANES):
        store(out, at, 1 + _expm1(load(x, at) * gain))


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
