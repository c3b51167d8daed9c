"""The network's arithmetic on a CPU, for inference.

Operations are recorded on a tape until their results are held. Then one kernel takes a few points
at a time through all of them, so that what lies between stays in a core's cache and no thread
waits for Python.
"""

import numpy as np

from planish.core.arrays import Array, Workspace
from planish.core.simd import LANES
from planish.core.threads import SERIAL, ThreadPool
from planish.points.backends.kernel_geometry import EDGES, KernelGeometry
from planish.points.kernels.tape import Code, Tape, TapeValue
from planish.points.model.graph import Graph, Scan


class KernelBackend:
    """Runs one cloud. A point's result is the same for any number of threads."""

    def __init__(self, pool: ThreadPool = SERIAL, workspace: Workspace | None = None) -> None:
        self.pool, self._tape = pool, Tape()
        self._workspace = workspace or Workspace()
        self._held: dict[str, tuple[bool, Array]] = {}  # which of two places has each, and its rows

    def geometry(self, scan: Scan) -> KernelGeometry:
        return KernelGeometry(scan, self.pool, self._workspace)

    def tensor(self, array: Array) -> TapeValue:
        return TapeValue(array.shape[1:], array)

    def array(self, tensor: TapeValue) -> Array:
        assert tensor.array is not None
        return tensor.array

    def hold(self, graph: Graph, **values: TapeValue) -> list[TapeValue]:
        held = []
        for name, value in values.items():
            # What neighbours still read must not be overwritten.
            busy = name in self._held and self._tape.gathers_from(self._held[name][1])
            held.append(self.tensor(self._place(name, busy, len(graph.rows), value)))
            self._tape.keep(value, self.array(held[-1]))
        self._tape.run(graph.senders, graph.edges, self.pool)
        self._tape = Tape()
        return held

    def take(self, rows: Array, **values: TapeValue) -> list[TapeValue]:
        """By way of the memory of the last graph's edges, which is free by now."""

        def taken(name: str, value: TapeValue) -> TapeValue:
            spare = self._workspace.empty(EDGES, len(rows), *value.shape)
            self.pool.take(self.array(value), rows, spare)
            place = self._place(name, False, len(rows), value)
            self.pool.map_blocks(lambda part: np.copyto(place[part], spare[part]), len(rows))
            return self.tensor(place)

        return [taken(*each) for each in values.items()]

    def _place(self, name: str, busy: bool, rows: int, like: TapeValue) -> Array:
        """Each name has two places, and changes over while the one is `busy`."""
        second = busy != (name in self._held and self._held[name][0])
        self._held[name] = second, self._workspace.empty((name, second), rows, *like.shape)
        return self._held[name][1]

    def _record(
        self, code: Code, shape: tuple[int, ...], *operands: TapeValue | Array
    ) -> TapeValue:
        result = TapeValue(shape)
        self._tape.add(code, shape[-1], result, *operands)
        return result

    def linear(
        self, x: TapeValue, w: Array, add: TapeValue | Array | None = None, relu: bool = False
    ) -> TapeValue:
        start = np.zeros(w.shape[1]) if add is None else add
        shape, floor = (*x.shape[:-1], w.shape[1]), 0 if relu else -np.inf
        return self._record(Code.LINEAR, shape, x, w, start, np.full(LANES, floor))

    def convolve(
        self,
        graph: Graph,
        key: TapeValue,
        shift: TapeValue,
        query: TapeValue,
        probe: TapeValue,
        mix: Array,
    ) -> tuple[TapeValue, TapeValue]:
        vector_messages = TapeValue(probe.shape)
        return self._record(
            Code.CONVOLVE, query.shape, vector_messages, query, probe, key, shift, mix
        ), vector_messages

    def dot(self, a: TapeValue, b: TapeValue) -> TapeValue:
        return self._record(Code.DOT, a.shape[1:], a, b)

    def stretch(
        self, vectors: TapeValue, factors: TapeValue, add: TapeValue | None = None
    ) -> TapeValue:
        return self._record(Code.STRETCH, vectors.shape, vectors, factors, add or np.empty(0))

    def scale(self, x: TapeValue, factors: TapeValue) -> TapeValue:
        return self._record(Code.SCALE, x.shape, x, factors)

    def tanh(self, x: TapeValue) -> TapeValue:
        return self._record(Code.TANH, x.shape, x)

    def exp(self, x: TapeValue, gain: float) -> TapeValue:
        return self._record(Code.EXP, x.shape, x, np.full(LANES, gain))

    def project(self, planes: TapeValue, after: TapeValue, before: TapeValue) -> TapeValue:
        return self._record(Code.PROJECT, (3,), planes, after, before)
