"""The network's arithmetic in PyTorch, for any device."""

import shutil
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.points.backends.tensor_geometry import Fuse, TensorGeometry
from planish.points.kernels.edges import GAIN
from planish.points.kernels.fits import LENGTH, OFFSET, WEIGHT
from planish.points.kernels.formulas import apply
from planish.points.model.graph import Geometry, Graph, Scan

_EDGE_VALUES = 1 << 24  # edges times channels in one piece of a convolution: about 1 GiB in all
_WORTH_COMPILING = 20_000_000  # points
_points_so_far = Counter[str]()


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=True, fullgraph=True)


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def fuse_for(device: str, points: int) -> Fuse:
    """For a cloud of that many points. Compiling takes a while, so it waits for a long job.

    It needs a GPU, Triton, and the C compiler that Triton calls.
    """
    _points_so_far[device] += points
    possible = device == "cuda" and find_spec("triton") and shutil.which("cc")
    return compiled if possible and _points_so_far[device] > _WORTH_COMPILING else uncompiled


class TensorBackend:
    def __init__(self, device: str, fuse: Fuse = uncompiled) -> None:
        self._device, self._fuse = device, fuse

    def geometry(self, scan: Scan) -> Geometry:
        return TensorGeometry(scan, self._device, self._fuse)

    def tensor(self, array: Array | Tensor) -> Tensor:
        return torch.as_tensor(array, device=self._device)

    def array(self, tensor: Tensor) -> Any:
        return tensor.detach()

    def hold(self, graph: Graph, **values: Tensor) -> list[Tensor]:
        return list(values.values())

    def take(self, rows: Array, **values: Tensor) -> list[Tensor]:
        return [value.index_select(0, self.tensor(rows)) for value in values.values()]

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        out = x @ w if add is None else x @ w + add
        return out.relu() if relu else out

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor]:
        """On a few rows at a time, to bound the memory."""
        rows = _EDGE_VALUES // (graph.senders.shape[1] * key.shape[1])
        pieces = (x.split(rows) for x in (graph.senders, graph.edges, shift, query, probe))
        convolve = self._fuse(_convolve)
        results = [convolve(key, shift, mix, *piece) for piece in zip(*pieces, strict=True)]
        scalars, vectors = zip(*results, strict=True)
        return torch.cat(scalars), torch.cat(vectors)

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1)

    def stretch(self, vectors: Tensor, factors: Tensor, add: Tensor | None = None) -> Tensor:
        out = vectors * factors[:, None]
        return out if add is None else out + add

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return x * factors.view(-1, *[1] * (x.ndim - 1))

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def exp(self, x: Tensor, gain: float) -> Tensor:
        return (gain * x).exp()

    def project(self, planes: Tensor, after: Tensor, before: Tensor) -> Tensor:
        free, normal = (after - before)[:, :, :2].unbind(2)
        return free + torch.stack(apply(planes.unbind(1), normal.unbind(1)), 1)

    def orthogonal(self, w: Tensor) -> Tensor:
        skew, identity = w - w.T, torch.eye(len(w), device=w.device)
        rotation: Tensor = torch.linalg.solve(identity + skew, identity - skew)
        return rotation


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
    """The formula of `kernels.edges`. The last five hold some rows, and the others all.

    It has no matrix product, so that it can be compiled into one reduction over the neighbours.
    """
    edge = edges[..., None].unbind(1)  # each [m, k, 1]
    value = key[senders] + query[:, None]
    d = [edge[OFFSET + a] + shift[:, a][senders] - own_shift[:, None, a] for a in range(3)]
    for a in range(3):
        value = value + edge[LENGTH + a] * mix[1 + a] + d[a] * (probe[:, None, a] + mix[0] * d[a])
    e = edge[WEIGHT] * value.relu()
    summed = e.sum(1)
    return GAIN * summed, torch.stack([(e * x).sum(1) / (1 + summed) for x in d], 1)
