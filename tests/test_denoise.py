"""What `planish.denoise` promises, with the shipped models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planish
from planish.geometry import neighbours
from planish.points.denoiser import GraphModel
from planish.points.tiling import cloud as tiled
from planish.points.tiling import index
from planish.simulation import solids, tripod

from conftest import error, shared, wavy

SPACING = neighbours.spacing(wavy())


@pytest.fixture(scope="module")
def cleaned():
    return planish.denoise(wavy())


def moves(points, **options):
    return np.linalg.norm(planish.denoise(points, **options) - points, axis=1)


def cup():
    """Evenly sampled, with a wall three times as thick as its noise."""
    rng = np.random.default_rng(1)
    mesh = solids.lathe([0, 0.5, 0.5, 0.455, 0.455, 0], [0, 0, 1, 1, 0.2, 0.2], 96)
    return rng.normal(mesh.sample_poisson_disk(20_000, rng)[0], 0.015)


def rms(values):
    return np.sqrt(np.mean(values**2))


LEFT = {"default": (0.24, 0.2, 0.17), "best": (0.22, 0.165, 0.14), "fast": (0.41, 0.36, 0.28)}


@pytest.mark.parametrize("case", range(3))
@pytest.mark.parametrize("model", LEFT)
def test_a_tripod_scan_loses_most_of_its_noise(model, case):
    level, left = (0.15, 0.5, 1.5)[case], LEFT[model][case]
    clean, rays = tripod.scan()
    sigma = level * neighbours.spacing(clean)
    noisy = clean + rays * np.random.default_rng(0).normal(0, sigma, (len(clean), 1))
    assert rms(tripod.distance(planish.denoise(noisy, model))) < left * rms(tripod.distance(noisy))


@pytest.mark.parametrize("model", ["default", "fast", "best"])
def test_a_clean_scan_stays_on_its_surfaces(model):
    clean, _ = tripod.scan()
    assert tripod.distance(clean).max() < 1e-9
    assert rms(tripod.distance(planish.denoise(clean, model))) < 0.004 * neighbours.spacing(clean)


@pytest.mark.parametrize("model", ["default", "best"])
def test_the_sides_of_a_thin_wall_stay_apart(model):
    noisy = cup()
    on_wall = (0.3 < noisy[:, 2]) & (noisy[:, 2] < 0.9)
    radii = np.hypot(*planish.denoise(noisy, model)[on_wall, :2].T)
    assert rms(np.minimum(abs(radii - 0.5), abs(radii - 0.455))) < 0.006  # 0.0225 if they merge


def test_a_second_pass_depends_on_neither_tiles_nor_frame(monkeypatch, tmp_path):
    noisy, stages = cup(), set()
    whole = planish.denoise(noisy, "best")
    monkeypatch.setattr(GraphModel, "whole", 18_000)
    monkeypatch.setattr(GraphModel, "tile", 18_000)
    planish.write(tmp_path / "in.npy", 50 * noisy[::-1, ::-1])
    planish.denoise_file(
        tmp_path / "in.npy", tmp_path / "out.npy", "best", progress=lambda s, *_: stages.add(s)
    )
    assert "refining" in stages
    gaps = np.linalg.norm(np.load(tmp_path / "out.npy")[::-1, ::-1] / 50 - whole, axis=1)
    # Without tiles too, rounding alone shifts a rare point by a twentieth of the spacing.
    assert (np.quantile(gaps, (0.999, 1)) / neighbours.spacing(whole) < (0.005, 0.1)).all()


def test_noise_and_normals_are_estimated():
    points = wavy(noise=0.002)
    found = planish.estimate(points)
    assert np.median(found["noise"]) == pytest.approx(0.002, rel=0.25)
    assert np.median(np.abs(found["normal"][:, 2])) > 0.98


@given(st.integers(0, 2**32))
def test_place_units_turn_and_order_change_nothing(cleaned, seed):
    rng = np.random.default_rng(seed)
    turn, order = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.permutation(len(cleaned))
    scale, shift = 10 ** rng.uniform(-1, 4), rng.uniform(-6e6, 6e6, 3)
    result = planish.denoise(wavy()[order] @ turn * scale + shift)
    assert np.abs((result - shift) / scale @ turn.T - cleaned[order]).max() < 0.003 * SPACING


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_extreme_units(cleaned, scale):
    assert planish.denoise(wavy() * scale) / scale == pytest.approx(cleaned, abs=1e-3 * SPACING)


def test_threads_change_no_bit():
    points = wavy(9000)
    assert (planish.denoise(points, threads=1) == planish.denoise(points, threads=5)).all()


def test_placeholders_and_duplicates_affect_nothing(cleaned):
    odd = np.array([[np.nan] * 3, [1, np.inf, 1], [3e38, 0, 0], *[[0, 0, 0]] * 500])
    points = np.vstack([odd, wavy(), wavy()[:700]])
    expected = np.vstack([odd, cleaned, cleaned[:700]])
    np.testing.assert_array_equal(planish.denoise(points), expected)


def test_far_outliers_stay_and_disturb_nothing(cleaned):
    outliers = np.random.default_rng(0).normal(size=(12, 3)) * np.logspace(1, 6, 12)[:, None]
    result = planish.denoise(np.vstack([wavy(), outliers]))
    assert result[:-12] == pytest.approx(cleaned, abs=1e-3 * SPACING)
    assert (result[-12:] == outliers).all()


@pytest.mark.parametrize("count", [0, 1, 7, 63])
def test_tiny_clouds_pass_through(count):
    assert np.array_equal(planish.denoise(wavy(count)), wavy(count))


def test_a_wire_stays_a_wire():
    along = np.linspace(1, 2, 150)
    wire = np.column_stack([along, along, 0.3 + 0.1 * (along - 1.5) ** 2])
    result = planish.denoise(np.vstack([wavy(), wire]))
    assert error(result[:-150]) < 0.5 * error(wavy())
    assert np.linalg.norm(result[-150:] - wire, axis=1).max() < 0.5 * SPACING


@pytest.mark.parametrize("kind", ["random", "standard_normal"])
def test_a_volume_is_not_flattened(kind):
    def roundness(points):
        offsets = points[neighbours.nearest(points, 16)[0]]
        offsets -= offsets.mean(1, keepdims=True)
        spreads = np.sqrt(np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets))
        return (spreads[:, 0] / spreads[:, 2]).mean()

    bush = getattr(np.random.default_rng(0), kind)((6000, 3))
    assert roundness(planish.denoise(bush)) > 0.9 * roundness(bush)


def test_a_forest_canopy_stays_put():
    points = planish.read(shared("scans/airborne_mixed_conifer.laz")).xyz
    assert np.percentile(moves(points)[points[:, 2] > 3], 90) < 0.1 * neighbours.spacing(points)


@given(st.integers(0, 2**32))
def test_no_point_flies_off_a_degenerate_cloud(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(400, 3))
    points = [
        points * (1, 0, 0),
        np.round(points * (3, 3, 0)),
        points[np.arange(400) // 40] + 1e-12 * points,
        points * 10.0 ** rng.integers(-8, 8, (400, 1)),
        points / np.linalg.norm(points, axis=1, keepdims=True) * (np.arange(400) > 0)[:, None],
    ][seed % 5]
    firsts = np.unique(points, axis=0, return_index=True)[1]
    reach = neighbours.nearest(points[firsts], 32)[1]
    assert (moves(points)[firsts] <= reach).all()


def test_scattered_outliers_are_found_and_the_sparse_far_part_survives():
    rng = np.random.default_rng(0)
    ranges, angles = np.meshgrid(1.6 / np.tan(np.linspace(0.04, 1, 150)), np.linspace(0, 2, 80))
    ground = np.column_stack(
        [(ranges * f(angles)).ravel() for f in (np.cos, np.sin, np.zeros_like)]
    )
    dust = rng.uniform((-1, 1, 0.5), (3, 4, 3), (300, 3))
    found = planish.estimate(np.vstack([ground + rng.normal(0, 0.004, ground.shape), dust]))[
        "stray"
    ]
    assert (found[:-300] < 0.5).all() and (found[-300:] > 0.5).mean() > 0.9


def test_strength_and_longest_move(cleaned):
    assert planish.denoise(wavy(), strength=0.5) == pytest.approx((wavy() + cleaned) / 2)
    assert moves(wavy(), max_move=0.001).max() == pytest.approx(0.001)


def test_tiles_leave_no_seam(monkeypatch):
    clean, rays = tripod.scan(30_000)
    rng = np.random.default_rng(0)
    points = np.vstack(
        [clean + rays * rng.normal(0, 0.01, (len(clean), 1)), rng.normal(4, 1, (50, 3))]
    )
    points = rng.permutation(np.vstack([points, points[:300], np.full((9, 3), np.nan)]))
    whole = planish.denoise(points)
    monkeypatch.setattr(tiled, "_CHUNK", 7000)
    monkeypatch.setattr(index, "_LEAVES_AT_ONCE", 512)
    monkeypatch.setattr(GraphModel, "whole", 12_000)
    monkeypatch.setattr(GraphModel, "tile", 12_000)
    in_tiles = planish.denoise(points)
    assert not np.array_equal(in_tiles, whole, equal_nan=True)
    assert np.array_equal(np.isnan(in_tiles), np.isnan(whole))
    gaps = np.linalg.norm(in_tiles - whole, axis=1) / neighbours.spacing(clean)
    assert (np.nanquantile(gaps, (0.999, 1)) < (0.003, 0.03)).all()


@pytest.mark.parametrize(
    "points", [np.zeros((5, 2)), np.zeros(3), [["a"] * 3], [[1, 2, 3], [1]], None]
)
def test_other_shapes_are_refused(points):
    with pytest.raises(planish.InputError, match=r"\(N, 3\)"):
        planish.denoise(points)
