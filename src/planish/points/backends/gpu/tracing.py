"""A function of `backends.rowwise` as one Triton kernel.

The function runs once on symbols, which write down each operation as a line of the kernel. So the
formulas that Numba compiles for a CPU are the very ones that run on a GPU.
"""

import linecache
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from planish.points.backends.rowwise import Argument, RowFunction, Table

_ROWS = 4  # of a program, with a warp for each

_Layout = tuple[bool, tuple[int, ...]]  # whether an argument is a table, and the shape of its rows


def over_rows(function: RowFunction, *arguments: Argument) -> list[Tensor]:
    tensors = [x.tensor if isinstance(x, Table) else x for x in arguments]
    layouts = [(x is not t, tuple(t.shape[1:])) for x, t in zip(arguments, tensors, strict=True)]
    kernel, shapes = _traced(function, tuple(layouts))
    count = next(len(x) for x in arguments if not isinstance(x, Table))
    outputs = [torch.empty(count, *shape, device=tensors[0].device) for shape in shapes]
    inputs = (tensor.contiguous() for tensor in tensors)
    kernel[(triton.cdiv(count, _ROWS),)](*inputs, *outputs, count, _ROWS)
    return outputs


def _operation(template: str) -> Callable[..., _Symbol]:
    return lambda *operands: operands[0].then(template, *operands[1:])


class _Symbol:
    """A value in the kernel, with those of a tensor's methods that the formulas use."""

    def __init__(self, lines: list[str], expression: str, width: int) -> None:
        """The `width` is k for a value of each edge, and 1 for a value of each row."""
        self.lines, self.name, self.shape = lines, f"v{len(lines)}", (_ROWS, width)
        lines.append(f"{self.name} = {expression}")

    def then(self, template: str, *others: _Symbol | float) -> _Symbol:
        names = (x.name if isinstance(x, _Symbol) else repr(x) for x in (self, *others))
        width = max(x.shape[1] for x in (self, *others) if isinstance(x, _Symbol))
        return _Symbol(self.lines, template.format(*names), width)

    __add__ = __radd__ = _operation("{} + {}")
    __mul__ = __rmul__ = _operation("{} * {}")
    __sub__, __rsub__ = _operation("{} - {}"), _operation("{1} - {0}")
    __truediv__, __rtruediv__ = _operation("{} / {}"), _operation("{1} / {0}")
    __lt__, __ge__ = _operation("{} < {}"), _operation("{} >= {}")
    sqrt, log, exp = (_operation(f"tl.{name}({{}})") for name in ("sqrt", "log", "exp"))
    tanh = _operation("1 - 2 / (1 + tl.exp(2 * tl.minimum({}, 20)))")
    where = _operation("tl.where({1}, {0}, {2})")
    double, float = _operation("{}.to(tl.float64)"), _operation("{}.to(tl.float32)")

    def clamp(self, min: Any = None, max: Any = None) -> _Symbol:  # noqa: A002
        if max is None:
            return self.then("tl.maximum({}, {})", min)
        return self.then("tl.minimum({}, {})", max)

    def sum(self, dim: int, keepdim: bool) -> _Symbol:
        return self._reduced("sum", "0", dim, keepdim)

    def amin(self, dim: int, keepdim: bool) -> _Symbol:
        return self._reduced("min", "float('inf')", dim, keepdim)

    def _reduced(self, how: str, neutral: str, dim: int, keepdim: bool) -> _Symbol:
        values = f"tl.where(is_edge, {self.name}, {neutral})"
        return _Symbol(self.lines, f"tl.{how}({values}, {dim}, keep_dims={keepdim})", 1)


def _address(array: str, shape: tuple[int, ...], column: int, row: str = "row") -> str:
    if len(shape) == 2:
        return f"{array} + ({row} * {shape[0]} + {column}) * {shape[1]} + edge"
    return f"{array} + {row} * {shape[0] if shape else 1} + {column}"


@cache
def _traced(function: RowFunction, layouts: tuple[_Layout, ...]) -> tuple[Any, list[Any]]:
    """The kernel, and the shapes of its outputs' rows."""
    k = max((shape[1] for _, shape in layouts if len(shape) == 2), default=1)
    lines = [
        "place = tl.program_id(0).to(tl.int64) * rows + tl.arange(0, rows)[:, None]",
        f"lane = tl.arange(0, {triton.next_power_of_2(k)})[None, :]",
        f"row, edge, is_edge = tl.minimum(place, count - 1), lane % {k}, lane < {k}",
    ]

    def given(array: str, is_table: bool, shape: tuple[int, ...]) -> Any:
        def columns(row: str, width: int) -> tuple[_Symbol, ...]:
            places = (_address(array, shape, c, row) for c in range(shape[0] if shape else 1))
            return tuple(_Symbol(lines, f"tl.load({at})", width) for at in places)

        if is_table:
            return lambda index: columns(f"{index.name}.to(tl.int64)", index.shape[1])
        return columns("row", k if len(shape) == 2 else 1) if shape else columns("row", 1)[0]

    arrays = [f"in{index}" for index in range(len(layouts))]
    groups = function(*(given(x, *layout) for x, layout in zip(arrays, layouts, strict=True)))
    shapes = [(len(group), k) if group[0].shape[1] > 1 else (len(group),) for group in groups]
    for index, (group, shape) in enumerate(zip(groups, shapes, strict=True)):
        arrays.append(f"out{index}")
        for column, value in enumerate(group):
            at = _address(arrays[-1], shape, column)
            lines.append(f"tl.store({at}, {value.name}, place < count)")
    head = f"def {function.__name__}({', '.join(arrays)}, count, rows: tl.constexpr):"
    return _compiled(function.__name__, "\n    ".join([head, *lines]) + "\n"), shapes


def _compiled(name: str, source: str) -> Any:
    """Triton reads a function's source, so that is lodged where `inspect` looks for it."""
    file, namespace = f"<{name} {hash(source)}>", {"tl": tl, "__name__": __name__}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)
    return triton.jit(namespace[name], do_not_specialize=["count"])
