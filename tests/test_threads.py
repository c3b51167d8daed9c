"""Thread pools cover their work, pass on errors, and do not change results."""

import threading

import numpy as np
import pytest

from planish.core.threads import ThreadPool
from planish.geometry import neighbours
from planish.geometry.kernels.order import spatial_order


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("count", [0, 1, 257, 100_003])
def test_slices_cover_each_row_once_and_in_order(size, count):
    with ThreadPool(size) as pool:
        parts = pool.map_slices(lambda rows: np.arange(count)[rows], count)
    assert np.array_equal(np.concatenate(parts), np.arange(count))


def test_every_thread_of_a_pool_works():
    meeting = threading.Barrier(3, timeout=30)
    with ThreadPool(3) as pool:
        assert sorted(pool.map_items(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_an_error_on_a_worker_reaches_the_caller():
    meeting, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def job(_):
        meeting.wait()
        if threading.current_thread() is not caller:
            raise KeyError

    with ThreadPool(2) as pool, pytest.raises(KeyError):
        pool.map_items(job, range(2))


@pytest.mark.parametrize("count", [0, 5, 4097, 65_537])
def test_order_and_search_are_the_same_for_any_pool(count):
    points = np.random.default_rng(count).integers(0, 60, (count, 3)).astype(float)
    with ThreadPool(5) as pool:
        assert np.array_equal(spatial_order(points, pool), spatial_order(points))
        if count:
            shared = neighbours.nearest(points, 8, pool=pool)
            assert all(map(np.array_equal, shared, neighbours.nearest(points, 8)))
