"""Message passing on the neighbour graph, fused so that no edge's channels are ever stored.

In each channel, point i sees neighbour j at  d = (p_j - p_i) / scale + shift_j - shift_i,  and

    e = w_ij relu(key_j + query_i + d . (probe_i + mix_0 d) + mix_1..3 . invariants_ij)

where w_ij is the edge's weight, and the invariants are its length and its two heights in `fits`.
`key` and `query` are [n, E], `shift` and `probe` [n, 3, E], and `mix` [4, E].

The aggregates are the scalar  sum(e) / 8  and the vector  sum(e d) / (1 + sum(e)).
"""

from typing import Any

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, keep, load, maximum, peek, prefetch, splat, store
from planish.points.kernels.fits import EDGE_ROWS, HEIGHT, LENGTH, OFFSET, RESIDUAL

MIX_ROWS = 4
GAIN = 0.125
_AHEAD = 200  # rows. Most of a point's neighbours are nearer than this in spatial order


@inline
def _fetch(array: Array, row: int, size: int) -> None:
    for at in range(row * size, (row + 1) * size, LANES):
        prefetch(array, at)


@inline
def _triple(array: Array, row: int, width: int, c: int) -> Any:
    """x, y and z of the 16 channels from `c` on, in a flat array of vectors [n, 3, width]."""
    at = 3 * row * width + c
    return load(array, at), load(array, at + width), load(array, at + 2 * width)


@inline
def _store_triple(array: Array, row: int, width: int, c: int, x: Any, y: Any, z: Any) -> None:
    at = 3 * row * width + c
    store(array, at, x)
    store(array, at + width, y)
    store(array, at + 2 * width, z)


@inline
def _add_triple(array: Array, row: int, width: int, c: int, x: Any, y: Any, z: Any) -> None:
    old = _triple(array, row, width, c)
    _store_triple(array, row, width, c, old[0] + x, old[1] + y, old[2] + z)


@inline
def _mix(mix: Array, width: int, c: int) -> Any:
    return (load(mix, c), *_triple(mix, 0, width, width + c))


@inline
def _edge(edges: Array, at: int, k: int, other: Any, own: Any, base: Any, u: Any, mix: Any) -> Any:
    """One edge's d, and its value before the rectifier."""
    x = other[0] - own[0] + peek(edges, at + OFFSET * k)
    y = other[1] - own[1] + peek(edges, at + (OFFSET + 1) * k)
    z = other[2] - own[2] + peek(edges, at + (OFFSET + 2) * k)
    value = base + mix[1] * peek(edges, at + LENGTH * k)
    value = value + mix[2] * peek(edges, at + HEIGHT * k) + mix[3] * peek(edges, at + RESIDUAL * k)
    value = value + x * (u[0] + mix[0] * x) + y * (u[1] + mix[0] * y) + z * (u[2] + mix[0] * z)
    return x, y, z, value


@kernel
def convolve(
    first: int,
    neighbours: Array,
    edges: Array,
    key: Array,
    shift: Array,
    query: Array,
    probe: Array,
    mix: Array,
    scalars: Array,
    vectors: Array,
) -> None:
    """The graph, `key` and `shift` hold all rows, and the other flat arrays those from `first`."""
    k, width = neighbours.shape[1], len(mix) // MIX_ROWS
    for row in range(len(query) // width):
        i = first + row
        _fetch(edges, i + 4, EDGE_ROWS * k)
        _fetch(key, i + _AHEAD, width)
        _fetch(shift, i + _AHEAD, 3 * width)
        for c in range(0, width, LANES):
            m, u = _mix(mix, width, c), _triple(probe, row, width, c)
            own, own_query = _triple(shift, i, width, c), load(query, row * width + c)
            summed = sx = sy = sz = splat(0)
            for n in range(k):
                j, at = peek(neighbours, i * k + n), i * EDGE_ROWS * k + n
                base = own_query + load(key, j * width + c)
                x, y, z, value = _edge(edges, at, k, _triple(shift, j, width, c), own, base, u, m)
                e = maximum(value, 0) * peek(edges, at)
                summed, sx, sy, sz = summed + e, sx + e * x, sy + e * y, sz + e * z
            store(scalars, row * width + c, summed * GAIN)
            share = 1 / (1 + summed)
            _store_triple(vectors, row, width, c, sx * share, sy * share, sz * share)


@kernel
def convolve_gradient(
    neighbours: Array,
    edges: Array,
    inputs: Any,
    outputs: Any,
    output_gradients: Any,
    gradients: Any,
) -> None:
    """Add the gradients of `convolve` over all rows to `gradients`, in the order of its inputs.

    Reverse mode by hand. For each edge, `g` is the gradient of its value before the rectifier, and
    `dx`, `dy`, `dz` that of its d. `t` sums g, `tx`... sum g d, and `m0`... are the rows of `mix`.
    """
    key, shift, query, probe, mix = inputs
    d_key, d_shift, d_query, d_probe, d_mix = gradients
    k, width = neighbours.shape[1], key.shape[1]
    for row in range(len(neighbours)):
        for c in range(0, width, LANES):
            m, u = _mix(mix, width, c), _triple(probe, row, width, c)
            own, own_query = _triple(shift, row, width, c), load(query, row * width + c)
            share = 1 / (1 + load(outputs[0], row * width + c) * (1 / GAIN))
            out = _triple(outputs[1], row, width, c)
            gx, gy, gz = _triple(output_gradients[1], row, width, c)
            gx, gy, gz = gx * share, gy * share, gz * share
            g_sum = load(output_gradients[0], row * width + c) * GAIN
            g_sum -= gx * out[0] + gy * out[1] + gz * out[2]
            t = tx = ty = tz = m0 = m1 = m2 = m3 = summed = splat(0)
            for n in range(k):
                j, at = peek(neighbours, row * k + n), row * EDGE_ROWS * k + n
                base = own_query + load(key, j * width + c)
                x, y, z, value = _edge(edges, at, k, _triple(shift, j, width, c), own, base, u, m)
                active = keep(splat(0) < value, splat(peek(edges, at)))
                e, g = active * value, active * (g_sum + gx * x + gy * y + gz * z)
                store(d_key, j * width + c, load(d_key, j * width + c) + g)
                twice = 2 * m[0]
                dx = e * gx + g * (u[0] + twice * x)
                dy = e * gy + g * (u[1] + twice * y)
                dz = e * gz + g * (u[2] + twice * z)
                _add_triple(d_shift, j, width, c, dx, dy, dz)
                summed, t, tx, ty, tz = summed + e, t + g, tx + g * x, ty + g * y, tz + g * z
                m0 += g * (x * x + y * y + z * z)
                m1 += g * peek(edges, at + LENGTH * k)
                m2 += g * peek(edges, at + HEIGHT * k)
                m3 += g * peek(edges, at + RESIDUAL * k)
            dx = summed * gx + t * u[0] + 2 * m[0] * tx
            dy = summed * gy + t * u[1] + 2 * m[0] * ty
            dz = summed * gz + t * u[2] + 2 * m[0] * tz
            _add_triple(d_shift, row, width, c, 0 - dx, 0 - dy, 0 - dz)
            store(d_query, row * width + c, t)
            _store_triple(d_probe, row, width, c, tx, ty, tz)
            store(d_mix, c, load(d_mix, c) + m0)
            _add_triple(d_mix, 0, width, width + c, m1, m2, m3)
