import numpy as np
import pytest

import planish
from planish.core.storage import Stored
from planish.points.backends.fused import KernelBackend
from planish.points.model import network
from planish.points.model.graph import Scan
from planish.simulation import solids

from conftest import error, wavy

torch = pytest.importorskip("torch")

from planish.geometry.kernels.order import spatial_order  # noqa: E402
from planish.learning.soap import Soap  # noqa: E402
from planish.points.backends import devices, tensors  # noqa: E402
from planish.points.training import (  # noqa: E402
    crops,
    loop,
    pipeline,
    replay,
)
from planish.points.training.backend import GradientBackend  # noqa: E402
from planish.points.training.batch import Batch  # noqa: E402
from planish.points.training.graph import GraphLearner  # noqa: E402
from planish.points.training.recipe import Recipe  # noqa: E402
from planish.points.training.shapes import Shape  # noqa: E402
from planish.points.training.sizes import random_weights, resized  # noqa: E402
from planish.points.training.targets import by_kernels  # noqa: E402

has_gpu = torch.cuda.is_available() and devices.has_triton()
needs_gpu = pytest.mark.skipif(not has_gpu, reason="needs a GPU and Triton")
SMALL = {"neighbours": [32], "layers": [1], "scalars": 16, "edges": 16, "hidden": 16}
INFORMED = SMALL | {"informed": True}
COMPLETE = INFORMED | {"neighbours": [32, 16, 32], "layers": [1, 1, 1]}
COMPLETE |= {"sensors": True, "checks": True, "halting": -2}


@pytest.fixture(autouse=True)
def few_sites(monkeypatch):
    monkeypatch.setattr(crops, "_SITES", 2)


@pytest.fixture(scope="module")
def shapes():
    box = solids.box(1, 2, 3)
    meshes = {"box": box, "ball": solids.ball(1)}
    solid = [Shape.of(name, mesh.vertices, mesh.faces) for name, mesh in meshes.items()]
    return [*solid, Shape.of("wave", wavy(noise=0))]


def last_moves(architecture, weights, ops):
    points = wavy(300)[spatial_order(wavy(300))]
    weights = network.with_rotations(weights, np if isinstance(ops, KernelBackend) else torch)
    return list(network.run(architecture, weights, Scan(points), ops))[-1].move


def test_training_and_inference_run_the_same_network():
    model = planish.load_model()
    weights = {name: torch.tensor(weight) for name, weight in model.weights.items()}
    fast = last_moves(model.architecture, model.weights, KernelBackend()).array
    assert last_moves(model.architecture, weights, GradientBackend()).numpy() == pytest.approx(
        fast, abs=1e-4
    )


def gradient_error(shapes, seed):
    """The largest relative difference in any weight's gradient between the two backends."""
    learner = GraphLearner(Recipe(seed=seed, sizes=COMPLETE), None, "cpu", resumed=False)
    rng, source = np.random.default_rng(seed), crops.Crops(shapes, 256)
    drawn = [source.of_kind(kind, rng) for kind in ("cloud", "scan", "depth")]
    priors = np.array([crop.prior(rng) for crop in drawn])
    priors["trust"] = 1
    batch = Batch.of(drawn, priors, np.array([-np.inf, -2, -2]))  # new logits are near -2

    def gradients(ops, skip):
        weights = network.with_rotations(learner.weights, torch)
        loss = learner.loss_on(ops, by_kernels, weights, batch, 3, skip)
        return torch.autograd.grad(loss, learner.parameters)

    plain, fused = (
        gradients(tensors.TensorBackend("cpu"), False),
        gradients(GradientBackend(), True),
    )
    return max((a - b).norm() / b.norm() for a, b in zip(plain, fused, strict=True))


def test_the_tensor_code_for_gpus_gives_the_kernels_gradients(shapes):
    """Rounding flips a rectifier in about every other batch. A fault would show in all of them."""
    assert any(gradient_error(shapes, seed) < 1e-3 for seed in range(8))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_pipeline_gives_the_gradient_of_the_step_before(shapes, device, monkeypatch):
    """Without even clouds, whose auctions differ between devices."""
    monkeypatch.setattr(pipeline, "PACK", 400)
    monkeypatch.setattr(replay, "_KEPT", 3)
    monkeypatch.setattr(crops, "MIX", {"scan": 1, "relief": 1})
    recipe = Recipe(crop=200, batch=4, rate=1, sizes=SMALL)
    learner = GraphLearner(recipe, None, device, resumed=False)
    source = pipeline.Pipeline(learner, crops.Crops(shapes, 200), 1, device)
    with source.replay:
        first = source.gradients_at(0)[1]
        batch = Batch._make(column.cpu() for column in source.replay.batch())
        weights = network.with_rotations(learner.weights, torch)
        loss = learner.loss_on(GradientBackend(), by_kernels, weights, batch, 128, True)
        expected = torch.autograd.grad(loss, learner.parameters)
        learner.step(first, 0)
        value, found = source.gradients_at(1)
    assert batch.which[:400].max() < batch.which[400:].min() and batch.noisy[400:, 1].min() > 1000
    assert value == pytest.approx(loss.item(), rel=1e-4)
    assert max((a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)) < 0.02


def test_pruning_drops_the_channels_that_do_nothing():
    model, rng = planish.load_model("fast"), np.random.default_rng(0)
    wider = resized(model, {"edges": 48, "hidden": 96}, rng)
    for name, weight in wider.weights.items():
        if name.endswith(("gather", "heard", "update", "gate")):
            weight[len(model.weights[name]) :] = 0
    sizes = {"edges": model.architecture.edges, "hidden": model.architecture.hidden}
    for name, weight in resized(wider, sizes, rng).weights.items():
        assert np.array_equal(weight, model.weights[name]), name


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_refused(shapes, tmp_path):
    for model in (None, planish.load_model()):
        with pytest.raises(planish.ModelError, match="no device 'cuda'"):
            planish.load_model(model, device="cuda")
    with pytest.raises(planish.ModelError, match="no device 'cuda'"):
        loop.train(shapes, tmp_path / "m", Recipe(), device="cuda")


def test_soaps_first_steps_are_about_as_long_as_the_learning_rate():
    generator, weight = torch.Generator().manual_seed(0), torch.zeros(48, 32)
    optimiser = Soap([weight], decay=0)
    for step in range(25):
        before = weight.clone()
        optimiser.step([torch.randn(48, 32, generator=generator)], 0.01, step)
        assert (weight - before).square().mean().sqrt() <= 0.03


def test_gradients_match_finite_differences():
    architecture = network.Architecture.of(SMALL)
    start = random_weights(architecture, np.random.default_rng(0))
    weights = {name: torch.tensor(weight, requires_grad=True) for name, weight in start.items()}

    def loss(weights):
        return (last_moves(architecture, weights, GradientBackend()).double() + 0.1).square().sum()

    gradients = torch.autograd.grad(loss(weights), list(weights.values()))
    for name, gradient in zip(weights, gradients, strict=True):
        step = 0.003 * gradient / gradient.norm()
        ahead, behind = (loss(weights | {name: weights[name] + s}).item() for s in (step, -step))
        assert (ahead - behind) / 0.006 == pytest.approx(gradient.norm().item(), rel=0.03), name


@pytest.mark.parametrize("kind", crops.MIX)
def test_crops_are_finite_and_seeded(shapes, kind):
    source = crops.Crops(shapes, 256)
    for seed in range(25):
        first, second = (source.of_kind(kind, np.random.default_rng(seed)) for _ in range(2))
        assert np.isfinite(first.noisy).all() and np.array_equal(first.noisy, second.noisy)
        assert len(first.noisy) == len(first.clean) == len(first.noise) == len(first.outlier) >= 64
        assert np.isfinite(first.prior(np.random.default_rng(seed)).tolist()).all()


def test_the_command_trains_a_model_that_denoises(cli, tmp_path):
    ball = solids.ball(1)
    planish.write(tmp_path / "ball.obj", planish.Cloud(ball.vertices, faces=ball.faces))
    sizes = [word for name, value in SMALL.items() for word in ("--size", f"{name}={value}")]
    words = ["train", "points", tmp_path, "-o", tmp_path / "m", "--crop", 256, "--batch", 3, *sizes]
    assert cli(*words, "--points", "1e5")[0] == 0
    assert error(planish.denoise(wavy(), tmp_path / "m")) < 0.7 * error(wavy())
    assert "--overwrite" in cli(*words)[2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ball.obj", "m"]


RECIPES = {
    "default": Recipe(points=6000, crop=200, sizes=INFORMED),
    "light": Recipe("pdlts-light", 1280, crop=128, batch=2, sizes={"invertible_layers": 2}),
    "heavy": Recipe("pdlts-heavy", 1280, crop=128, batch=2, sizes={"invertible_layers": 1}),
}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_resumed_run_ends_where_an_unbroken_one_does(shapes, recipe, tmp_path, monkeypatch):
    def interrupt(step, loss):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("planish.learning.run._SAVE_EVERY", 0)
    loop.train(shapes, tmp_path / "whole", recipe, threads=1)
    with pytest.raises(KeyboardInterrupt):
        loop.train(shapes, tmp_path / "parts", recipe, report=interrupt)
    assert np.isfinite(planish.denoise(wavy(300), tmp_path / "parts.checkpoint")).all()
    with pytest.raises(planish.InputError, match="other shapes"):
        loop.train(shapes[:1], tmp_path / "parts", recipe)
    steps = []
    loop.train(
        shapes, tmp_path / "parts", recipe, threads=2, report=lambda step, _: steps.append(step)
    )
    assert steps == [3, 4, 5]
    whole, parts = (Stored.load(tmp_path / name).tensors for name in ("whole", "parts"))
    assert all(np.array_equal(whole[name], parts[name]) for name in whole)


def test_fine_tuning_starts_from_the_given_model(shapes, tmp_path):
    loop.train(shapes, tmp_path / "m", Recipe(points=1, crop=128, rate=1e-4), start="default")
    tuned, shipped = planish.denoise(wavy(), tmp_path / "m"), planish.denoise(wavy())
    assert 0 < np.abs(tuned - shipped).max() < 1e-3


def test_a_model_grows_without_forgetting_but_keeps_its_state(shapes, tmp_path):
    sizes = {"neighbours": [32] * 3, "layers": [2, 1, 1], "hidden": 64, "edges": 32, "scalars": 48}
    loop.train(shapes, tmp_path / "m", Recipe(points=1, rate=1e-4, sizes=sizes), start="fast")
    assert planish.load_model(tmp_path / "m").architecture.layers == (2, 1, 1)
    grown, known = (error(planish.denoise(wavy(), model)) for model in (tmp_path / "m", "fast"))
    assert grown == pytest.approx(known, rel=0.05)
    with pytest.raises(planish.InputError, match="can only grow"):
        loop.train(shapes, tmp_path / "less", Recipe(points=1, sizes={"scalars": 16}), start="fast")
