"""Where tiles are estimated: on this machine's threads, or on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.core.errors import InputError, PlanishError, require
from planish.core.threads import in_parallel
from planish.points.model.estimate import Model
from planish.points.tiling.index import Tile

_PATIENCE = 60  # seconds to wait for a cluster's first worker


def _job(model: Model, points: Array, context: Array | None, threads: int) -> Array:
    return model.estimate(np.require(points, requirements=["C", "W", "A"]), threads, context)


@dataclass(frozen=True)
class Workers:
    threads: int
    scheduler: str | None = None

    def estimate(self, model: Model, tiles: Iterable[Tile]) -> Iterator[tuple[Array, Array]]:
        """Each tile's points in turn, with their estimates."""

        def here(tile: Tile) -> tuple[Array, Array]:
            return tile.points, _job(model, *tile, self.threads)

        if self.scheduler is not None:
            return _on_cluster(self.scheduler, model, tiles)
        at_once = min(model.at_once, self.threads)
        return map(here, tiles) if at_once == 1 else in_parallel(here, tiles, at_once)


def _on_cluster(address: str, model: Model, tiles: Iterable[Tile]) -> Iterator[tuple[Array, Array]]:
    """A job carries its points, so workers need no shared disk, and a lost job can run again."""
    distributed = require("distributed", "cluster", "Running on a cluster")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    pending: deque[tuple[Array, Any]] = deque()

    def oldest() -> tuple[Array, Array]:
        points, job = pending.popleft()
        return points, job.result()

    try:
        with client:
            client.wait_for_workers(1, timeout=_PATIENCE)
            for tile in tiles:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    pending.append((tile.points, client.submit(_job, model, *tile, 1, pure=False)))
                while len(pending) > 2 * sum(client.nthreads().values()):
                    yield oldest()
            while pending:
                yield oldest()
    except (
        distributed.KilledWorker,
        distributed.CancelledError,
        distributed.comm.CommClosedError,
        TimeoutError,
        ImportError,
    ) as error:
        raise PlanishError(f"the cluster at {address} failed: {error}") from error
