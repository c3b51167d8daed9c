"""Examples for a GPU, which takes them faster than a few cores can draw them.

Other processes draw packs of crops, the newest of which are kept on the device and used again, as
in data echoing (Choi and others, 2019). So a run's result depends on the machine's speed.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.points.training.batch import APART, Batch

PACK, MOST_CROPS = 8192, 64  # points and crops in one. A crop has at least 128 on average
_KEPT = 4096  # packs: about 4 GB
_QUEUED = 4  # for each process

Draw = Callable[[int], Batch]  # the pack of that number. It must be picklable
_draw: Draw


def _start(draw: Draw) -> None:
    global _draw
    _draw = draw
    torch.set_num_threads(1)


def _drawn(number: int) -> list[Array]:
    return [column.numpy() for column in _draw(number)]


class Replay(ProcessPoolExecutor):
    """A batch is that many `packs`."""

    def __init__(self, draw: Draw, packs: int, processes: int, device: str) -> None:
        self._like = draw(0)  # which compiles the kernels once, for all processes
        super().__init__(processes, get_context("spawn"), _start, (draw,))
        self.drawn, self._numbers = 0, count()
        self._coming = deque(self._ordered() for _ in range(_QUEUED * processes))
        self._sizes = [column.nbytes for column in self._like]
        self._kept = torch.empty(_KEPT, sum(self._sizes), dtype=torch.uint8, device=device)
        self._chosen = torch.zeros(packs, dtype=torch.int64, device=device)

    def _ordered(self) -> Future[list[Array]]:
        return self.submit(_drawn, next(self._numbers))

    def _send(self, array: Array, to: Tensor) -> None:
        tensor = torch.from_numpy(array)
        to.copy_(tensor.pin_memory() if to.is_cuda else tensor, non_blocking=True)

    def choose(self, rng: np.random.Generator) -> None:
        """Take in the packs that are ready, and choose those of the next batch."""
        for _ in range(len(self._coming)):
            if not (job := self._coming.popleft()).done() and self.drawn >= len(self._chosen):
                self._coming.append(job)
                continue
            columns = [column.reshape(-1).view(np.uint8) for column in job.result()]
            self._send(np.concatenate(columns), self._kept[self.drawn % _KEPT])
            self.drawn += 1
            self._coming.append(self._ordered())
        self._send(rng.integers(min(self.drawn, _KEPT), size=len(self._chosen)), self._chosen)

    def batch(self) -> Batch:
        """The chosen packs as one, of up to `MOST_CROPS` crops for each."""
        parts = self._kept[self._chosen].split(self._sizes, 1)
        packs = Batch._make(
            part.contiguous().view(like.dtype).view(-1, *like.shape)
            for part, like in zip(parts, self._like, strict=True)
        )
        numbers = torch.arange(len(self._chosen), device=self._chosen.device)[:, None]
        for points in (packs.noisy, packs.clean):
            points[..., 1] += APART * numbers
        packs.which.add_(MOST_CROPS * numbers)
        return Batch._make(column.flatten(0, 1) for column in packs)
