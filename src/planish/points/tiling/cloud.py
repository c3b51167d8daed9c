"""A cloud that is added in chunks, estimated by tiles, and read back in its own order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from functools import cached_property, partial
from operator import call
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from planish.core.allocator import release_freed_memory
from planish.core.arrays import Array
from planish.core.errors import InputError
from planish.core.progress import Progress, no_progress
from planish.core.spool import XYZ, Runs, Spool, spool_in
from planish.core.threads import ThreadPool, ahead, in_parallel
from planish.geometry.kernels.order import distinct
from planish.geometry.sampling import StreamSample
from planish.points.model.estimate import ESTIMATE, FEWEST, Held, Model, hold, unseen
from planish.points.model.placeholders import usable_and_zero
from planish.points.model.sensors import CONTEXT
from planish.points.tiling.index import SingleTile, Tile, TileIndex, prepared
from planish.points.tiling.partition import Partition, cuts
from planish.points.tiling.workers import Workers

MOST = 2_000_000_000  # rows are counted in 32 bits
_CHUNK = 1 << 19
_AT_ONCE = 8  # chunks or tiles in parallel, which bounds their memory
# Points that are sampled: for the cloud's frame, for its partition, and of those for each tile.
_SAMPLE, _SAMPLE_FOR_TILES, _SAMPLE_PER_TILE = 100_000, 500_000, 5000


Revision = Callable[[Array, Array, Array], None]  # of points, their context and their estimates
# Of a tile's points and estimates, how many of them come before its overlap, and the threads.
Observer = Callable[[Array, Array, int, ThreadPool], None]


def _spans(start: int, stop: int, size: int | None = None) -> list[tuple[int, int]]:
    size = size or _CHUNK
    return [(at, min(at + size, stop)) for at in range(start, stop, size)]


def _taken(context: Array) -> Array:
    """The rows that the model sees. Vegetation stays, but gets normals and may hold outliers."""
    held = context["held"]
    return (held == Held.NO) | (held == Held.VEGETATION) | (held == Held.ONLY_SEARCHED)


class TiledCloud(ExitStack):
    """Holds a tile in memory and the rest in `folder`, or everything in memory if that is None.

    Its steps are `add`, `partition`, `run`, `restore_order`, and then `revise`, `map` and `read`.
    """

    def __init__(self, folder: Path | None, workers: Workers) -> None:
        super().__init__()
        self._folder, self.workers = folder, workers
        self.pool = self.enter_context(ThreadPool(workers.threads))
        self._points, self._contexts = self._spool(XYZ), self._spool(CONTEXT)
        self._estimates = self._spool(ESTIMATE)
        self._order = self._spool(np.int32)  # in each chunk, its rows in the tiles' order, then -1
        self._zeros, self._has_sensor, self._groups = 0, False, set[int]()
        self._sample = StreamSample(_SAMPLE_FOR_TILES)  # of the usable points
        self._tiles: TileIndex | SingleTile = SingleTile(Tile(np.empty((0, 3)), None))
        self._borders = np.empty((0, 1), np.int32)  # [chunk, tile + 1]: its rows, in that order
        self._progress: Progress = no_progress

    def _spool(self, dtype: DTypeLike) -> Spool:
        return self.enter_context(closing(spool_in(self._folder, dtype)))

    def __len__(self) -> int:
        return self._points.size

    def in_parallel[A, B](
        self, function: Callable[[A], B], items: Iterable[A], most: int = _AT_ONCE
    ) -> Iterator[B]:
        """If an error abandons the results, the threads end with the cloud."""
        results = in_parallel(function, items, min(self.pool.size, most))
        return self.enter_context(closing(results))

    @property
    def sample(self) -> Array:
        """Of the usable points."""
        return _thinned(self._sample.rows, 2 * _SAMPLE)

    def add(self, points: Array, context: Array | None = None) -> None:
        """Rows that their `CONTEXT` sets aside neither move nor count as neighbours."""
        if len(self) + len(points) > MOST:
            raise InputError(f"one cloud can have at most {MOST:,} points")
        context = np.zeros(len(points), CONTEXT) if context is None else context
        wanted = np.empty(len(points), bool)

        def survey(rows: slice) -> tuple[int, bool, Array]:
            own, (usable, zeros) = context[rows], usable_and_zero(points[rows])
            own["held"][~usable] = Held.NO_COORDINATES
            taken = _taken(own)
            wanted[rows] = taken & ~zeros
            groups = np.flatnonzero(np.bincount(own["group"][taken]))
            return int(np.count_nonzero(zeros)), bool(own["sensor"].any()), groups

        for zeros, has_sensor, groups in self.pool.map_blocks(survey, len(points)):
            self._zeros += zeros
            self._has_sensor |= has_sensor
            self._groups.update(groups.tolist())
        stores = [
            partial(self._points.append, points),
            partial(self._contexts.append, context),
            partial(self._sample.add, points, wanted),
        ]
        self.pool.map_items(call, stores)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back what the block adds, if it ends in an error."""
        count, zeros, sample = len(self), self._zeros, deepcopy(self._sample)
        try:
            yield
        except Exception:
            self._points.size = self._contexts.size = count
            self._zeros, self._sample = zeros, sample
            raise

    def partition(
        self,
        model: Model,
        metric: Callable[[Array], Array] = np.asarray,
        progress: Progress = no_progress,
    ) -> None:
        """Cut the points, as `metric` maps them, into tiles of the size that `model` takes."""
        self._progress = progress
        partition = self._partition(model, metric)
        grouped = self._spool(XYZ), self._spool(CONTEXT)
        for spool in (*grouped, self._order, self._estimates):
            spool.reserve(len(self))
        borders = self._group(partition, metric, grouped)
        filled = np.flatnonzero(np.diff(borders).any(0))
        self._borders = borders[:, [*filled, -1]]
        if len(filled):
            self._tiles = self._indexed([partition.cells[at] for at in filled], grouped)
        for spool in grouped:  # after an error, they outlast the threads that use them
            spool.close()

    def _runs(self, tile: int) -> Runs:
        """Where a tile's rows lie, once each chunk is in the tiles' order."""
        runs = self._borders[:, tile : tile + 2]
        return runs[runs[:, 0] < runs[:, 1]].tolist()

    def run(self, stage: str, model: Model, observer: Observer | None = None) -> None:
        """Estimate every tile with its overlap. The estimates are stored in the tiles' order.

        While the model has one tile, the next is gathered and the last is stored.
        """
        tiles = self._tiles.with_overlap(model.hops, model.tile // 2, self.pool)
        tiles = self.enter_context(closing(ahead(tiles, self.pool.size)))

        def estimated() -> Iterator[tuple[int, Array, Array]]:
            for tile, (points, estimates) in enumerate(self.workers.estimate(model, tiles)):
                places = self._tiles.places(tile)
                if observer:
                    observer(points, estimates, places.max() + 1, self.pool)
                yield tile, estimates, places

        def store(result: tuple[int, Array, Array]) -> int:
            tile, estimates, places = result
            self._estimates.scatter(self._runs(tile), estimates.take(places))
            return len(places)

        if self._folder:
            release_freed_memory()
        self._progress(stage, done := 0, len(self))
        for count in self.in_parallel(store, estimated(), most=2):
            self._progress(stage, done := done + count, len(self))

    def restore_order(self) -> None:
        """After the last `run`: give each row its estimate, and hold those that must stay."""

        def restore(span: tuple[int, int]) -> None:
            start, stop = span
            estimates, rows = unseen(stop - start, Held.TOO_FEW), self._order.read(start, stop)
            if self.has_enough:
                rows = rows[rows >= 0]
                estimates.put(rows, self._estimates.read(start, start + len(rows)))
            held = self._contexts.read(start, stop)["held"]
            hold(estimates, rows := np.flatnonzero(held), held[rows])
            self._estimates.write(start, estimates)

        list(self.in_parallel(restore, _spans(0, len(self))))

    @property
    def has_context(self) -> bool:
        """Whether any point's sensor is known, or the points fall into several groups."""
        return self._has_sensor or len(self._groups) > 1

    @property
    def has_enough(self) -> bool:
        """Of a partitioned cloud: whether it has enough distinct points to be denoised."""
        return self._tiles.size >= FEWEST

    @cached_property
    def spacing(self) -> float:
        """The median distance to the nearest other point. NaN if it has too few points."""
        return self._tiles.spacing(self.pool) if self.has_enough else np.nan

    def _indexed(self, cells: list[Array], grouped: tuple[Spool, Spool]) -> TileIndex | SingleTile:
        """Free each tile of duplicates, and put it in spatial order."""

        def gathered(tile: int) -> Tile:
            runs = self._runs(tile)
            context = grouped[1].gather(runs) if self.has_context else None
            return Tile(grouped[0].gather(runs), context)

        def ready() -> Iterator[tuple[Tile, Array, Array]]:
            done, tiles = 0, self.in_parallel(lambda at: prepared(gathered(at)), range(len(cells)))
            for (tile, places), cell in zip(tiles, cells, strict=True):
                yield tile, places, cell
                self._progress("sorting", done := done + len(places), len(self))

        if len(cells) == 1:
            return SingleTile(gathered(0))
        return TileIndex(self._spool, len(self), ready())

    def _partition(self, model: Model, metric: Callable[[Array], Array]) -> Partition:
        """A k-d partition, from the sample. One tile if the model takes the cloud whole."""
        if len(self) <= model.whole:
            return Partition(None)
        sample = self._sample.rows
        some = _thinned(sample, max(_SAMPLE_PER_TILE * len(self) // model.tile, _SAMPLE))
        kept = metric(some.take(distinct(some)[0], 0))
        count = len(kept) / max(len(some), 1) * len(sample) / self._sample.share
        tiles = 1 if count <= model.whole else int(np.ceil(count / model.tile))
        return Partition(cuts(kept, tiles))

    def _group(
        self, partition: Partition, metric: Callable[[Array], Array], grouped: tuple[Spool, Spool]
    ) -> Array:
        """Sort each chunk's usable rows by tile. Returns their borders, [chunk, tile + 1]."""

        def group(span: tuple[int, int]) -> Array:
            start, stop = span
            points, context = self._points.read(*span), self._contexts.read(*span)
            if self._zeros > 1:  # one point may lie there, but a pile is a scanner's "no return"
                context["held"][usable_and_zero(points)[1]] = Held.NO_COORDINATES
                self._contexts.write(start, context)
            rows = np.flatnonzero(_taken(context))
            points = metric(points if len(rows) == len(points) else points.take(rows, 0))
            members, borders = partition.sorted(points)
            order = np.full(stop - start, -1, np.int32)
            order[: len(rows)] = rows = rows.take(members)
            grouped[0].write(start, points.take(members, 0))
            if self.has_context:
                grouped[1].write(start, context.take(rows))
            self._order.write(start, order)
            return start + borders

        spans = _spans(0, len(self))
        borders = np.empty((len(spans), len(partition.cells) + 1), np.int32)
        for chunk, own in enumerate(self.in_parallel(group, spans)):
            borders[chunk] = own
            self._progress("tiling", spans[chunk][1], len(self))
        return borders

    def revise(self, revision: Revision, start: int, stop: int, size: int | None = None) -> None:
        """Let `revision` change the estimates of those rows, `size` at a time and in parallel."""

        def revise(span: tuple[int, int]) -> None:
            points, estimates = self.read(*span)
            revision(points, self._contexts.read(*span), estimates)
            self._estimates.write(span[0], estimates)

        # Searches among a chunk's rays take hundreds of bytes a point.
        list(self.in_parallel(revise, _spans(start, stop, size), most=_AT_ONCE // 2))

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        """Those rows as they were added, and their estimates. Only a revision may change them."""
        return self._points.read(start, stop), self._estimates.read(start, stop)

    def map[B](
        self, function: Callable[[Array, Array, Array], B], start: int, stop: int
    ) -> Iterator[B]:
        """`function` of each chunk's points, their context and their estimates, in parallel."""

        def of_chunk(span: tuple[int, int]) -> B:
            points, estimates = self.read(*span)
            return function(points, self._contexts.read(*span), estimates)

        return self.in_parallel(of_chunk, _spans(start, stop))


def _thinned(rows: Array, most: int) -> Array:
    return np.ascontiguousarray(rows[:: 1 + len(rows) // most])
