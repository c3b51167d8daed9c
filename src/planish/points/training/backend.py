"""The network's arithmetic for training on a CPU: the kernels, with gradients for PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array, aligned
from planish.core.threads import SERIAL
from planish.points.backends.kernel_geometry import KernelGeometry
from planish.points.backends.tensors import TensorBackend
from planish.points.kernels import dense, edges
from planish.points.model.graph import Geometry, Graph, Scan

_NOTHING = np.empty(0, np.float32)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


class _Linear(torch.autograd.Function):
    """This and the classes below are the `Backend` operations of their names."""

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
        d_w = torch.zeros(context.w.shape)
        dense.correlate(context.x.ravel(), g.ravel(), d_w.numpy())
        return d_x, d_w, d_add, None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, graph: Graph, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        context.graph, context.inputs = (graph.senders, graph.edges), tuple(map(_array, inputs))
        context.outputs = (aligned(*inputs[0].shape), aligned(*inputs[1].shape))
        flat = (x.ravel() for x in context.inputs + context.outputs)
        edges.convolve(0, *context.graph, *flat, queue=None)  # type: ignore[misc]
        return torch.from_numpy(context.outputs[0]), torch.from_numpy(context.outputs[1])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        results = [torch.zeros(x.shape) for x in context.inputs]
        arrays = tuple(map(_array, gradients)), tuple(map(_array, results))
        neighbours, geometry = context.graph
        edges.convolve_gradient(neighbours, geometry, context.inputs, context.outputs, *arrays)
        return None, *results


def _dot(a: Array, b: Array) -> Tensor:
    out = aligned(len(a), a.shape[2])
    dense.dot(a.ravel(), b.ravel(), a.shape[2], out.ravel())
    return torch.from_numpy(out)


def _stretch(vectors: Array, factors: Array, add: Array = _NOTHING) -> Tensor:
    out = aligned(*vectors.shape)
    dense.stretch(vectors.ravel(), factors.ravel(), add.ravel(), factors.shape[1], out.ravel())
    return torch.from_numpy(out)


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.a, context.b = _array(a), _array(b)
        return _dot(context.a, context.b)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        g = _array(gradients[0])
        return _stretch(context.b, g), _stretch(context.a, g)


class _Stretch(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: Tensor, factors: Tensor, add: Tensor | None) -> Tensor:
        context.vectors, context.factors = _array(vectors), _array(factors)
        return _stretch(context.vectors, context.factors, _NOTHING if add is None else _array(add))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        g, d_add = _array(gradients[0]), gradients[0] if context.needs_input_grad[2] else None
        return _stretch(g, context.factors), _dot(g, context.vectors), d_add


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.out = aligned(*x.shape)
        dense.tanh(_array(x).ravel(), context.out.ravel())
        return torch.from_numpy(context.out)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradients[0], torch.from_numpy(context.out))


class GradientBackend(TensorBackend):
    def __init__(self) -> None:
        super().__init__("cpu")

    def geometry(self, scan: Scan) -> Geometry:
        return KernelGeometry(scan, SERIAL, None)

    def array(self, tensor: Tensor) -> Any:
        return _array(tensor)

    def linear(self, x: Tensor, w: Tensor, add: Tensor | None = None, relu: bool = False) -> Any:
        return _Linear.apply(x, w, add, relu)

    def convolve(
        self, graph: Graph, key: Tensor, shift: Tensor, query: Tensor, probe: Tensor, mix: Tensor
    ) -> Any:
        return _Convolve.apply(graph, key, shift, query, probe, mix)

    def dot(self, a: Tensor, b: Tensor) -> Any:
        return _Dot.apply(a, b)

    def stretch(self, vectors: Tensor, factors: Tensor, add: Tensor | None = None) -> Any:
        return _Stretch.apply(vectors, factors, add)

    def tanh(self, x: Tensor) -> Any:
        return _Tanh.apply(x)
