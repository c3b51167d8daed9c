"""The network's arithmetic for inference: Numba kernels on blocks that fit a core's cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from planish.arrays import Array
from planish.kernels import dense, edges
from planish.points.network import Block

BLOCK_ROWS = 1536


class KernelBackend:
    """Runs one cloud. Blocks are the same for any number of threads, and so is the result."""

    keeps_graphs = False
    linear = staticmethod(dense.linear)
    dot = staticmethod(dense.dot)
    stretch = staticmethod(dense.stretch)
    project = staticmethod(dense.project)
    tanh = staticmethod(np.tanh)
    exp = staticmethod(np.exp)
    tensor = array = staticmethod(np.asarray)

    def __init__(self, count: int, width: int, pool: Executor | None = None) -> None:
        self._map = pool.map if pool else map
        self._published = {
            "key": dense.aligned(count, width),
            "shift": dense.aligned(count, 3, width),
        }

    def split(self, count: int) -> list[slice]:
        return [slice(at, min(at + BLOCK_ROWS, count)) for at in range(0, count, BLOCK_ROWS)]

    def each(self, function: Callable[[Block], None], blocks: Sequence[Block]) -> None:
        list(self._map(function, blocks))

    def publish(self, name: str, rows: slice, x: Array, w: Array) -> None:
        dense.linear(x, w, out=self._published[name][rows])

    def convolve(self, block: Block, query: Array, probe: Array, mix: Array) -> tuple[Array, Array]:
        scalars, vectors = dense.aligned(*query.shape), dense.aligned(*probe.shape)
        graph = (block.rows.start, block.neighbours, block.edges)
        key, shift = self._published["key"], self._published["shift"]
        edges.convolve(*graph, key, shift, query, probe, mix, scalars, vectors)
        return scalars, vectors

    def orthogonal(self, w: Array) -> tuple[Array, Array]:
        skew, identity = w - w.T, np.eye(len(w))
        rotation = np.linalg.solve(identity + skew, identity - skew).astype(np.float32)
        return np.ascontiguousarray(rotation), np.ascontiguousarray(rotation.T)
