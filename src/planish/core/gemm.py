"""The micro-kernel of a matrix product, as in BLIS (Van Zee and van de Geijn, 2015).

It keeps a tile of the result in registers through the whole sum. Python's loops unroll it here,
while the code is generated.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from planish.core.simd import LANES, broadcast

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ["contract"]


def tile(rows: int, vectors: int) -> Any:
    """An intrinsic for out = max(start + x w, floor), on that many rows and SIMD vectors.

    Its arguments are the tile's first row and column, the depth of the sum, the four matrices, and
    the floor. Each matrix is a flat float32 array and its step from row to row, and `x` has a step
    from column to column too. `out` may be `start`.
    """

    @intrinsic
    def function(_: Any, corner: Any, depth: Any, matrices: Any, floor: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def data(kind: Any, array: Any) -> Any:
                return context.make_array(kind)(context, builder, array).data

            def at(pointer: Any, steps: int, step: Any) -> Any:
                return builder.gep(pointer, [builder.mul(step, step.type(steps))])

            def vector(pointer: Any, index: int) -> Any:
                return builder.gep(
                    builder.bitcast(pointer, _FLOATS.as_pointer()), [row.type(index)]
                )

            def in_rows(index: int) -> tuple[list[Any], Any]:
                """Pointers to the tile's rows of that matrix, and the rest of its steps."""
                array, step, *more = cgutils.unpack_tuple(builder, parts[index])
                first = builder.gep(data(matrices[index][0], array), [builder.mul(row, step)])
                return [at(first, r, step) for r in range(rows)], more

            (row, column), parts = (cgutils.unpack_tuple(builder, args[i]) for i in (0, 2))
            cells = list(product(range(rows), range(vectors)))
            sums = {cell: cgutils.alloca_once_value(builder, _FLOATS(None)) for cell in cells}
            (x, (x_step,)), (w, w_step) = in_rows(0), cgutils.unpack_tuple(builder, parts[1])
            w = builder.gep(data(matrices[1][0], w), [column])
            with cgutils.for_range(builder, args[1]) as loop:
                w_row = builder.gep(w, [builder.mul(loop.index, w_step)])
                ws = [builder.load(vector(w_row, v), align=4) for v in range(vectors)]
                for r in range(rows):
                    entry = builder.gep(x[r], [builder.mul(loop.index, x_step)])
                    xs = broadcast(builder, builder.load(entry))
                    for v in range(vectors):
                        term = builder.fmul(ws[v], xs, flags=_FUSED)
                        summed = builder.fadd(builder.load(sums[r, v]), term, flags=_FUSED)
                        builder.store(summed, sums[r, v])

            start, out = ([builder.gep(p, [column]) for p in in_rows(i)[0]] for i in (2, 3))
            lowest = broadcast(builder, args[3])
            for r, v in cells:
                value = builder.load(sums[r, v])
                value = builder.fadd(
                    value, builder.load(vector(start[r], v), align=4), flags=_FUSED
                )
                value = builder.select(builder.fcmp_ordered(">", lowest, value), lowest, value)
                builder.store(value, vector(out[r], v), align=4)

        return types.void(
            types.UniTuple(types.intp, 2), types.intp, matrices, types.float32
        ), generate

    return function
