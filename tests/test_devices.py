"""The code that a GPU runs, held against the CPU's kernels. Without a GPU, its plain PyTorch."""

from dataclasses import replace

import numpy as np
import pytest

import planish
from planish.core.arrays import unit
from planish.geometry import neighbours
from planish.geometry.kernels.order import in_order
from planish.geometry.kernels.search import Bvh
from planish.points.denoiser import GraphModel
from planish.points.model.graph import Scan
from planish.points.model.prior import PRIOR
from planish.points.model.sensors import Sensor, context_of
from planish.simulation import solids

from conftest import wavy

torch = pytest.importorskip("torch")

from planish.points.backends import devices, tensor_search, tensors  # noqa: E402

has_gpu = torch.cuda.is_available() and devices.has_triton()
needs_gpu = pytest.mark.skipif(not has_gpu, reason="needs a GPU and Triton")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])

RNG = np.random.default_rng(0)
CLOUDS = {
    "a surface far from the origin": wavy(2500) + 5e6,
    "a grid, with ties": np.indices((40, 30, 2)).reshape(3, -1).T.astype(float),
    "clumps and strays": RNG.normal(size=(2001, 3)) * 10.0 ** RNG.integers(-4, 3, (2001, 1)),
    "fewer points than neighbours": RNG.random((20, 3)),
}


def search_on(device):
    if device == "cpu":
        return tensor_search.nearest
    from planish.points.backends.gpu.search import nearest

    return nearest


@on_each_device
@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize("step, k", [(1, 32), (7, 48)])
def test_the_search_finds_the_same_neighbours(name, step, k, device, monkeypatch):
    monkeypatch.setattr(tensor_search, "_FIRST_LEAVES", 3)  # so that most leaves are tried again
    points = in_order(CLOUDS[name])[1]
    rows = np.arange(0, len(points), step, dtype=np.int32)
    expected, radius = Bvh.of(points).nearest(points[rows], k, rows)
    points, rows = (torch.tensor(x, device=device) for x in (points, rows))
    found, distances = (x.numpy(force=True) for x in search_on(device)(points, k, rows))
    assert distances == pytest.approx(radius, rel=1e-6)
    # Rounding may put a neighbour on either side of the radius.
    assert (np.sort(found) == np.sort(expected)).all(1).mean() > 0.97


def assert_same_estimates(model, device, context=None):
    points = wavy(700)
    expected = model.estimate(points, 1, context)
    found = replace(model, device=device).estimate(points, 1, context)
    spacing = float(np.median(expected["spacing"]))
    assert np.abs(expected["move"]).mean() > 0.01 * spacing
    for name in ("move", "noise", "spacing"):
        assert found[name] == pytest.approx(expected[name], abs=1e-3 * spacing), name
    for name in ("thickness", "stray", "held"):
        assert found[name] == pytest.approx(expected[name], abs=1e-3), name
    assert np.abs((found["normal"] * expected["normal"]).sum(1)) == pytest.approx(1, abs=1e-4)


@on_each_device
@pytest.mark.parametrize("sensor", [Sensor.UNKNOWN, Sensor.SCANNER, Sensor.AIRBORNE, Sensor.MESH])
def test_the_estimates_are_the_same(sensor, device, monkeypatch):
    monkeypatch.setattr(tensors, "_EDGE_VALUES", 1 << 18)
    directions = unit(np.random.default_rng(0).normal((0, 0, 1), 0.5, (700, 3)))
    assert_same_estimates(planish.load_model(), device, context_of(sensor, directions))


@on_each_device
def test_the_estimates_are_the_same_with_a_prior(device):
    prior = np.array((0.02, 0.1, 0.8), PRIOR)
    assert_same_estimates(replace(planish.load_model("best"), prior=prior), device)


@needs_gpu
def test_tiles_on_the_gpu_give_the_cpus_result(monkeypatch):
    monkeypatch.setattr(GraphModel, "whole", 5000)
    monkeypatch.setattr(GraphModel, "tile", 5000)
    points, models = wavy(20_000), (planish.load_model(device=each) for each in ("cpu", "cuda"))
    expected, found = (planish.denoise(points, model, threads=4) for model in models)
    assert np.percentile(np.abs(found - expected), 99) < 1e-3 * neighbours.spacing(points)


def assert_same_gradients(operation, *inputs):
    """Of an `operation` on a backend, between Triton's kernels and PyTorch."""
    results, generator = [], torch.Generator("cuda")
    for ops in (devices.backend_for("cuda"), tensors.TensorBackend("cuda")):
        outputs = operation(ops, *inputs)
        generator.manual_seed(0)
        slopes = [torch.randn(x.shape, generator=generator, device="cuda") for x in outputs]
        results.append((*outputs, *torch.autograd.grad(outputs, inputs, slopes)))
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() < 3e-3 * expected.norm()


def drawn(*shape):
    return torch.tensor(RNG.normal(size=shape), dtype=torch.float32).cuda().requires_grad_()


@needs_gpu
@pytest.mark.parametrize("x, add", [((301, 3, 4), (301, 3, 16)), ((301, 48), (96,))])
def test_a_fused_product_has_pytorchs_gradients(x, add):
    inputs = drawn(*x), drawn(x[-1], add[-1]), drawn(*add)
    assert_same_gradients(lambda ops, *given: [ops.linear(*given, relu=True)], *inputs)


@needs_gpu
@pytest.mark.parametrize("width", [16, 48])
def test_fused_message_passing_has_pytorchs_gradients(width):
    geometry = devices.backend_for("cuda").geometry(Scan(in_order(wavy(301))[1]))
    graph = geometry.connect(32, geometry.everyone()[0], None, checks=False)
    inputs = *(drawn(301, *axes, width) for axes in ((), (3,), (), (3,))), drawn(4, width)
    assert_same_gradients(lambda ops, *given: ops.convolve(graph, *given), *inputs)


@needs_gpu
def test_the_parallel_auction_matches_as_well_as_the_serial_one():
    from planish.points.training import targets

    clean = in_order(solids.ball(1).sample_poisson_disk(5000, RNG)[0])[1]
    spacing = neighbours.spacing(clean)
    points = RNG.normal(clean, 0.5 * spacing)
    given = points, clean, np.ones(len(clean), bool), np.full(len(clean), spacing, np.float32)
    given = [torch.tensor(x).cuda() for x in given]
    (serial, closest), (parallel, found) = targets.by_kernels(*given), targets.by_triton(*given)
    costs = [(given[0] - given[1][rows]).square().sum() for rows in (serial, parallel)]
    assert torch.equal(found.long(), closest) and len(parallel.unique()) > 0.97 * len(clean)
    assert costs[1] < 1.05 * costs[0]
