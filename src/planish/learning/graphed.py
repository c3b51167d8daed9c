"""Replaying a function as a CUDA graph, since launching a small network's kernels one by one takes
longer than running them.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP = 3  # plain calls, in which libraries choose their algorithms and allocate


class Graphed:
    """`function`, which is simply called unless its first argument is on a GPU.

    It must not copy to or from the host or branch on values, and its arguments keep their shapes.
    What it returns is overwritten by the next call. PyTorch's random numbers differ in each.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self.function, self.calls = function, 0
        self.inputs: list[Tensor] = []

    def __call__(self, *arguments: Tensor) -> Sequence[Tensor]:
        if not arguments[0].is_cuda:
            return self.function(*arguments)
        self.calls += 1
        if self.calls <= _WARM_UP:
            return self._on_side_stream(arguments)
        if not self.inputs:
            self.inputs, self.graph = [own.clone() for own in arguments], torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self.outputs = self.function(*self.inputs)
        torch._foreach_copy_(self.inputs, list(arguments))
        self.graph.replay()
        return self.outputs

    def _on_side_stream(self, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        """A capture fails if autograd has tied the weights to the default stream."""
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            outputs = self.function(*arguments)
        torch.cuda.synchronize()
        return outputs
