import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

import planish
from planish.geometry.kernels.geodesics import geodesic
from planish.geometry.mesh import Mesh
from planish.points.evaluation import measures
from planish.simulation import solids

from conftest import shared


@given(st.integers(0, 2**32), st.integers(1, 1500))
def test_distance_to_a_mesh_agrees_with_trimesh(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(count, 1, 3)) + rng.normal(0, 0.3, (count, 3, 3))
    points = rng.normal(size=(8, 3))
    spots = [trimesh.triangles.closest_point(corners, np.tile(p, (count, 1))) for p in points]
    mesh = Mesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    expected = np.linalg.norm(spots - points[:, None], axis=2).min(1)
    assert measures.OnMesh(points, mesh).distances() == pytest.approx(expected)


def test_disks_follow_a_folded_surface():
    along, across = np.meshgrid(np.linspace(0, 3, 61), np.linspace(0, 1, 21))
    mesh = solids.sheet(np.stack([np.cos(3 * along) / 3, np.sin(3 * along) / 3, across], -1))
    flat = solids.sheet(np.stack([along, across, 0 * along], -1)).triangles.mean(1)
    centres = mesh.triangles.mean(1)
    found = geodesic(measures.connected(mesh), centres[1220], 1220, 0.9, centres, np.arange(2400))
    expected = np.linalg.norm(flat - flat[1220], axis=1)
    assert found[expected < 0.9] == pytest.approx(expected[expected < 0.9], abs=0.003)
    assert (found[expected > 0.91] > 0.9).all()


def test_disks_go_round_a_hole():
    sheet = solids.sheet(
        np.stack([*np.meshgrid(*[np.linspace(-2, 2, 41)] * 2), np.zeros((41, 41))], -1)
    )
    mesh = Mesh(sheet.vertices, sheet.faces[np.abs(sheet.triangles.mean(1)).max(1) > 1])
    centres = mesh.triangles.mean(1)
    start, end = (np.linalg.norm(centres - (x, 0.2, 0), axis=1).argmin() for x in (-1.5, 1.5))
    found = geodesic(
        measures.connected(mesh), centres[start], start, 9.0, centres[[end]], end[None]
    )
    way = np.diff([centres[start], (-1, 1, 0), (1, 1, 0), centres[end]], axis=0)
    assert found[0] == pytest.approx(np.linalg.norm(way, axis=1).sum(), rel=0.02)


def test_an_even_sampling_is_more_uniform_than_a_random_one():
    box, rng = solids.box(1, 2, 3), np.random.default_rng(0)
    even, random = (
        measures.OnMesh(draw(6000, rng)[0], box).uniformity()
        for draw in (box.sample_poisson_disk, box.sample)
    )
    assert (3 * np.array(even) < random).all()


def test_the_uniformity_of_a_poisson_process_is_as_theory_gives_it():
    """Counts in a disk vary as much as their mean, and nearest neighbours follow Rayleigh's law."""
    ball, count = solids.ball(1), 10_000
    found = measures.OnMesh(ball.sample(count, np.random.default_rng(0))[0], ball).uniformity()
    ideal, density = (2 / 3**0.5) ** 0.5, count / (4 * np.pi)
    clutter = (1 / np.pi - ideal + ideal**2) / ideal / density**0.5
    assert found[0] == pytest.approx(10 * clutter, rel=0.3)


def test_a_cloud_against_both_references(cli, tmp_path):
    grid = np.stack([*np.meshgrid(*[np.linspace(-3, 3, 40)] * 2), np.zeros((40, 40))], -1)
    sheet = solids.sheet(grid)
    planish.write(tmp_path / "mesh.off", planish.Cloud(sheet.vertices, faces=sheet.faces))
    planish.write(tmp_path / "clean.xyz", sheet.vertices)
    planish.write(tmp_path / "lifted.ply", sheet.vertices + np.array([0, 0, 0.03]))
    references = ["--reference", tmp_path / "mesh.off", "--reference", tmp_path / "clean.xyz"]
    _, (scores,), _ = cli("evaluate", "points", tmp_path / "lifted.ply", *references)
    assert scores["rms"] == pytest.approx(0.03)
    assert [scores["chamfer"], scores["p2m_exact"]] == pytest.approx([1e5 * 2 * 0.03**2 / 18] * 2)


def test_the_noisy_input_scores_as_published(cli):
    folder = shared("punet/test")
    _, (cells,), _ = cli(
        "evaluate", "points", "--punet", folder, "--results", folder, "--cells", "10k_noise_1"
    )
    found = [cells["10k_noise_1"][name] for name in ("chamfer", "p2m_published", "p2m_exact")]
    assert found == pytest.approx([36.9, 16.03, 13.20], rel=0.004)
