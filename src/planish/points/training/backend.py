"""The network's arithmetic for training: the inference kernels, with gradients for PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from planish.arrays import Array
from planish.kernels import dense, edges
from planish.points.network import Block


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, w: Tensor, add: Tensor | None, relu: bool) -> Tensor:
        context.x, context.w = _array(x), _array(w)
        out = dense.linear(context.x, context.w, None if add is None else _array(add), relu)
        context.out, context.bias = out if relu else None, add is not None and add.ndim == 1
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (gradient,) = gradients
        if context.out is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, torch.from_numpy(context.out), 0)
        g, (for_x, _, for_add, _) = _array(gradient), context.needs_input_grad
        d_x = torch.from_numpy(dense.linear(g, context.w.T.copy())) if for_x else None
        d_add = (gradient.sum(0) if context.bias else gradient) if for_add else None
        return d_x, torch.from_numpy(dense.correlate(context.x, g)), d_add, None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, block: Block, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        context.graph, context.inputs = (block.neighbours, block.edges), tuple(map(_array, inputs))
        context.outputs = (dense.aligned(*inputs[0].shape), dense.aligned(*inputs[1].shape))
        edges.convolve(0, *context.graph, *context.inputs, *context.outputs)
        return torch.from_numpy(context.outputs[0]), torch.from_numpy(context.outputs[1])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        results = [torch.zeros(x.shape) for x in context.inputs]
        arrays = tuple(map(_array, gradients)), tuple(map(_array, results))
        neighbours, geometry = context.graph
        edges.convolve_gradient(neighbours, geometry, context.inputs, context.outputs, *arrays)
        return None, *results


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.a, context.b = _array(a), _array(b)
        return torch.from_numpy(dense.dot(context.a, context.b))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        g = _array(gradients[0])
        return tuple(torch.from_numpy(dense.stretch(x, g)) for x in (context.b, context.a))


class _Stretch(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: Tensor, factors: Tensor) -> Tensor:
        context.vectors, context.factors = _array(vectors), _array(factors)
        return torch.from_numpy(dense.stretch(context.vectors, context.factors))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        g = _array(gradients[0])
        results = dense.stretch(g, context.factors), dense.dot(g, context.vectors)
        return tuple(map(torch.from_numpy, results))


class GradientBackend:
    """Runs one small cloud as a single block."""

    keeps_graphs = True
    tensor = staticmethod(torch.from_numpy)
    array = staticmethod(_array)
    tanh = staticmethod(torch.tanh)
    exp = staticmethod(torch.exp)
    dot = staticmethod(_Dot.apply)
    stretch = staticmethod(_Stretch.apply)

    def __init__(self) -> None:
        self._published: dict[str, Tensor] = {}

    def split(self, count: int) -> list[slice]:
        return [slice(0, count)]

    def each(self, function: Callable[[Block], None], blocks: Sequence[Block]) -> None:
        function(blocks[0])

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Any:
        return _Linear.apply(x, w, add, relu)

    def publish(self, name: str, rows: slice, x: Tensor, w: Tensor) -> None:
        self._published[name] = self.linear(x, w)

    def convolve(self, block: Block, query: Tensor, probe: Tensor, mix: Tensor) -> Any:
        key, shift = self._published["key"], self._published["shift"]
        return _Convolve.apply(block, key, shift, query, probe, mix)

    def project(self, planes: Array, vectors: Tensor) -> Tensor:
        free, normal = vectors[:, :, :2].unbind(2)
        return free + (torch.from_numpy(planes) * normal[:, None]).sum(2)

    def orthogonal(self, w: Tensor) -> tuple[Tensor, Tensor]:
        skew, identity = w - w.T, torch.eye(len(w))
        rotation = torch.linalg.solve(identity + skew, identity - skew)
        return rotation, rotation.T
