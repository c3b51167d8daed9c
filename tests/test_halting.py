"""Points that skip the later stages."""

from dataclasses import replace

import numpy as np
import pytest

import planish
from planish.geometry.kernels.order import in_order
from planish.points.backends.fused import KernelBackend
from planish.points.model import network
from planish.points.model.graph import Scan
from planish.simulation import tripod


@pytest.fixture(scope="module")
def scan():
    clean, rays = tripod.scan(6000)
    noise = np.random.default_rng(0).normal(0, 0.01, (len(clean), 1))
    return Scan(in_order(clean + noise * rays)[1])


def stages(scan, threshold=None, skip=True):
    model = planish.load_model()
    weights = network.with_rotations(model.weights)
    return network.run(model.architecture, weights, scan, KernelBackend(), threshold, skip)


def last_points(scan, threshold, skip=True):
    return list(stages(scan, threshold, skip))[-1].geometry.points


def test_each_point_leaves_once(scan):
    left, sizes = np.zeros(len(scan.points)), []
    for stage in stages(scan):
        left[stage.graph.rows] += stage.leaving
        sizes.append(len(stage.graph.rows))
    assert left == pytest.approx(1, abs=1e-6)
    assert sizes[0] == sizes[1] > sizes[2] > sizes[-1] > 0


def test_a_halted_point_stays_where_it_is(scan):
    before = scan.points
    for stage in stages(scan):
        still = np.setdiff1d(np.arange(len(before)), stage.graph.rows[stage.share > 0])
        assert np.array_equal(stage.geometry.points[still], before[still])
        before = stage.geometry.points.copy()
    assert len(still)


def test_the_network_stops_once_all_have_halted(scan):
    assert len(list(stages(scan, 100))) == network.FIRST_EXIT + 1


def test_skipping_a_point_is_the_limit_of_a_small_share(scan):
    """Of two thresholds, one leaves half of the points a share of 0.0002, and the other none."""
    second = next(stage for index, stage in enumerate(stages(scan)) if index == 1)
    logits = network.halting_logits(second.outputs)
    half = scan.points[:, 1] < np.median(scan.points[:, 1])
    faint, none = (np.where(half, logits + 0.25 + by, -100) for by in (-1e-4, 1e-4))
    sizes = [len(list(stages(scan, each))[2].graph.rows) for each in (faint, none)]
    assert sizes == [len(half), (~half).sum() + 1]
    assert last_points(scan, faint) == pytest.approx(last_points(scan, none), abs=1e-4)


def test_skipping_the_halted_points_changes_nothing(scan):
    assert last_points(scan, None) == pytest.approx(last_points(scan, None, skip=False), abs=1e-6)


def test_halting_costs_little_accuracy(scan):
    model = planish.load_model()
    thorough = replace(model, architecture=replace(model.architecture, halting=None))
    halted, whole = (tripod.distance(planish.denoise(scan.points, m)) for m in (model, thorough))
    assert np.sqrt(np.mean(halted**2)) < 1.2 * np.sqrt(np.mean(whole**2))
