"""What a first pass learns of a whole cloud."""

import numpy as np
import pytest

import planish
from planish.points.model.prior import PriorHistogram
from planish.points.training.shapes import Surface
from planish.simulation import solids, tripod


def prior_of(points):
    histogram = PriorHistogram()
    histogram.add(points, planish.estimate(points), len(points))
    return histogram.prior()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_an_even_cloud_gives_its_noise_and_spacing(scale):
    rng, ball = np.random.default_rng(0), solids.ball(1)
    points = ball.sample_poisson_disk(4000, rng)[0]
    prior = prior_of(scale * rng.normal(points, 0.05))
    assert prior["trust"] == 1
    assert prior["noise"] / scale == pytest.approx(0.05, rel=0.2)
    assert prior["spacing"] / scale == pytest.approx(Surface(points, points).spacing, rel=0.04)


def test_a_scan_whose_density_varies_is_not_trusted():
    assert prior_of(np.random.default_rng(0).normal(tripod.scan()[0], 0.02))["trust"] == 0
