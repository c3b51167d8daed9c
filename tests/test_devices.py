"""The PyTorch code that a GPU runs, held against the kernels on the CPU."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import planish
from planish.core.arrays import unit
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh
from planish.points.model.prior import PRIOR
from planish.points.model.sensors import Sensor, context_of

from conftest import wavy

torch = pytest.importorskip("torch")

from planish.points.backends import tensor_search, tensors  # noqa: E402

RNG = np.random.default_rng(0)
CLOUDS = {
    "a surface far from the origin": wavy(2500) + 5e6,
    "a grid, with ties": np.indices((40, 30, 2)).reshape(3, -1).T.astype(float),
    "clumps and strays": RNG.normal(size=(2001, 3)) * 10.0 ** RNG.integers(-4, 3, (2001, 1)),
    "fewer points than neighbours": RNG.random((20, 3)),
}


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("step", [1, 7])
def test_the_search_finds_the_same_neighbours(name, step, monkeypatch):
    monkeypatch.setattr(tensor_search, "_FIRST_LEAVES", 3)  # so that most leaves are tried again
    points = in_order(CLOUDS[name])[1]
    rows = np.arange(0, len(points), step)
    expected, radius = Bvh.of(points).nearest(points[rows], 32, rows)
    found, distances = tensor_search.nearest(torch.from_numpy(points), 32, torch.from_numpy(rows))
    assert distances.numpy() == pytest.approx(radius, rel=1e-6)
    # Rounding may put a neighbour on either side of the radius.
    assert (np.sort(found) == np.sort(expected)).all(1).mean() > 0.97


def assert_same_estimates(model, context=None, points=None):
    points = wavy(700) if points is None else points
    expected = model.estimate(points, 1, context)
    found = replace(model, device="cpu").estimate(points, 1, context)
    spacing = float(np.median(expected["spacing"]))
    assert np.abs(expected["move"]).mean() > 0.01 * spacing
    for name in ("move", "noise", "spacing"):
        assert found[name] == pytest.approx(expected[name], abs=1e-3 * spacing), name
    for name in ("thickness", "stray"):
        assert found[name] == pytest.approx(expected[name], abs=1e-3), name
    assert np.abs((found["normal"] * expected["normal"]).sum(1)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("sensor", [Sensor.UNKNOWN, Sensor.SCANNER, Sensor.AIRBORNE, Sensor.MESH])
def test_the_estimates_are_the_same(sensor, monkeypatch):
    monkeypatch.setattr(tensors, "_EDGE_VALUES", 1 << 18)
    directions = unit(np.random.default_rng(0).normal((0, 0, 1), 0.5, (700, 3)))
    assert_same_estimates(planish.load_model(), context_of(sensor, directions))


def test_the_estimates_are_the_same_with_a_prior():
    prior = np.array((0.02, 0.1, 0.8), PRIOR)
    assert_same_estimates(replace(planish.load_model("best"), prior=prior))


def test_the_fused_steps_compile_whole(monkeypatch):
    """As far as PyTorch's graph, since code for a device needs its compiler."""
    fuse = cache(lambda step: torch.compile(step, dynamic=True, fullgraph=True, backend="eager"))
    monkeypatch.setattr(tensors, "fuse_for", lambda device, points: fuse)
    context = context_of(Sensor.AIRBORNE, np.tile([0.0, 0.0, 1.0], (700, 1)))
    assert_same_estimates(planish.load_model("fast"), context)
    assert fuse.cache_info().currsize == 4
