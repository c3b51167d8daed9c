"""A list of per-point operations, and the kernel that takes a few points at a time through it."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from planish.core.arrays import Array, aligned
from planish.core.jit import inline, kernel
from planish.core.simd import LANES, append, fetch_add, floats_at, load, peek, poke
from planish.core.threads import ThreadPool
from planish.points.kernels import dense, edges
from planish.points.kernels.prefetching import FIRST, HEAD, LINE, TAIL, enqueue

_AT_ONCE = 48  # points
_FEWEST, _MOST = 5 * _AT_ONCE, 50 * _AT_ONCE  # that a thread claims
_OPERANDS = 7  # of a step, at most
_SCRATCH, _CONSTANTS, _ABSOLUTE = range(3)
_BYTES = 4  # of a float32
_KEY, _SHIFT = 5, 6  # the places in a convolution's step of what it gathers from neighbours
_REMEMBERED = 256  # neighbours that were prefetched


class Code(IntEnum):
    """Each is the function of that name in `dense` or `edges`, with the outputs first."""

    COPY = 0
    LINEAR = 1
    CONVOLVE = 2
    DOT = 3
    STRETCH = 4
    TANH = 5
    EXP = 6
    PROJECT = 7
    SCALE = 8


@dataclass(eq=False)
class TapeValue:
    """A value for each point. Without an `array`, it exists only while its tape runs."""

    shape: tuple[int, ...]  # of one point's value
    array: Array | None = None


type Operand = TapeValue | Array  # a plain array is the same for all points


class Tape:
    def __init__(self) -> None:
        self._steps: list[tuple[Code, int, list[Operand]]] = []
        self._gathered: list[Array] = []  # the arrays in which points read their neighbours' rows

    def add(self, code: Code, width: int, *operands: Operand) -> None:
        """A step on values `width` channels wide."""
        self._steps.append((code, width, list(operands)))
        if code == Code.CONVOLVE:
            self._gathered += [_array_of(operands[at - 1]) for at in (_KEY, _SHIFT)]

    def keep(self, value: TapeValue, array: Array) -> None:
        """Copy `value` to `array`. One that no step reads is written there in the first place."""
        operands = [x for *_, each in self._steps for x in each if isinstance(x, TapeValue)]
        in_use = any(x.array is not None and x.array.base is array.base for x in operands)
        if value.array is None and operands.count(value) == 1 and not in_use:
            value.array = array
        else:
            self.add(Code.COPY, 0, TapeValue(value.shape, array), value)

    def gathers_from(self, array: Array | None) -> bool:
        return array is not None and any(array.base is each.base for each in self._gathered)

    def run(self, neighbours: Array, geometry: Array, pool: ThreadPool) -> None:
        """Take all rows of a graph through all steps."""
        steps, constants, scratch, streams = self._assembled()
        streams += [geometry, neighbours] if self._gathered else []
        wanted = _rows_of(streams), _rows_of(self._gathered)
        edge_count = _AT_ONCE * neighbours.shape[1]
        most = _AT_ONCE * (wanted[0][:, 1] + LINE).sum() + edge_count * wanted[1][:, 1].sum()
        threads, cursor = min(pool.size, 1 + len(neighbours) // _FEWEST), np.zeros(1, np.int64)
        scratches = aligned(threads, scratch)
        queues = np.empty((threads, FIRST + most // LINE + LANES), np.int64)
        recent, far = (np.zeros((threads, n), np.int32) for n in (_REMEMBERED, edge_count + LANES))
        start, shared = scratches.ctypes.data, (constants.ctypes.data, 0)

        def work(thread: int) -> None:
            origins = (start + thread * scratch * _BYTES, *shared)
            room = queues[thread], recent[thread], far[thread]
            _run(steps, origins, neighbours, geometry, cursor, threads, wanted, room)

        pool.map_items(work, range(threads))

    def _assembled(self) -> tuple[Array, Array, int, list[Array]]:
        """The table of steps, the constants, the size of the scratch memory, and the arrays used.

        For each operand, the table says which memory; the address, and its step a point; and the
        length, and its step a point.
        """
        places: dict[int, tuple[int, ...]] = {}
        table, constants, arrays, scratch, constant_size = [], [aligned(0)], [], 0, 0
        for code, width, operands in self._steps:
            for x in operands:
                if id(x) in places:
                    continue
                size = math.prod(x.shape)
                if not isinstance(x, TapeValue):
                    places[id(x)] = _CONSTANTS, _BYTES * constant_size, 0, size, 0
                    constants.append(x.ravel().astype(np.float32, copy=False))
                    constant_size += size
                elif x.array is not None:
                    assert x.array.dtype == np.float32 and x.array.flags.c_contiguous
                    places[id(x)] = _ABSOLUTE, x.array.ctypes.data, _BYTES * size, 0, size
                    arrays.append(x.array)
                else:
                    places[id(x)] = _SCRATCH, _BYTES * scratch, 0, 0, size
                    scratch += size * _AT_ONCE
            unused = [(_ABSOLUTE, 0, 0, 0, 0)] * (_OPERANDS - len(operands))
            table.append(
                [(code.value, width, 0, 0, 0), *(places[id(x)] for x in operands), *unused]
            )
        joined = np.concatenate(constants, out=aligned(constant_size))
        return np.array(table, np.int64), joined, scratch, arrays


def _array_of(operand: Operand) -> Array:
    assert isinstance(operand, TapeValue) and operand.array is not None
    return operand.array


def _rows_of(arrays: list[Array]) -> Array:
    """[array, 2]: the address and the bytes a row of each, once."""
    rows = {(array.ctypes.data, array.strides[0]) for array in arrays}
    return np.array(sorted(rows), np.int64).reshape(-1, 2)


@inline
def _queue_rows(first: int, neighbours: Array, wanted: Any, room: Any) -> None:
    """Fill the queue with what the points from `first` on will need.

    `wanted` has the address and the bytes a row of each array: of those of which a point needs
    its own row, and of those of which it needs its neighbours' too.
    """
    (streams, gathered), (queue, recent, far) = wanted, room
    tail, count, k = FIRST, 0, neighbours.shape[1]
    for index in range(len(streams)):
        address, size = peek(streams, 2 * index), peek(streams, 2 * index + 1)
        tail = enqueue(queue, tail, address + first * size, _AT_ONCE * size)
    stop = min(first + _AT_ONCE, len(neighbours)) if len(gathered) else 0
    for at in range(first * k, stop * k, LANES):
        rows = load(neighbours, at)
        count = append(far, count, rows, (rows < first - 2 * _AT_ONCE) != (stop - 1 < rows))
    fresh = 0
    for at in range(count):
        row = peek(far, at)
        poke(far, fresh, row)
        fresh += peek(recent, row % _REMEMBERED) != row
        poke(recent, row % _REMEMBERED, row)
    for index in range(len(gathered)):
        address, size = peek(gathered, 2 * index), peek(gathered, 2 * index + 1)
        for at in range(fresh):
            tail = enqueue(queue, tail, address + peek(far, at) * size, size)
    queue[HEAD], queue[TAIL] = FIRST, tail


@inline
def _part(steps: Array, origins: Any, step: int, operand: int, first: int, count: int) -> Any:
    at = (step * steps.shape[1] + operand) * steps.shape[2]
    address = origins[peek(steps, at)] + peek(steps, at + 1) + peek(steps, at + 2) * first
    return floats_at(address, peek(steps, at + 3) + peek(steps, at + 4) * count)


@kernel
def _run(
    steps: Array,
    origins: Any,
    neighbours: Array,
    geometry: Array,
    cursor: Array,
    threads: int,
    wanted: Any,
    room: Any,
) -> None:
    """Each of the `threads` claims runs of rows at the `cursor`, as in OpenMP's guided schedule."""
    rows, first, stop, queue = len(neighbours), 0, 0, room[0]
    while True:
        if first >= stop:
            size = min(max((rows - stop) // (4 * threads), _FEWEST), _MOST)
            first = fetch_add(cursor, size)
            stop = min(first + size, rows)
            if first >= rows:
                return
        count = min(_AT_ONCE, stop - first)
        _queue_rows(first + count, neighbours, wanted, room)
        for step in range(len(steps)):
            code, width = steps[step, 0, 0], steps[step, 0, 1]
            out = _part(steps, origins, step, 1, first, count)
            a = _part(steps, origins, step, 2, first, count)
            b = _part(steps, origins, step, 3, first, count)
            c = _part(steps, origins, step, 4, first, count)
            d = _part(steps, origins, step, 5, first, count)
            if code == Code.COPY:
                for i in range(np.uint64(len(out))):
                    out[i] = a[i]
            elif code == Code.LINEAR:
                dense.product(a, len(b) // width, 1, b, width, c, d[0], out, queue)
            elif code == Code.CONVOLVE:
                key = _part(steps, origins, step, _KEY, 0, len(neighbours))
                shift = _part(steps, origins, step, _SHIFT, 0, len(neighbours))
                mix = _part(steps, origins, step, 7, 0, 0)
                edges.convolve(first, neighbours, geometry, key, shift, b, c, mix, out, a, queue)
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
