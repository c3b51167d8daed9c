"""A list of per-point operations, and the kernel that takes a few points at a time through it."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.jit import inline, kernel
from planish.points.kernels import dense, edges

_AT_ONCE = 48  # points
_OPERANDS = 7  # of a step, at most
_ARRAYS = 13  # that a tape touches, at most. A fixed count means that it is compiled once
_SCRATCH, _CONSTANTS = 0, 1  # the first two of those


class Code(IntEnum):
    """Each is the function of that name in `dense` or `edges`, with the outputs first."""

    COPY = 0
    LINEAR = 1
    RECTIFIED = 2
    CONVOLVE = 3
    DOT = 4
    STRETCH = 5
    TANH = 6
    EXP = 7
    PROJECT = 8


@dataclass(eq=False)
class TapeValue:
    """A value for each point. Without an `array`, it exists only while its tape runs."""

    shape: tuple[int, ...]  # of one point's value
    array: Array | None = None


class Tape:
    def __init__(self) -> None:
        self._steps = np.empty((0, 1 + _OPERANDS, 5), np.int64)
        self._places: dict[TapeValue, tuple[int, ...]] = {}
        self._arrays: list[Array] = []
        self._constants = aligned(0)
        self._scratch = 0

    def add(self, code: Code, width: int, *operands: TapeValue | Array) -> None:
        """A step on values `width` channels wide. A plain array is the same for all points."""
        step = np.zeros((1, *self._steps.shape[1:]), np.int64)
        step[0, 0, :2] = code, width
        step[0, 1 : 1 + len(operands)] = [self._place(operand) for operand in operands]
        self._steps = np.concatenate([self._steps, step])

    def _place(self, operand: TapeValue | Array) -> tuple[int, ...]:
        """Which array; the start, and its step a point; the length, and its step a point."""
        if not isinstance(operand, TapeValue):
            known = self._constants
            self._constants = aligned(known.size + operand.size)
            np.concatenate([known, operand.ravel()], out=self._constants)
            return _CONSTANTS, known.size, 0, operand.size, 0
        if operand not in self._places:
            size = math.prod(operand.shape)
            if operand.array is None:
                self._places[operand] = _SCRATCH, self._scratch, 0, 0, size
                self._scratch += size * _AT_ONCE
            else:
                self._places[operand] = 2 + len(self._arrays), 0, size, 0, size
                self._arrays.append(operand.array.reshape(-1))
        return self._places[operand]

    def run(self, neighbours: Array, geometry: Array, rows: slice) -> None:
        arrays = (aligned(self._scratch), self._constants, *self._arrays)
        arrays += arrays[:1] * (_ARRAYS - len(arrays))
        _run(self._steps, arrays, neighbours, geometry, rows.start, rows.stop)


@inline
def _part(arrays: Any, step: Array, operand: int, first: int, count: int) -> Any:
    start = step[operand, 1] + step[operand, 2] * first
    return arrays[step[operand, 0]][start : start + step[operand, 3] + step[operand, 4] * count]


@kernel
def _run(
    steps: Array, arrays: Any, neighbours: Array, geometry: Array, start: int, stop: int
) -> None:
    for first in range(start, stop, _AT_ONCE):
        count = min(_AT_ONCE, stop - first)
        for step in steps:
            code, width = step[0, 0], step[0, 1]
            out, a = _part(arrays, step, 1, first, count), _part(arrays, step, 2, first, count)
            b, c = _part(arrays, step, 3, first, count), _part(arrays, step, 4, first, count)
            if code == Code.COPY:
                for i in range(np.uint64(len(out))):
                    out[i] = a[i]
            elif code in (Code.LINEAR, Code.RECTIFIED):
                floor = 0.0 if code == Code.RECTIFIED else -np.inf
                dense.product(a, len(b) // width, 1, b, width, c, floor, out)
            elif code == Code.CONVOLVE:
                key, shift, mix = (
                    arrays[step[5, 0]],
                    arrays[step[6, 0]],
                    _part(arrays, step, 7, 0, 0),
                )
                edges.convolve(first, neighbours, geometry, key, shift, b, c, mix, out, a)
            elif code == Code.DOT:
                dense.dot(a, b, width, out)
            elif code == Code.STRETCH:
                dense.stretch(a, b, c, width, out)
            elif code == Code.TANH:
                dense.tanh(a, out)
            elif code == Code.EXP:
                dense.exp(a, b[0], out)
            else:
                dense.project(a, b, c, out)
