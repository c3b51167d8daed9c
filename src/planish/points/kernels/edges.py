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
from planish.core.simd import REGISTER, keep, maximum, peek, store, zeros_like
from planish.core.simd import load_register as load
from planish.points.kernels.fits import EDGE_ROWS, HEIGHT, LENGTH, OFFSET, RESIDUAL
from planish.points.kernels.prefetching import fetch

MIX_ROWS = 4
GAIN = 0.125


@inline
def _triple(array: Array, row: int, width: int, c: int) -> Any:
    """x, y and z of a register's channels from `c` on, in a flat array of vectors [n, 3, width]."""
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
def _centred(query: Any, u: Any, own: Any, square: Any) -> Any:
    """The `query` and probe `u` that give the same value at t = d + `own` as those give at d."""
    x, y, z = u[0] - square * own[0], u[1] - square * own[1], u[2] - square * own[2]
    query = query - own[0] * x - own[1] * y - own[2] * z
    return query, (x - square * own[0], y - square * own[1], z - square * own[2])


@inline
def _edge(edges: Array, at: int, k: int, other: Any, key: Any, q: Any, u: Any, mix: Any) -> Any:
    """One edge's t = d + shift_i, and its value before the rectifier. See `_centred`."""
    x = other[0] + peek(edges, at + OFFSET * k)
    y = other[1] + peek(edges, at + (OFFSET + 1) * k)
    z = other[2] + peek(edges, at + (OFFSET + 2) * k)
    value = q + mix[1] * peek(edges, at + LENGTH * k)
    value = value + mix[2] * peek(edges, at + HEIGHT * k) + mix[3] * peek(edges, at + RESIDUAL * k)
    key = key + x * (u[0] + mix[0] * x) + y * (u[1] + mix[0] * y) + z * (u[2] + mix[0] * z)
    return x, y, z, value + key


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
    queue: Array | None,
) -> None:
    """The graph, `key` and `shift` hold all rows, and the other flat arrays those from `first`."""
    k, width = neighbours.shape[1], len(mix) // MIX_ROWS
    for row in range(len(query) // width):
        i = first + row
        for c in range(0, width, REGISTER):
            fetch(queue, k // 2)
            m, own = _mix(mix, width, c), _triple(shift, i, width, c)
            q, u = _centred(load(query, row * width + c), _triple(probe, row, width, c), own, m[0])
            summed = sx = sy = sz = zeros_like(q)
            for n in range(k):
                j, at = peek(neighbours, i * k + n), i * EDGE_ROWS * k + n
                other = _triple(shift, j, width, c)
                x, y, z, value = _edge(edges, at, k, other, load(key, j * width + c), q, u, m)
                e = maximum(value, 0) * peek(edges, at)
                summed, sx, sy, sz = summed + e, sx + e * x, sy + e * y, sz + e * z
            store(scalars, row * width + c, summed * GAIN)
            sx, sy, sz = sx - summed * own[0], sy - summed * own[1], sz - summed * own[2]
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
        for c in range(0, width, REGISTER):
            m, own = _mix(mix, width, c), _triple(shift, row, width, c)
            own_probe = _triple(probe, row, width, c)
            q, u = _centred(load(query, row * width + c), own_probe, own, m[0])
            share = 1 / (1 + load(outputs[0], row * width + c) * (1 / GAIN))
            out = _triple(outputs[1], row, width, c)
            gx, gy, gz = _triple(output_gradients[1], row, width, c)
            gx, gy, gz, twice = gx * share, gy * share, gz * share, 2 * m[0]
            g_sum = load(output_gradients[0], row * width + c) * GAIN
            g_sum -= gx * (out[0] + own[0]) + gy * (out[1] + own[1]) + gz * (out[2] + own[2])
            zero = t = tx = ty = tz = m0 = m1 = m2 = m3 = zeros_like(q)
            for n in range(k):
                j, at = peek(neighbours, row * k + n), row * EDGE_ROWS * k + n
                other = _triple(shift, j, width, c)
                x, y, z, value = _edge(edges, at, k, other, load(key, j * width + c), q, u, m)
                active = keep(zero < value, zero + peek(edges, at))
                e, g = active * value, active * (g_sum + gx * x + gy * y + gz * z)
                store(d_key, j * width + c, load(d_key, j * width + c) + g)
                dx = e * gx + g * (u[0] + twice * x)
                dy = e * gy + g * (u[1] + twice * y)
                dz = e * gz + g * (u[2] + twice * z)
                _add_triple(d_shift, j, width, c, dx, dy, dz)
                t, tx, ty, tz = t + g, tx + g * x, ty + g * y, tz + g * z
                m0 += g * (x * x + y * y + z * z)
                m1 += g * peek(edges, at + LENGTH * k)
                m2 += g * peek(edges, at + HEIGHT * k)
                m3 += g * peek(edges, at + RESIDUAL * k)
            m0 -= own[0] * tx + own[1] * ty + own[2] * tz  # from sums over t to sums over d
            tx, ty, tz = tx - t * own[0], ty - t * own[1], tz - t * own[2]
            m0 -= own[0] * tx + own[1] * ty + own[2] * tz
            summed = load(outputs[0], row * width + c) * (1 / GAIN)
            dx = summed * gx + t * own_probe[0] + twice * tx
            dy = summed * gy + t * own_probe[1] + twice * ty
            dz = summed * gz + t * own_probe[2] + twice * tz
            _add_triple(d_shift, row, width, c, 0 - dx, 0 - dy, 0 - dz)
            store(d_query, row * width + c, t)
            _store_triple(d_probe, row, width, c, tx, ty, tz)
            store(d_mix, c, load(d_mix, c) + m0)
            _add_triple(d_mix, 0, width, width + c, m1, m2, m3)
