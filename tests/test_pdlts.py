import shutil
from dataclasses import replace

import numpy as np
import pytest

import planish

from conftest import error, shared, wavy

torch = pytest.importorskip("torch")

from planish.points.pdlts import (  # noqa: E402
    flow,
    network,
    patches,
)
from planish.points.pdlts.sizes import PUBLISHED, random_weights  # noqa: E402

CHECKPOINT = "pdlts/Denoiseflow-light-FBM.ckpt"


@pytest.fixture
def light():
    return planish.load_model(shared(CHECKPOINT)).weights


@pytest.fixture
def reference():
    with np.load(shared("pdlts/reference-patch.npz")) as patch:
        return torch.tensor(patch["noisy"]).reshape(1, -1, 3), patch["denoised"].reshape(-1, 3)


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "tensors"])
def test_the_authors_patch(light, reference, kernels, monkeypatch):
    monkeypatch.setattr(network, "_on_cpu", lambda tensor: kernels)  # a GPU runs the tensor code
    assert np.abs(network.run(light, reference[0])[0].numpy() - reference[1]).max() < 1e-5


def test_the_inverse_undoes_the_forward_pass(light, reference):
    z, features = network.encode(light, reference[0], slice(None), training=False)
    layers = flow.Flow(light)
    latent = layers.forward(z, features)
    assert (latent - z).abs().max() > 0.1
    errors = (layers.inverse(latent, features) - z).abs()
    assert errors.mean() < 1e-4 and errors[:, :3].max() < 5e-5


def test_new_weights_have_the_published_sizes(light):
    def learned(weights):
        return {n: w.numel() for n, w in weights.items() if n.endswith(("weight", "bias", "beta"))}

    assert learned(random_weights(PUBLISHED["pdlts-light"], 0)) == learned(light)
    heavy = sum(learned(random_weights(PUBLISHED["pdlts-heavy"], 0)).values())
    assert heavy == pytest.approx(1.4e6, rel=0.05)


def test_the_checkpoint_works_under_any_name_and_loses_no_point(tmp_path):
    shutil.copy(shared(CHECKPOINT), tmp_path / "heavy.safetensors")
    points = np.vstack([wavy(2500, noise=0.01), [[np.nan, 0, 0]]])
    result = planish.denoise(points, tmp_path / "heavy.safetensors")
    assert result.shape == points.shape
    assert error(result[:-1]) < 0.6 * error(points[:-1])


def test_modules_under_a_prefix_run_in_order(light, reference, tmp_path):
    other = light | {"noise_params.linear5.bias": light["noise_params.linear5.bias"] + 0.01}
    stack = {f"flows.{at}.{n}": w for at, each in ((1, other), (0, light)) for n, w in each.items()}
    torch.save({"state_dict": stack}, tmp_path / "two.ckpt")
    first, second = network.run(planish.load_model(tmp_path / "two.ckpt").weights, reference[0])
    assert first.numpy() == pytest.approx(reference[1], abs=1e-5)
    assert torch.equal(second, network.run(other, first[None])[0])


def test_every_point_is_in_its_patch_however_uneven_the_cloud():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 1e-3, (6000, 3)), rng.normal(0, 1, (100, 3))])
    rows, owner = patches.cover(points)
    assert (rows[owner] == np.arange(len(points))[:, None]).any(1).all()


@pytest.mark.parametrize(
    "sizes", [{"graph_stages": 0}, {"graph_stages": 1}, {"invertible_layers": 1}, {"augmented": 8}]
)
def test_the_ablations_learn_in_every_weight(sizes):
    weights = random_weights(replace(PUBLISHED["pdlts-light"], **sizes), 0)
    matrices = [w.requires_grad_() for n, w in weights.items() if w.ndim == 2]
    (output,) = network.run(weights, torch.tensor(wavy(128) - 1.5).float()[None], training=True)
    assert all(g.abs().max() > 0 for g in torch.autograd.grad(output.square().sum(), matrices))
