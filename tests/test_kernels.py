import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planish
from planish.geometry import neighbours
from planish.geometry.kernels.matching import auction
from planish.geometry.kernels.order import distinct, spatial_order
from planish.points.kernels import dense

from conftest import wavy

seeds = st.integers(0, 2**32)


def awkward(seed, count):
    """Flat, on a line, on a grid with ties, or at wildly different densities."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3))
    return [
        points,
        points * (1, 1, 0),
        points * (1, 0, 0),
        np.unique(np.round(3 * points), axis=0),
        points * 10.0 ** rng.integers(-4, 5, (count, 1)),
    ][seed % 5] + rng.choice([0, 5e6])


@given(seeds, st.integers(40, 700))
def test_nearest_agrees_with_brute_force(seed, count):
    points = awkward(seed, count)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(len(points), np.inf))
    found, radius = neighbours.nearest(points, 16)
    np.testing.assert_allclose(radius, np.sort(gaps)[:, 16], rtol=1e-5)
    for row, own, reach in zip(found, gaps, radius, strict=True):
        assert set(np.flatnonzero(own < reach * (1 - 1e-5))) <= set(row)
        assert (own[row[row >= 0]] < reach * (1 + 1e-5)).all()


@given(seeds, st.integers(1, 700))
def test_closest_agrees_with_brute_force(seed, count):
    points = awkward(seed, count)
    queries = points[0] + np.random.default_rng(seed).normal(size=(50, 3))
    gaps = np.linalg.norm(queries[:, None] - points, axis=2)
    assert (gaps[np.arange(50), neighbours.closest(points, queries)] == gaps.min(1)).all()


@given(seeds, st.integers(0, 500))
def test_distinct_and_order(seed, count):
    points = np.round(np.random.default_rng(seed).normal(size=(count, 3)))
    firsts, places = distinct(points)
    assert (points[firsts][places] == points).all()
    assert len(firsts) == len(np.unique(points + 0.0, axis=0))
    assert sorted(spatial_order(points)) == list(range(count))


@given(seeds, st.integers(1, 40), st.integers(1, 70), st.sampled_from([16, 32, 48]))
def test_linear_is_a_matrix_product(seed, rows, depth, width):
    rng = np.random.default_rng(seed)
    x, w, add = (rng.normal(size=s).astype("f4") for s in [(rows, depth), (depth, width), width])
    expected = np.maximum(x @ w + add, 0)
    np.testing.assert_allclose(dense.linear(x, w, add, relu=True), expected, atol=1e-4)


def test_tanh_and_exp_are_as_exact_as_float32():
    x, out = np.linspace(-30, 30, 16_000, dtype="f4"), np.empty(16_000, "f4")
    dense.tanh(x, out)
    np.testing.assert_allclose(out, np.tanh(x), atol=1e-6)
    dense.exp(x / 30, 2, out)
    np.testing.assert_allclose(out, np.exp(x / 15), rtol=1e-5)


def test_auction_undoes_a_shuffle_one_to_one():
    rng = np.random.default_rng(0)
    grid = np.indices((12, 12, 1)).reshape(3, -1).T.astype(float)
    points = grid + rng.normal(0, 0.5, grid.shape)
    candidates = neighbours.nearest(grid, 32, points)[0]
    rows = auction(points, grid, candidates, np.ones(144), 64.0, 0.01)
    assert len(set(rows)) == 144
    assert np.square(points - grid[rows]).sum() < np.square(points - grid).sum()


def test_a_processor_without_wide_vectors_gives_the_same_result(tmp_path):
    import planish

    np.save(tmp_path / "in.npy", wavy())
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "planish", "denoise", "in.npy", "-o", "out.npy"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    assert np.load(tmp_path / "out.npy") == pytest.approx(planish.denoise(wavy()), abs=1e-5)


def test_an_edit_to_an_inlined_helper_is_compiled_again(tmp_path):
    package = shutil.copytree(
        Path(planish.__file__).parent,
        tmp_path / "planish",
        ignore=shutil.ignore_patterns("__pycache__", "weights"),
    )
    head = "from planish.core.jit import inline, kernel\n"
    (package / "outer.py").write_text(
        f"{head}from planish.inner import part\n@kernel\ndef whole(): return part()\n"
    )
    script = "from planish.outer import whole; print(whole(), len(whole.stats.cache_hits))"

    def run_with(value):
        (package / "inner.py").write_text(f"{head}@inline\ndef part(): return {value}\n")
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run_with(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
