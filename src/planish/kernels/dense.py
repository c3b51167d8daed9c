"""Per-point arithmetic of the network, on float32 rows whose width is a multiple of 16.

The matrix product is ours because BLAS cannot fuse the sum and the rectifier into it, and because
a row's result must not depend on which block or thread it falls in.
"""

from typing import Any

import numpy as np

from planish.arrays import Array
from planish.kernels.jit import inline, kernel
from planish.kernels.simd import AVX512, LANES, load, maximum, peek, splat, store

_ROWS = 6  # twelve accumulators: two vectors a row with AVX-512, or one in two halves with AVX2


def aligned(*shape: int) -> Array:
    """An empty float32 array that starts on a cache line, so that no vector straddles two."""
    size = 1
    for length in shape:
        size *= length
    return _aligned(size).reshape(shape)


@kernel
def _aligned(size: int) -> Array:
    memory = np.empty(size + LANES, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + size]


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
    start: Array,
    floor: float,
    out: Array,
) -> None:
    """out = max(start + x w, floor), where x[i, k] lies at i * row_step + k * depth_step.

    `start` has a row for each row of `out`, which it may be, or one row for all.
    """
    depth, width = w.shape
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


def linear(
    x: Array, w: Array, add: Array | None = None, relu: bool = False, out: Array | None = None
) -> Array:
    """`add` + `x` `w` over the last axis of `x`, optionally rectified."""
    if out is None:
        out = aligned(*x.shape[:-1], w.shape[1])
    start = _ZEROS[: w.shape[1]] if add is None else add.ravel()
    product(x.ravel(), x.shape[-1], 1, w, start, 0.0 if relu else -np.inf, out.ravel())
    return out


@kernel
def dot(a: Array, b: Array) -> Array:
    """out[i, c] = the dot product of the vectors a[i, :, c] and b[i, :, c]."""
    width = a.shape[2]
    out = _aligned(len(a) * width)
    for i in range(len(a)):
        for c in range(0, width, LANES):
            summed = splat(0)
            for axis in range(3):
                at = (3 * i + axis) * width + c
                summed += load(a, at) * load(b, at)
            store(out, i * width + c, summed)
    return out.reshape(len(a), width)


@kernel
def stretch(vectors: Array, factors: Array) -> Array:
    """out[i, :, c] = vectors[i, :, c] * factors[i, c]."""
    width = vectors.shape[2]
    out = _aligned(vectors.size)
    for i in range(len(vectors)):
        for c in range(0, width, LANES):
            factor = load(factors, i * width + c)
            for axis in range(3):
                at = (3 * i + axis) * width + c
                store(out, at, load(vectors, at) * factor)
    return out.reshape(vectors.shape)


@kernel
def project(planes: Array, vectors: Array) -> Array:
    """out[i] = vectors[i, :, 0] + planes[i] vectors[i, :, 1]."""
    out = np.empty((len(vectors), 3), np.float32)
    for i in range(len(vectors)):
        for axis in range(3):
            out[i, axis] = vectors[i, axis, 0]
            for other in range(3):
                out[i, axis] += planes[i, axis, other] * vectors[i, other, 1]
    return out


@kernel
def correlate(x: Array, g: Array) -> Array:
    """x' g with all axes but the last taken as rows: the gradient of `linear` for its weights."""
    inputs, outputs = x.shape[-1], g.shape[-1]
    flat, rows = x.ravel(), g.reshape(-1, outputs)
    out = _aligned(inputs * outputs)
    out[:] = 0
    for i in range(0, len(rows), 96):  # runs that stay in the first-level cache
        product(flat[i * inputs :], 1, inputs, rows[i : i + 96], out, -np.inf, out)
    return out.reshape(inputs, outputs)
