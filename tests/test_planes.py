"""Normals and outliers alone."""

import numpy as np
import pytest

import planish
from planish import Cloud
from planish.points.planes import PlaneFit

from conftest import wavy

SURFACE = wavy(noise=0.002)
STRAYS = wavy(20, seed=1) + np.outer(np.linspace(0.12, 0.4, 20), (0, 0, 1))
POINTS, IS_STRAY = np.vstack([SURFACE, STRAYS]), np.arange(3020) >= 3000


def degrees(normals, truth):
    return np.degrees(np.arccos(np.clip((normals * truth).sum(1), -1, 1)))


def test_normals_point_up_from_a_noisy_surface_in_any_unit():
    x, y = 4 * SURFACE[:, 0], 3 * SURFACE[:, 1]
    truth = np.column_stack([-0.2 * np.cos(x) * np.cos(y), 0.15 * np.sin(x) * np.sin(y), x**0])
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    for points in (SURFACE, SURFACE * 1e-6, SURFACE * 1e3 + 5e6):
        assert degrees(planish.estimate_normals(points), truth).mean() < 1.2


def test_a_crease_keeps_its_sides():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    normals = planish.estimate_normals(np.column_stack([x, y, np.abs(x)]))
    errors = degrees(normals, np.column_stack([-np.sign(x), 0 * x, x**0]) / np.sqrt(2))
    assert np.median(errors[np.abs(x) < 0.05]) < 3  # a single fit there errs by about 20


def test_grids_and_lines_get_normals_and_placeholders_get_none():
    grid = np.mgrid[1:13, 1:13, 1:2].reshape(3, -1).T
    line = np.outer(np.arange(100, 200), (1, 2, 3))
    points = np.vstack([grid, line, grid[:1], [[np.nan] * 3]])
    normals = planish.estimate_normals(points)
    assert np.allclose(normals[:144], (0, 0, 1)) and np.allclose(normals[-2:], [[0, 0, 1], [0] * 3])
    assert np.allclose(np.linalg.norm(normals[144:244], axis=1), 1)
    assert np.allclose(normals[144:244] @ (1, 2, 3), 0, atol=1e-4)
    assert not planish.find_outliers(points)[:144].any()


def test_outliers_are_found_but_never_in_the_ground():
    assert np.array_equal(planish.find_outliers(POINTS), IS_STRAY)
    assert not planish.find_outliers(Cloud(POINTS, {"classification": np.full(3020, 2)})).any()


def test_neither_tiles_nor_threads_change_them(monkeypatch):
    whole = planish.estimate_normals(POINTS, threads=1)
    monkeypatch.setattr(PlaneFit, "whole", 700)
    monkeypatch.setattr(PlaneFit, "tile", 700)
    assert np.allclose(planish.estimate_normals(POINTS, threads=5), whole, atol=1e-5)
    assert np.array_equal(planish.find_outliers(POINTS, threads=5), IS_STRAY)


@pytest.mark.parametrize("suffix", ["laz", "csv"])
def test_the_commands_leave_the_points_where_they_are(cli, tmp_path, suffix):
    source, result = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    planish.write(source, POINTS)
    before = planish.read(source).xyz

    status, (summary,), _ = cli("normals", source, "-o", result)
    assert status == 0 and summary["provenance"]["model"] == "planes"
    after = planish.read(result)
    normals = np.column_stack(list(after.fields.values())[-3:])
    assert np.array_equal(after.xyz, before)
    assert np.allclose(normals, planish.estimate_normals(before), atol=1e-6)

    assert cli("outliers", source, "-o", result)[1][0]["outliers"] == 20
    assert np.array_equal(planish.read(result).xyz, before)
    assert cli("outliers", source, "-o", result, "--remove")[0] == 0
    assert np.array_equal(planish.read(result).xyz, before[~IS_STRAY])
