"""The network's arithmetic in PyTorch, for any device. Graphs are still made on the CPU."""

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.core.threads import SERIAL, ThreadPool
from planish.points.kernels.edges import GAIN
from planish.points.kernels.fits import LENGTH, OFFSET, WEIGHT
from planish.points.model.graph import Graph

_EDGE_VALUES = 1 << 24  # edges times channels in one piece of a convolution: about 1 GiB in all


class TensorBackend:
    keeps_graphs = True

    def __init__(self, device: str, pool: ThreadPool = SERIAL) -> None:
        self._device, self.pool = device, pool
        self._uploaded: tuple[Graph, Tensor, Tensor] | None = None  # the last graph, on the device

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def array(self, tensor: Tensor) -> Array:
        return tensor.numpy(force=True)

    def hold(self, graph: Graph, **values: Tensor) -> list[Tensor]:
        return list(values.values())

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        out = x @ w if add is None else x @ w + add
        return out.relu() if relu else out

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The formula of `kernels.edges`, on a few rows at a time to bound the memory."""
        if self._uploaded is None or self._uploaded[0] is not graph:
            self._uploaded = graph, self.tensor(graph.neighbours), self.tensor(graph.edges).mT
        rows, scalars, vectors = _EDGE_VALUES // (graph.neighbours.shape[1] * key.shape[1]), [], []
        pieces = (x.split(rows) for x in (*self._uploaded[1:], shift, query, probe))
        for j, edges, own, own_query, u in zip(*pieces, strict=True):
            d = edges[:, :, OFFSET : OFFSET + 3, None] + shift[j] - own[:, None]
            value = key[j] + own_query[:, None] + edges[:, :, LENGTH:] @ mix[1:]
            e = edges[:, :, WEIGHT, None] * (value + (d * (u[:, None] + mix[0] * d)).sum(2)).relu()
            scalars.append(GAIN * e.sum(1))
            vectors.append((e[:, :, None] * d).sum(1) / (1 + e.sum(1, keepdim=True)))
        return torch.cat(scalars), torch.cat(vectors)

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1)

    def stretch(self, vectors: Tensor, factors: Tensor, add: Tensor | None = None) -> Tensor:
        out = vectors * factors[:, None]
        return out if add is None else out + add

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def exp(self, x: Tensor, gain: float) -> Tensor:
        return (gain * x).exp()

    def project(self, planes: Tensor, after: Tensor, before: Tensor) -> Tensor:
        free, normal = (after - before)[:, :, :2].unbind(2)
        return free + (planes * normal[:, None]).sum(2)

    def orthogonal(self, w: Tensor) -> Tensor:
        skew, identity = w - w.T, torch.eye(len(w), device=w.device)
        rotation: Tensor = torch.linalg.solve(identity + skew, identity - skew)
        return rotation
