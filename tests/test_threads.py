"""Thread pools cover their work, pass on errors, and do not change results."""

import threading

import numpy as np
import pytest

import planish
from planish.core import threads
from planish.core.threads import ThreadPool, ahead
from planish.geometry import neighbours
from planish.geometry.kernels.order import spatial_order
from planish.io import chunking
from planish.points.denoiser import GraphModel
from planish.points.tiling import cloud as tiled
from planish.points.tiling import index

from conftest import wavy


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("count", [0, 1, 257, 100_003])
def test_slices_cover_each_row_once_and_in_order(size, count):
    with ThreadPool(size) as pool:
        parts = pool.map_slices(lambda rows: np.arange(count)[rows], count)
    assert np.array_equal(np.concatenate(parts), np.arange(count))


def test_the_next_item_is_made_while_one_is_used():
    started = threading.Event()

    def items():
        yield 0
        started.set()
        yield 1
        raise KeyError

    results = ahead(items(), 2)
    assert next(results) == 0 and started.wait(30) and next(results) == 1
    with pytest.raises(KeyError):
        next(results)


@pytest.mark.parametrize("suffix", ["laz", "copc.laz"])
def test_a_file_in_many_parts_is_the_same_for_any_number_of_threads(suffix, tmp_path, monkeypatch):
    classes = {"classification": np.random.default_rng(0).choice([2, 2, 5, 6], 4000)}
    planish.write(tmp_path / "a.laz", planish.Cloud(wavy(4000) * 30, classes))
    for owner, name, size in (
        *((chunking, "CHUNK", 1100), (tiled, "_CHUNK", 700), (threads, "_BLOCK", 320)),
        *((GraphModel, "whole", 1500), (GraphModel, "tile", 1500), (index, "_LEAVES_AT_ONCE", 32)),
    ):
        monkeypatch.setattr(owner, name, size)
    outputs = {count: tmp_path / f"{count}.{suffix}" for count in (1, 5)}
    for count, path in outputs.items():
        planish.denoise_file(tmp_path / "a.laz", path, "fast", threads=count, outliers="mark")
    assert outputs[1].read_bytes() == outputs[5].read_bytes()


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
            assert all(map(np.array_equal, shared, neighbours.nearest(points, 8), strict=True))
