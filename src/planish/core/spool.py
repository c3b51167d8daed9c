"""A growing array that may be larger than memory."""

import io
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from planish.core.arrays import Array

XYZ = np.dtype((np.float64, (3,)))

Runs = Sequence[Sequence[int]]  # of rows: the start and stop of each


class Spool:
    """Rows in memory, or in a file in `folder` that has no name and so cannot be left behind.

    Several threads may read and write at once.
    """

    def __init__(self, dtype: DTypeLike, folder: Path | None) -> None:
        self._dtype, self.size = np.dtype(dtype), 0
        self._lock = threading.Lock()
        self._file: Any = io.BytesIO() if folder is None else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def write(self, start: int, rows: Array) -> None:
        self.scatter([(start, start + len(rows))], rows)

    def append(self, rows: Array) -> None:
        self.write(self.size, rows)

    def read(self, start: int, stop: int) -> Array:
        return self.gather([(start, stop)])

    def scatter(self, runs: Runs, rows: Array) -> None:
        """Write consecutive parts of `rows` to those `runs`."""
        rows = np.ascontiguousarray(rows, self._dtype.base)
        with self._lock:
            self._transfer(self._file.write, runs, rows)
            self.size = max(self.size, *(stop for _, stop in runs))

    def gather(self, runs: Runs) -> Array:
        """The rows of those `runs`, one after another."""
        rows = np.empty(sum(stop - start for start, stop in runs), self._dtype)
        with self._lock:
            self._transfer(self._file.readinto, runs, rows)
        return rows

    def _transfer(self, move: Callable[[Array], int], runs: Runs, rows: Array) -> None:
        data, size, at = rows.reshape(-1).view(np.uint8), self._dtype.itemsize, 0
        for start, stop in runs:
            self._file.seek(start * size)
            move(data[at : (at := at + (stop - start) * size)])

    def view(self) -> Array:
        """All rows, read as they are touched. Dropping the view lets go of their memory."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), self._dtype, self.size)
        with self._lock:
            self._file.flush()
            return np.asarray(np.memmap(self._file, self._dtype, "r+", shape=(self.size,)))

    def close(self) -> None:
        with self._lock:
            if self._file and not isinstance(self._file, io.BytesIO):
                getattr(self._file, "raw", self._file).close()  # nothing buffered is worth writing
            self._file = None
