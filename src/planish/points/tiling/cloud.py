"""A cloud that is added in chunks, estimated by tiles, and read back in its own order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.progress import Progress, no_progress
from planish.core.threads import SERIAL, ThreadPool, in_parallel
from planish.geometry.kernels.order import distinct
from planish.geometry.sampling import Sample
from planish.points.denoiser import GraphModel
from planish.points.model.estimate import ESTIMATE, FEWEST, Held, Model, hold, unseen
from planish.points.model.prior import Census
from planish.points.model.sensors import CONTEXT
from planish.points.tiling.index import Index, Tile, Whole, prepared
from planish.points.tiling.partition import Cut, by_tile, cells, cuts
from planish.points.tiling.spool import XYZ, Spool
from planish.points.tiling.workers import Workers

MOST = 2_000_000_000  # rows are counted in 32 bits
_HUGE = 1e15  # larger coordinates are placeholders
_CHUNK = 1 << 19
_AT_ONCE = 8  # tiles that are sorted in parallel

Runs = list[tuple[int, int]]  # of rows: the start and stop of each
Revision = Callable[[Array, Array, Array], None]  # of points, their context and their estimates


def measured(points: Array) -> tuple[Array, Array]:
    """Which rows hold numbers that can be coordinates, and which are (0, 0, 0)."""
    sizes = np.abs(points)
    largest = np.maximum(np.maximum(sizes[:, 0], sizes[:, 1]), sizes[:, 2])
    return largest < _HUGE, largest == 0


def real_points(points: Array) -> Array:
    """`points` without the rows that may be placeholders."""
    usable, zeros = measured(points)
    return points[usable & ~zeros]


def sample_of(points: Array) -> Array:
    """Up to about 100,000 of the `real_points`."""
    return real_points(points[:: 1 + len(points) // 100_000])


def _taken(context: Array) -> Array:
    """The rows that the model sees. Vegetation stays, but gets normals and may hold outliers."""
    return (context["held"] == Held.NO) | (context["held"] == Held.VEGETATION)


class TiledCloud(ExitStack):
    """Holds a tile in memory and the rest in `folder`, or everything in memory if that is None."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self._folder = folder
        self._points, self._contexts = self._spool(XYZ), self._spool(CONTEXT)
        self._estimates = self._spool(ESTIMATE)
        self._zeros, self.has_context = 0, False
        self.sample = Sample(100_000)  # of the usable points
        self._tiles: Index | Whole = Whole(Tile(np.empty((0, 3)), None))
        self._pool = SERIAL

    def _spool(self, dtype: DTypeLike) -> Spool:
        return self.enter_context(closing(Spool(dtype, self._folder)))

    def __len__(self) -> int:
        return self._points.size

    def add(self, points: Array, context: Array | None = None) -> None:
        """Rows that their `CONTEXT` sets aside neither move nor count as neighbours."""
        if len(self) + len(points) > MOST:
            raise InputError(f"one cloud can have at most {MOST:,} points")
        context = np.zeros(len(points), CONTEXT) if context is None else context
        usable, zeros = measured(points)
        context["held"][~usable] = Held.NO_COORDINATES
        self._zeros += int(zeros.sum())
        self._points.append(points)
        self._contexts.append(context)
        self.has_context |= bool(context["sensor"].any() or context["group"].any())
        self.sample.add(points, _taken(context) & ~zeros)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back what the block adds, if it ends in an error."""
        count, zeros, sample = len(self), self._zeros, deepcopy(self.sample)
        try:
            yield
        except Exception:
            self._points.size = self._contexts.size = count
            self._zeros, self.sample = zeros, sample
            raise

    def estimate(
        self,
        model: Model,
        workers: Workers,
        metric: Callable[[Array], Array] = np.asarray,
        progress: Progress = no_progress,
    ) -> None:
        """Run the model on the points as `metric` maps them."""
        chunks = [(at, min(at + _CHUNK, len(self))) for at in range(0, len(self), _CHUNK)]
        order, cut = self._spool(np.int32), self._cuts(model, metric)
        self._pool = self.enter_context(ThreadPool(workers.threads))
        grouped = self._spool(XYZ), self._spool(CONTEXT)
        with closing(grouped[0]), closing(grouped[1]):
            by_cell = self._group(chunks, cut, metric, grouped, order, progress)
            self._tiles = self._sorted(cut, by_cell, grouped, progress)
        if self._enough:
            run = partial(self._pass, list(by_cell.values()), workers, progress)
            if isinstance(model, GraphModel) and model.architecture.informed:
                run("denoising", model, census := Census())
                if (prior := census.prior())["trust"]:
                    run("refining", replace(model, prior=prior))
            else:
                run("denoising", model)
        for start, stop in chunks:
            estimates, rows = unseen(stop - start, Held.TOO_FEW), order.read(start, stop)
            if self._enough:
                rows = rows[rows >= 0]
                estimates.put(rows, self._estimates.read(start, start + len(rows)))
            held = self._contexts.read(start, stop)["held"]
            hold(estimates, held > 0, held[held > 0])
            self._estimates.write(start, estimates)

    @property
    def _enough(self) -> bool:
        return self._tiles.size >= FEWEST

    @cached_property
    def spacing(self) -> float:
        """Of an estimated cloud. NaN if it has too few points."""
        return self._tiles.spacing(self._pool) if self._enough else np.nan

    def _sorted(
        self,
        cut: Cut | None,
        by_cell: dict[int, Runs],
        grouped: tuple[Spool, Spool],
        progress: Progress,
    ) -> Index | Whole:
        def gathered(spool: Spool, runs: Runs) -> Array:
            return np.concatenate([spool.read(*run) for run in runs])

        def tile(runs: Runs) -> Tile:
            context = gathered(grouped[1], runs) if self.has_context else None
            return Tile(gathered(grouped[0], runs), context)

        members = map(tile, by_cell.values())
        if cut is None and by_cell:
            return Whole(next(members))
        index, corners = Index(self._spool), cells(cut, np.array([[-np.inf] * 3, [np.inf] * 3]))
        ready = in_parallel(prepared, members, min(self._pool.size, _AT_ONCE))
        for cell, (part, places) in zip(by_cell, ready, strict=True):
            index.add(part, places, corners[cell])
            progress("sorting", index.size, len(self))
        return index

    def _pass(
        self,
        runs: list[Runs],
        workers: Workers,
        progress: Progress,
        stage: str,
        model: Model,
        census: Census | None = None,
    ) -> None:
        """Estimate every tile, and store its rows at its `runs`."""
        progress(stage, done := 0, len(self))
        tiles = self._tiles.with_overlap(model.hops, model.tile // 2, self._pool)
        for tile, (points, estimates) in enumerate(workers.estimate(model, tiles)):
            places = self._tiles.places(tile)
            if census:
                census.add(points, estimates, places.max() + 1, self._pool)
            rows = self._pool.take(estimates, places)
            sizes = np.cumsum([stop - start for start, stop in runs[tile]])
            for (start, _), part in zip(runs[tile], np.split(rows, sizes), strict=False):
                self._estimates.write(start, part)
            progress(stage, done := done + len(rows), len(self))

    def revise(self, revision: Revision, start: int, stop: int, size: int = _CHUNK) -> None:
        """Let `revision` change the estimates of those rows, `size` at a time."""
        for at in range(start, stop, size):
            rows = at, min(at + size, stop)
            points, estimates = self.read(*rows)
            revision(points, self._contexts.read(*rows), estimates)
            self._estimates.write(at, estimates)

    def _cuts(self, model: Model, metric: Callable[[Array], Array]) -> Cut | None:
        sample = metric(self.sample.rows) if len(self) > model.whole else np.empty((0, 3))
        sample = sample[distinct(sample)[0]]
        count = len(sample) / self.sample.share
        return cuts(sample, 1 if count <= model.whole else int(np.ceil(count / model.tile)))

    def _group(
        self,
        chunks: Runs,
        cut: Cut | None,
        metric: Callable[[Array], Array],
        grouped: tuple[Spool, Spool],
        order: Spool,
        progress: Progress,
    ) -> dict[int, Runs]:
        """Sort each chunk's usable rows by tile, and return the runs of each tile that has any."""
        runs: dict[int, Runs] = {}
        for start, stop in chunks:
            points, context = self._points.read(start, stop), self._contexts.read(start, stop)
            if self._zeros > 1:  # one point may lie there, but a pile is a scanner's "no return"
                context["held"][measured(points)[1]] = Held.NO_COORDINATES
                self._contexts.write(start, context)
            rows = np.flatnonzero(_taken(context))
            points = metric(points.take(rows, 0))
            tiles, at = by_tile(cut, points, np.arange(len(rows))), start
            for tile, members in enumerate(tiles):
                if len(members):
                    runs.setdefault(tile, []).append((at, at := at + len(members)))
            members = np.concatenate(tiles)
            grouped[0].write(start, self._pool.take(points, members))
            if self.has_context:
                grouped[1].write(start, self._pool.take(context, rows[members]))
            order.append(np.concatenate([rows[members], np.full(stop - at, -1)]))
            progress("tiling", stop, len(self))
        return dict(sorted(runs.items()))

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        """Those rows as they were added, and their estimates."""
        return self._points.read(start, stop), self._estimates.read(start, stop)

    def chunks(self, start: int, stop: int) -> Iterator[tuple[Array, Array, Array]]:
        """The points, their context and their estimates."""
        for at in range(start, stop, _CHUNK):
            rows = at, min(at + _CHUNK, stop)
            yield self._points.read(*rows), self._contexts.read(*rows), self._estimates.read(*rows)
