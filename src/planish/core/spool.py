"""A growing array that may be larger than memory. Several threads may read and write at once."""

import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from planish.core.arrays import Array

XYZ = np.dtype((np.float64, (3,)))

Runs = Sequence[Sequence[int]]  # of rows: the start and stop of each

_POSITIONED = hasattr(os, "preadv")  # or else threads take turns at the file's one position


class _Rows:
    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self.size, self._lock = np.dtype(dtype), 0, threading.Lock()

    def write(self, start: int, rows: Array) -> None:
        self.scatter([(start, start + len(rows))], rows)

    def append(self, rows: Array) -> None:
        self.write(self.size, rows)

    def read(self, start: int, stop: int) -> Array:
        """Changing the result may or may not change the spool."""
        return self.gather([(start, stop)])

    def scatter(self, runs: Runs, rows: Array) -> None:
        """Write consecutive parts of `rows` to those `runs`."""
        end = max(stop for _, stop in runs)
        with self._lock:
            self.reserve(end)
            self.size = max(self.size, end)
        self._transfer(self._put, runs, np.ascontiguousarray(rows, self._dtype.base))

    def gather(self, runs: Runs) -> Array:
        """The rows of those `runs`, one after another."""
        rows = np.empty(sum(stop - start for start, stop in runs), self._dtype)
        self._transfer(self._get, runs, rows)
        return rows

    def _transfer(self, move: Callable[[int, Array], None], runs: Runs, rows: Array) -> None:
        data, size, at = rows.reshape(-1).view(np.uint8), self._dtype.itemsize, 0
        for start, stop in runs:
            move(start * size, data[at : (at := at + (stop - start) * size)])

    def reserve(self, count: int) -> None:
        """Make room for that many rows. Threads that write at once must keep within it."""

    def _put(self, offset: int, data: Array) -> None:
        raise NotImplementedError

    def _get(self, offset: int, data: Array) -> None:
        raise NotImplementedError


class MemorySpool(_Rows):
    def __init__(self, dtype: DTypeLike) -> None:
        super().__init__(dtype)
        self._bytes = np.empty(0, np.uint8)

    def reserve(self, count: int) -> None:
        if count * self._dtype.itemsize > len(self._bytes):
            used = self._bytes[: self.size * self._dtype.itemsize]
            self._bytes = np.empty(max(count * self._dtype.itemsize, 2 * len(used)), np.uint8)
            self._put(0, used)

    def _put(self, offset: int, data: Array) -> None:
        self._bytes[offset : offset + len(data)] = data

    def _get(self, offset: int, data: Array) -> None:
        data[:] = self._bytes[offset : offset + len(data)]

    def read(self, start: int, stop: int) -> Array:
        return self.view()[start:stop]

    def view(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype, self.size)

    def close(self) -> None:
        self._bytes = np.empty(0, np.uint8)


class FileSpool(_Rows):
    """In a file in `folder` that has no name, and so cannot be left behind."""

    def __init__(self, dtype: DTypeLike, folder: Path) -> None:
        super().__init__(dtype)
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def _put(self, offset: int, data: Array) -> None:
        while len(data):
            if _POSITIONED:
                done = os.pwrite(self._file.fileno(), data.data, offset)
            else:
                with self._lock:
                    self._file.seek(offset)
                    done = self._file.write(data.data)
            offset, data = offset + done, data[done:]

    def _get(self, offset: int, data: Array) -> None:
        done = 1
        while len(data) and done:
            if _POSITIONED:
                done = os.preadv(self._file.fileno(), [data.data], offset)
            else:
                with self._lock:
                    self._file.seek(offset)
                    done = self._file.readinto(data.data)
            offset, data = offset + done, data[done:]

    def view(self) -> Array:
        """All rows, read as they are touched. Dropping the view lets go of their memory."""
        with self._lock:
            return np.asarray(np.memmap(self._file, self._dtype, "r+", shape=(self.size,)))

    def close(self) -> None:
        self._file.close()


type Spool = MemorySpool | FileSpool


def spool_in(folder: Path | None, dtype: DTypeLike) -> Spool:
    """In memory, if there is no `folder`."""
    return MemorySpool(dtype) if folder is None else FileSpool(dtype, folder)
