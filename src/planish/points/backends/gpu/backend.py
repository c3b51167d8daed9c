"""The network's arithmetic on a GPU."""

from typing import Any

from torch import Tensor

from planish.points.backends.gpu import dense, search, tracing
from planish.points.backends.gpu.edges import Convolve
from planish.points.backends.tensor_geometry import TensorGeometry
from planish.points.backends.tensors import TensorBackend
from planish.points.model.graph import Geometry, Graph, Scan


class TritonBackend(TensorBackend):
    """Nothing in it waits for the device, so a run without halting fits in a CUDA graph."""

    def geometry(self, scan: Scan) -> Geometry:
        return TensorGeometry(scan, self.device, search.nearest, tracing.over_rows)

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Any:
        fused = dense.Linear.apply if dense.suits(w) else super().linear
        return fused(x, w, add, relu)

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> Any:
        return Convolve.apply(graph.senders, graph.edges, key, shift, query, probe, mix)
