"""The network's arithmetic in PyTorch, for any device."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.points.backends.rowwise import over_rows
from planish.points.backends.tensor_geometry import TensorGeometry
from planish.points.backends.tensor_search import nearest
from planish.points.kernels.edges import GAIN
from planish.points.kernels.fits import LENGTH, OFFSET, WEIGHT
from planish.points.kernels.formulas import rows_of
from planish.points.model.graph import Geometry, Graph, Scan

_EDGE_VALUES = 1 << 24  # edges times channels in one piece of a convolution: about 1 GiB in all


class TensorBackend:
    def __init__(self, device: str) -> None:
        self.device = device

    def geometry(self, scan: Scan) -> Geometry:
        return TensorGeometry(scan, self.device, nearest, over_rows)

    def tensor(self, array: Array | Tensor) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def unpacked(self, flat: Tensor, like: Mapping[str, Any]) -> dict[str, Tensor]:
        """Weights that came to the device in one piece, with the names and shapes of `like`."""
        parts = flat.split([math.prod(weight.shape) for weight in like.values()])
        return {name: part.view(like[name].shape) for name, part in zip(like, parts, strict=True)}

    def array(self, tensor: Tensor) -> Any:
        return tensor.detach()

    def hold(self, graph: Graph, **values: Tensor) -> list[Tensor]:
        return list(values.values())

    def take(self, rows: Any, **values: Tensor) -> list[Tensor]:
        return [value.index_select(0, self.tensor(rows)) for value in values.values()]

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        if add is None:
            out = x @ w
        else:
            flat = add if add.ndim == 1 else add.flatten(0, -2)
            out = torch.addmm(flat, x.flatten(0, -2), w).unflatten(0, x.shape[:-1])
        return out.relu() if relu else out

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """On a few rows at a time, to bound the memory."""
        rows = _EDGE_VALUES // (graph.senders.shape[1] * key.shape[1])
        pieces = (x.split(rows) for x in (graph.senders, graph.edges, shift, query, probe))
        results = [_convolve(key, shift, mix, *piece) for piece in zip(*pieces, strict=True)]
        scalars, vectors = zip(*results, strict=True)
        return torch.cat(scalars), torch.cat(vectors)

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1)

    def stretch(self, vectors: Tensor, factors: Tensor, add: Tensor | None = None) -> Tensor:
        return vectors * factors[:, None] if add is None else add.addcmul(vectors, factors[:, None])

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return x * factors.view(-1, *[1] * (x.ndim - 1))

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def exp(self, x: Tensor, gain: float) -> Tensor:
        return (gain * x).exp()

    def project(self, planes: Tensor, after: Tensor, before: Tensor) -> Tensor:
        free, normal = (after[:, :, :2] - before[:, :, :2]).unbind(2)
        matrix = torch.stack([entry for row in rows_of(planes.unbind(1)) for entry in row], 1)
        return free + (matrix.view(-1, 3, 3) * normal[:, None]).sum(2)


def _convolve(
    key: Tensor,
    shift: Tensor,
    mix: Tensor,
    senders: Tensor,
    edges: Tensor,
    own_shift: Tensor,
    query: Tensor,
    probe: Tensor,
) -> tuple[Tensor, Tensor]:
    """The formula of `kernels.edges`. The last five hold some rows, and the others all."""
    edge = edges[..., None].unbind(1)  # each [m, k, 1]
    value = key[senders] + query[:, None]
    d = [edge[OFFSET + a] + shift[:, a][senders] - own_shift[:, None, a] for a in range(3)]
    for a in range(3):
        value = value + edge[LENGTH + a] * mix[1 + a] + d[a] * (probe[:, None, a] + mix[0] * d[a])
    e = edge[WEIGHT] * value.relu()
    summed = e.sum(1)
    return GAIN * summed, torch.stack([(e * x).sum(1) / (1 + summed) for x in d], 1)
