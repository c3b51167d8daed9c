"""A list of per-point operations, and the kernel that takes a few points at a time through it."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numba import carray

from planish.core.arrays import Array, aligned
from planish.core.jit import inline, kernel
from planish.core.simd import fetch_add, floats_at, peek
from planish.core.threads import ThreadPool
from planish.points.kernels import dense, edges

_AT_ONCE = 48  # points
_FEWEST, _MOST = 5 * _AT_ONCE, 50 * _AT_ONCE  # that a thread claims
_OPERANDS = 7  # of a step, at most
_SCRATCH, _CONSTANTS, _ABSOLUTE = range(3)
_BYTES = 4  # of a float32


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
    SCALE = 9


@dataclass(eq=False)
class TapeValue:
    """A value for each point. Without an `array`, it exists only while its tape runs."""

    shape: tuple[int, ...]  # of one point's value
    array: Array | None = None


class Tape:
    """Each operand is an address, which moves on with the first of the points taken, and a length.

    Those of scratch memory and constants are relative until the tape runs.
    """

    def __init__(self) -> None:
        self._steps: list[list[tuple[int, ...]]] = []
        self._places: dict[TapeValue, tuple[int, ...]] = {}  # which also keeps their arrays alive
        self._constants: list[Array] = [aligned(0)]
        self._scratch = self._constant_size = 0

    def add(self, code: Code, width: int, *operands: TapeValue | Array) -> None:
        """A step on values `width` channels wide. A plain array is the same for all points."""
        unused = [(_ABSOLUTE, 0, 0, 0, 0)] * (_OPERANDS - len(operands))
        self._steps.append([(code.value, width, 0, 0, 0), *map(self._place, operands), *unused])

    def _place(self, operand: TapeValue | Array) -> tuple[int, ...]:
        """Which memory; the address, and its step a point; the length, and its step a point."""
        if not isinstance(operand, TapeValue):
            self._constants.append(operand.ravel())
            self._constant_size += operand.size
            return _CONSTANTS, _BYTES * (self._constant_size - operand.size), 0, operand.size, 0
        if operand not in self._places:
            size, array = math.prod(operand.shape), operand.array
            if array is None:
                self._places[operand] = _SCRATCH, _BYTES * self._scratch, 0, 0, size
                self._scratch += size * _AT_ONCE
            else:
                assert array.dtype == np.float32 and array.flags.c_contiguous
                self._places[operand] = _ABSOLUTE, array.ctypes.data, _BYTES * size, 0, size
        return self._places[operand]

    def run(self, neighbours: Array, geometry: Array, pool: ThreadPool) -> None:
        """Take all rows of a graph through all steps."""
        steps, cursor = np.array(self._steps, np.int64), np.zeros(1, np.int64)
        constants = np.concatenate(self._constants, out=aligned(self._constant_size))
        threads = min(pool.size, 1 + len(neighbours) // _FEWEST)
        scratches = aligned(threads, self._scratch)
        start, shared = scratches.ctypes.data, (constants.ctypes.data, 0)

        def work(thread: int) -> None:
            origins = (start + thread * self._scratch * _BYTES, *shared)
            _run(steps, origins, neighbours, geometry, cursor, threads)

        pool.map_items(work, range(threads))


@inline
def _part(steps: Array, origins: Any, step: int, operand: int, first: int, count: int) -> Any:
    at = (step * steps.shape[1] + operand) * steps.shape[2]
    address = origins[peek(steps, at)] + peek(steps, at + 1) + peek(steps, at + 2) * first
    return carray(floats_at(address), peek(steps, at + 3) + peek(steps, at + 4) * count)


@kernel
def _run(
    steps: Array, origins: Any, neighbours: Array, geometry: Array, cursor: Array, threads: int
) -> None:
    """Each of the `threads` claims runs of rows at the `cursor`, as in OpenMP's guided schedule."""
    rows, first, stop = len(neighbours), 0, 0
    while True:
        if first >= stop:
            size = min(max((rows - stop) // (4 * threads), _FEWEST), _MOST)
            first = fetch_add(cursor, size)
            stop = min(first + size, rows)
            if first >= rows:
                return
        count = min(_AT_ONCE, stop - first)
        for step in range(len(steps)):
            code, width = steps[step, 0, 0], steps[step, 0, 1]
            out = _part(steps, origins, step, 1, first, count)
            a = _part(steps, origins, step, 2, first, count)
            b = _part(steps, origins, step, 3, first, count)
            c = _part(steps, origins, step, 4, first, count)
            if code == Code.COPY:
                for i in range(np.uint64(len(out))):
                    out[i] = a[i]
            elif code <= Code.RECTIFIED:
                floor = 0.0 if code == Code.RECTIFIED else -np.inf
                dense.product(a, len(b) // width, 1, b, width, c, floor, out)
            elif code == Code.CONVOLVE:
                key = _part(steps, origins, step, 5, 0, len(neighbours))
                shift = _part(steps, origins, step, 6, 0, len(neighbours))
                mix = _part(steps, origins, step, 7, 0, 0)
                edges.convolve(first, neighbours, geometry, key, shift, b, c, mix, out, a)
            elif code == Code.DOT:
                dense.dot(a, b, width, out)
            elif code == Code.STRETCH:
                dense.stretch(a, b, c, width, out)
            elif code == Code.TANH:
                dense.tanh(a, out)
            elif code == Code.EXP:
                dense.exp(a, b[0], out)
            elif code == Code.SCALE:
                dense.scale(a, b, out)
            else:
                dense.project(a, b, c, out)
        first += count
