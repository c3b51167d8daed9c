"""A SIMD vector of 16 lanes as a Numba type, with intrinsics that emit LLVM's vector instructions.

LLVM's loop vectoriser does not keep accumulators in registers across an outer loop, which is what
the network's kernels need. This type does, and LLVM maps it to AVX-512, AVX2 or NEON registers. `+
- * / <` work lane by lane, and a scalar on either side is broadcast. The instructions are those of
the LLVM Language Reference, and `@intrinsic` is Numba's low-level extension API: each function
takes a typing context and its arguments' types, and returns a signature and a code generator.

Offsets count elements from the start of a contiguous array, and are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

_INT = ir.IntType(32)
# The operands of llvm.prefetch. Locality runs from 0 (none) to 3 (keep in the nearest cache).
_FOR_READING, _LOCALITY, _DATA_CACHE = _INT(0), _INT(2), _INT(1)


class Vector(types.Type):
    """Numba's type for `lanes` elements of `dtype` in a register."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    """A vector of those `lanes` of `value`."""
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """`value`, of Numba type `source`, as a `vector`: a scalar is copied to every lane."""
    if isinstance(source, Vector):
        return value
    number = context.cast(builder, value, source, vector.dtype)
    single = builder.insert_element(context.get_value_type(vector)(None), number, _INT(0))
    return _shuffle(builder, single, [0] * vector.lanes)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """A pointer to `pointee` at element `args[1]` of the array `args[0]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, whose return type is `result`."""
    declared = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def _lanewise(emit: Any, result: Any = None) -> Any:
    """An intrinsic of two operands, of which one may be a plain number."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = zip(args, signature.args, strict=True)
            return emit(
                builder, *(_broadcast(context, builder, *each, vector) for each in operands)
            )

        return (result or vector)(a, b), generate

    return function


def _overload(symbol: Any, function: Any) -> None:
    """Make the operator `symbol` call `function` if either operand is a vector."""

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: function(a, b)
        return None


def _arithmetic(name: str) -> Any:
    """The LLVM instruction `name`, which may be contracted into a fused multiply-add."""
    return _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))


for _name, _symbols in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul,),
    "fdiv": (operator.truediv,),
}.items():
    for _symbol in _symbols:
        _overload(_symbol, _arithmetic(_name))
_overload(
    operator.lt,
    _lanewise(lambda builder, a, b: builder.fcmp_ordered("<", a, b), Vector(types.boolean)),
)

maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Broadcast a scalar to 16 float32 lanes."""
    vector = Vector(types.float32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[0], signature.args[0], vector)

    return vector(number), generate


def _loader(lanes: int) -> Any:
    """An intrinsic for an unaligned load of `lanes` elements from `offset` on."""

    @intrinsic
    def function(_: Any, array: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return builder.load(_address(context, builder, signature, args, vector), align=4)

        return Vector(array.dtype, lanes)(array, offset), generate

    return function


load = _loader(LANES)
load_eight = _loader(8)  # for arithmetic and `store` alone


@intrinsic
def peek(_: Any, array: Any, offset: Any) -> Any:
    """The one element at `offset`, without the cost of NumPy's negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, element))

    return array.dtype(array, offset), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at `offset`, which may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        _call(
            builder, "llvm.prefetch", ir.VoidType(), address, _FOR_READING, _LOCALITY, _DATA_CACHE
        )

    return types.void(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the vector from `offset` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.void(array, offset, Vector(array.dtype, vector.lanes)), generate


@intrinsic
def keep(_: Any, mask: Any, vector: Any) -> Any:
    """Zero-masking: `vector` where `mask` is set, and zero elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], args[1].type(None))

    return vector(mask, vector), generate


@intrinsic
def single(_: Any, vector: Any) -> Any:
    """A float64 vector rounded to float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(signature.return_type))

    return Vector(types.float32)(vector), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each float32 lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", args[0].type, args[0])

    return vector(Vector(types.float32)), generate


@intrinsic
def sequence(_: Any, start: Any) -> Any:
    """The int32 vector `start`, `start` + 1, ..."""
    vector = Vector(types.int32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _broadcast(context, builder, args[0], signature.args[0], vector)
        return builder.add(first, first.type(list(range(LANES))))

    return vector(start), generate


def _reduction(combine: Any) -> Any:
    """An intrinsic for a horizontal reduction, which `combine`s halves until one lane is left."""

    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (half := value.type.count // 2) > 0:
                low, high = range(half), range(half, 2 * half)
                value = combine(
                    builder, _shuffle(builder, value, low), _shuffle(builder, value, high)
                )
            return builder.extract_element(value, _INT(0))

        return vector.dtype(vector), generate

    return function


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def append(_: Any, array: Any, offset: Any, vector: Any, mask: Any) -> Any:
    """Compress-store: pack the lanes that `mask` selects at `offset`. Returns the offset after.

    Up to 16 elements from `offset` on are overwritten, however few are selected.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, end, value, chosen = args
        if AVX512:
            kind = "i32" if vector.dtype == types.int32 else "f32"
            name = f"llvm.x86.avx512.mask.compress.v16{kind}"
            packed = _call(builder, name, value.type, value, value.type(None), chosen)
            builder.store(packed, _address(context, builder, signature, args, value.type), align=4)
            bits = builder.bitcast(chosen, ir.IntType(LANES))
            return builder.add(end, builder.zext(builder.ctpop(bits), end.type))
        for lane in map(_INT, range(LANES)):
            place = _address(context, builder, signature, (args[0], end), value.type.element)
            builder.store(builder.extract_element(value, lane), place)
            end = builder.add(end, builder.zext(builder.extract_element(chosen, lane), end.type))
        return end

    return types.intp(array, types.intp, Vector(array.dtype), mask), generate
