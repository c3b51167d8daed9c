"""A SIMD vector of 16 lanes as a Numba type, with intrinsics that emit LLVM's vector instructions.

LLVM's loop vectoriser does not keep accumulators in registers across an outer loop, which is what
the network's kernels need. This type does, and LLVM maps it to AVX-512, AVX2 or NEON registers. The
operators work lane by lane, and a scalar on either side is broadcast. The instructions are those of
the LLVM Language Reference, and `@intrinsic` is Numba's low-level extension API: each function
takes a typing context and its arguments' types, and returns a signature and a code generator.

Offsets count elements from the start of a contiguous array, and are not checked.
"""

import operator
from itertools import chain
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
AVX512, _AVX2 = "+avx512f" in _FEATURES, "+avx2" in _FEATURES
REGISTER = 16 if AVX512 else 8  # lanes, for loops that would otherwise run out of registers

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


def _lanes(numbers: Any) -> Any:
    return ir.VectorType(_INT, len(numbers))(list(numbers))


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    """A vector of those `lanes` of `value`."""
    return builder.shuffle_vector(value, value, _lanes(lanes))


def broadcast(builder: Any, number: Any, lanes: int = LANES) -> Any:
    """An LLVM vector with `number` in every lane."""
    single = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, _INT(0))
    return _shuffle(builder, single, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """`value`, of Numba type `source`, as a `vector`: a scalar is copied to every lane."""
    if isinstance(source, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, source, vector.dtype), vector.lanes)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """A pointer to `pointee` at element `args[1]` of the array `args[0]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, whose return type is `result`."""
    declared = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def _generator(emit: Any) -> Any:
    """Generates code for two operands, of which one may be a plain number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(each for each in signature.args if isinstance(each, Vector))
        operands = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *each, vector) for each in operands))

    return generate


def _lanewise(emit: Any) -> Any:
    """An intrinsic of two such operands."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        return (a if isinstance(a, Vector) else b)(a, b), _generator(emit)

    return function


def _overload(symbol: Any, emit: Any, element: Any = None) -> None:
    """Make the operator `symbol` emit an instruction if either operand is a vector.

    The result's lanes are of the type `element`, or else of the operands'. Numba's `overload` would
    compile a function for each pair of types.
    """

    @type_callable(symbol)
    def _(_: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            vector = a if isinstance(a, Vector) else b
            if not isinstance(vector, Vector):
                return None
            return vector if element is None else Vector(element, vector.lanes)

        return typer

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *operands)(_generator(emit))


def _is_whole(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Any:
    """The LLVM instruction `name`, which may be contracted into a fused multiply-add."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _is_whole(a):
            return getattr(builder, name.removeprefix("f"))(a, b)
        return getattr(builder, name)(a, b, flags=["contract"])

    return emit


def _less(builder: Any, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if _is_whole(a) else builder.fcmp_ordered)("<", a, b)


for _name, _symbols in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul,),
    "fdiv": (operator.truediv,),
}.items():
    for _symbol in _symbols:
        _overload(_symbol, _arithmetic(_name))
_overload(operator.lt, _less, types.boolean)
_overload(operator.ne, lambda builder, a, b: builder.icmp_signed("!=", a, b), types.boolean)  # ints
_overload(operator.and_, lambda builder, a, b: builder.and_(a, b))  # masks

maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Broadcast a scalar to 16 float32 lanes."""
    vector = Vector(types.float32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], signature.args[0], vector)

    return vector(number), generate


@intrinsic
def zeros_like(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0].type(None)

    return vector(vector), generate


@intrinsic
def add_each(_: Any, a: Any, b: Any) -> Any:
    """The elementwise sum of two tuples of vectors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, each) for each in args), strict=True)
        return context.make_tuple(builder, a, [_arithmetic("fadd")(builder, *p) for p in pairs])

    return a(a, a), generate


@intrinsic
def floats_at(_: Any, address: Any, count: Any) -> Any:
    """A float32 array over that memory. `numba.carray` would slow the start, by what it imports."""
    kind = types.float32[::1]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), args[1].type(4)
        array.data = builder.inttoptr(args[0], ir.FloatType().as_pointer())
        array.nitems, array.shape = args[1], cgutils.pack_array(builder, [args[1]])
        array.itemsize, array.strides = size, cgutils.pack_array(builder, [size])
        return array._getvalue()

    return kind(types.intp, types.intp), generate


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
load_eight = _loader(8)  # this and the next do not mix with vectors of 16
load_register = _loader(REGISTER)


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """The concatenation of a power of two of equal vectors."""
    while len(vectors) > 1:
        lanes = _lanes(range(2 * vectors[0].type.count))
        vectors = [builder.shuffle_vector(*pair, lanes) for pair in _pairs(vectors)]
    return vectors[0]


def _pairs(items: list[Any]) -> Any:
    return zip(items[::2], items[1::2], strict=True)


@intrinsic
def gather_rows(_: Any, table: Any, rows: Any, offset: Any, origin: Any) -> Any:
    """The four columns of 16 rows of `table` [n, 4], less the four numbers `origin`, as float32.

    The rows are listed in `rows` from `offset` on. Loading whole rows and transposing them is
    several times as fast as the processor's gather.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_type = context.get_value_type(Vector(table.dtype, 4))
        data = context.make_array(table)(context, builder, args[0]).data
        listed = context.make_array(rows)(context, builder, args[1]).data
        data, listed = builder.bitcast(data, row_type.as_pointer()), builder.gep(listed, [args[2]])
        zero = row_type(None)
        for axis, value in enumerate(cgutils.unpack_tuple(builder, args[3])):
            zero = builder.insert_element(zero, value, _INT(axis))
        numbers = (builder.load(builder.gep(listed, [_INT(lane)])) for lane in range(LANES))
        found = _joined(builder, [builder.load(builder.gep(data, [n]), align=4) for n in numbers])
        found = builder.fsub(found, _joined(builder, [zero] * LANES))
        if table.dtype == types.float64:
            found = builder.fptrunc(found, ir.VectorType(ir.FloatType(), 4 * LANES))
        columns = [_shuffle(builder, found, range(axis, 4 * LANES, 4)) for axis in range(4)]
        return context.make_tuple(builder, signature.return_type, columns)

    columns = types.UniTuple(Vector(types.float32), 4)
    return columns(table, rows, types.intp, types.UniTuple(table.dtype, 4)), generate


@intrinsic
def totals(_: Any, array: Any, offset: Any) -> Any:
    """The sums of 16 consecutive runs of `REGISTER` elements, at a third of the cost of `total`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args, ir.VectorType(ir.FloatType(), LANES))
        sums = [builder.load(builder.gep(first, [_INT(i)]), align=4) for i in range(REGISTER)]
        halves = [_lanes(range(start, 2 * LANES, 2)) for start in (0, 1)]
        while len(sums) > 1:
            sums = [
                builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves))
                for pair in _pairs(sums)
            ]
        return sums[0]

    return Vector(types.float32)(array, offset), generate


@intrinsic
def peek(_: Any, array: Any, offset: Any) -> Any:
    """The one element at `offset`, without the cost of NumPy's negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, element))

    return array.dtype(array, offset), generate


@intrinsic
def poke(_: Any, array: Any, offset: Any, number: Any) -> Any:
    """Write one element, as `peek` reads it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type))

    return types.void(array, offset, array.dtype), generate


@intrinsic
def fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    """Add to the first element of `counter` atomically, and give what it held before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, args[1], "monotonic")

    return counter.dtype(counter, counter.dtype), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the cache line at `address`, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch", ir.VoidType(), line, _FOR_READING, _LOCALITY, _DATA_CACHE)

    return types.void(types.intp), generate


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
def select(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` where `mask` is set, and `b` elsewhere. `a` may be a plain number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], _as_vector(context, builder, args[1], a, b), args[2])

    return b(mask, a, b), generate


def _conversion(instruction: str, element: Any) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(
                args[0], context.get_value_type(signature.return_type)
            )

        return Vector(element)(vector), generate

    return function


single, double = _conversion("fptrunc", types.float32), _conversion("fpext", types.float64)


def _elementary(name: str) -> Any:
    """The LLVM intrinsic `name`, of each float32 lane."""

    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(builder, f"llvm.{name}.v{LANES}f32", args[0].type, args[0])

        return vector(Vector(types.float32)), generate

    return function


sqrt, log = _elementary("sqrt"), _elementary("log")


@intrinsic
def sequence(_: Any, start: Any) -> Any:
    """The int32 vector `start`, `start` + 1, ..."""
    vector = Vector(types.int32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _as_vector(context, builder, args[0], signature.args[0], vector)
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
def count_true(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _population(builder, args[0])

    return types.intp(mask), generate


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


def _population(builder: Any, mask: Any) -> Any:
    return builder.ctpop(_bits(builder, mask))


def _compress_eight(builder: Any, value: Any, mask: Any) -> Any:
    """Eight 32-bit lanes, with those of the `mask` moved to the front.

    AVX2 has no instruction for it, so a table gives the permutation for each of the 256 masks.
    """
    orders = (sorted(range(8), key=lambda lane: ~bits >> lane & 1) for bits in range(256))
    table = cgutils.global_constant(
        builder, "compress", cgutils.make_bytearray(bytes(chain.from_iterable(orders)))
    )
    rows = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    row = builder.gep(rows, [_bits(builder, mask)])
    words = ir.VectorType(_INT, 8)
    order = builder.zext(builder.load(row, align=1), words)
    return _call(builder, "llvm.x86.avx2.permd", words, builder.bitcast(value, words), order)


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
            return builder.add(end, _population(builder, chosen))
        if _AVX2:
            for lanes in (range(8), range(8, 16)):
                half, picked = _shuffle(builder, value, lanes), _shuffle(builder, chosen, lanes)
                packed = _compress_eight(builder, half, picked)
                place = _address(context, builder, signature, (args[0], end), packed.type)
                builder.store(packed, place, align=4)
                end = builder.add(end, _population(builder, picked))
            return end
        for lane in map(_INT, range(LANES)):
            place = _address(context, builder, signature, (args[0], end), value.type.element)
            builder.store(builder.extract_element(value, lane), place)
            end = builder.add(end, builder.zext(builder.extract_element(chosen, lane), end.type))
        return end

    return types.intp(array, types.intp, Vector(array.dtype), mask), generate
