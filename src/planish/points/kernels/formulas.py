"""Arithmetic that is written once, and runs on SIMD vectors in kernels and on PyTorch's tensors.

A formula is an `inline` function of such values, so Python can call it too. A vector in
space is a tuple (x, y, z) of them, and a symmetric matrix a tuple (xx, yy, zz, xy, xz, yz). The
first argument of an elementary function is a plain number only in a kernel that works on float64.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from planish.core import simd
from planish.core.jit import inline
from planish.points.kernels.dense import expm1, hyperbolic_tangent

type Value = Any  # a SIMD vector or a tensor
type Values = Any  # a tuple of them


def _in_kernels[F: Callable[..., Any]](on_vectors: Any, on_numbers: Any = None) -> Callable[[F], F]:
    """Kernels run one of these in place of the decorated function, by its first argument."""

    def choose(first: Any, *_: Any) -> Any:
        return on_vectors if isinstance(first, simd.Vector) else on_numbers

    def register(function: F) -> F:
        overload(function, {"forceinline": True}, strict=False)(choose)
        return function

    return register


@_in_kernels(lambda x: simd.sqrt(x), lambda x: math.sqrt(x))
def sqrt(x: Value) -> Value:
    return x.sqrt()


@_in_kernels(lambda x: simd.log(x))
def log(x: Value) -> Value:
    return x.log()


@_in_kernels(lambda x: expm1(x) + 1)
def exp(x: Value) -> Value:
    return x.exp()


@_in_kernels(lambda x: hyperbolic_tangent(x))
def tanh(x: Value) -> Value:
    return x.tanh()


@_in_kernels(lambda x, y: simd.maximum(x, y), lambda x, y: max(x, y))
def maximum(x: Value, y: Value) -> Value:
    return x.clamp(min=y)


@_in_kernels(lambda x, y: simd.minimum(x, y), lambda x, y: min(x, y))
def minimum(x: Value, y: Value) -> Value:
    return x.clamp(max=y)


@_in_kernels(lambda mask, x, y: simd.select(mask, x, y), lambda mask, x, y: x if mask else y)
def where(mask: Value, x: Value, y: Value) -> Value:
    return x.where(mask, y)


@_in_kernels(lambda x: simd.double(x), lambda x: x)
def _double(x: Value) -> Value:
    return x.double()


@_in_kernels(lambda x: simd.single(x), lambda x: x)
def _single(x: Value) -> Value:
    return x.float()


@inline
def clip(x: Value, low: float, high: float) -> Value:
    return minimum(maximum(x, low), high)


@inline
def tent(x: Value, peak: float, width: float) -> Value:
    """1 at `peak`, falling to 0 at `width` from it."""
    return maximum(1 + minimum(x - peak, peak - x) * (1 / width), 0)


@inline
def four_least(least: Values, new: Value) -> Values:
    """The four `least` values so far, in rising order, with one more taken into account."""
    a, b, c, d = least
    return (
        minimum(a, new),
        minimum(b, maximum(a, new)),
        minimum(c, maximum(b, new)),
        minimum(d, maximum(c, new)),
    )


@inline
def dot(a: Values, b: Values) -> Value:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def length(v: Values) -> Value:
    return sqrt(dot(v, v))


@inline
def scaled(v: Values, factor: Value) -> Values:
    return v[0] * factor, v[1] * factor, v[2] * factor


@inline
def rows_of(m: Values) -> Values:
    return (m[0], m[3], m[4]), (m[3], m[1], m[5]), (m[4], m[5], m[2])


@inline
def apply(m: Values, v: Values) -> Values:
    """A symmetric matrix times a vector."""
    x, y, z = rows_of(m)
    return dot(x, v), dot(y, v), dot(z, v)


@inline
def inner(a: Values, b: Values) -> Value:
    """The Frobenius inner product of two symmetric matrices."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + 2 * (a[3] * b[3] + a[4] * b[4] + a[5] * b[5])


@inline
def unit_trace(m: Values) -> Values:
    f = 1 / (m[0] + m[1] + m[2])
    return f * m[0], f * m[1], f * m[2], f * m[3], f * m[4], f * m[5]


@inline
def square(m: Values) -> Values:
    x, y, z = rows_of(m)
    return dot(x, x), dot(y, y), dot(z, z), dot(x, y), dot(x, z), dot(y, z)


@inline
def _minor(a: Value, b: Value, c: Value, d: Value) -> Value:
    """a b - c d, in float64. For points along a line, float32 would leave only rounding."""
    return _single(_double(a) * _double(b) - _double(c) * _double(d))


@inline
def adjugate(m: Values) -> Values:
    a, b, c, d, e, f = m
    diagonal = _minor(b, c, f, f), _minor(a, c, e, e), _minor(a, b, d, d)
    return (*diagonal, _minor(e, f, d, c), _minor(d, f, e, b), _minor(d, e, a, f))


@inline
def normal_of(plane: Values) -> Values:
    """The unit vector n, of either sign, from a matrix close to n n', by power iteration."""
    x, y, z = rows_of(plane)
    second, third = x[0] < y[1], maximum(x[0], y[1]) < z[2]
    widest = (
        where(third, z[0], where(second, y[0], x[0])),
        where(third, z[1], where(second, y[1], x[1])),
        where(third, z[2], where(second, y[2], x[2])),
    )
    normal = apply(plane, apply(plane, apply(plane, widest)))
    return scaled(normal, 1 / length(normal))
