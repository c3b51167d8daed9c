"""Depth Anything 3 against the official code, the denoiser's flow, and blur."""

import zlib
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import planish
from planish.photos.model import PhotoModel
from planish.photos.networks import attention
from planish.photos.networks.attention import TokenLayout
from planish.photos.networks.backbone import Backbone, load_backbone
from planish.photos.networks.da3 import camera_from_rays, decoded_camera
from planish.photos.networks.denoiser import FeatureDenoiser
from planish.photos.networks.encoder import Encoder, EncoderConfig, Latent
from planish.photos.networks.tensors import as_image, as_tensor
from planish.photos.restore.blur import Blur
from planish.photos.restore.deconvolution import Deconvolver
from planish.photos.restore.psf import Psf
from planish.photos.simulation.degradation import SimulatedPsf, compressed
from planish.photos.training.descriptors import back_project, patch_centres
from planish.photos.training.flow import FlowLoss, attention_targets
from planish.photos.training.recipe import Recipe

from conftest import shared
from staged import camera_at, leaves, walk


def listed(size):
    lines = shared(f"da3-{size}-keys.txt", "views").read_text().splitlines()
    return {name: [*map(int, shape.split(","))] for name, shape in map(str.split, lines)}


def made_up(name, shape):
    x = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    rules = {"gamma": (0.3, 0.05), "_token": (0, 0.2), "pos_embed": (0, 0.2)}
    rules |= {"fc_fov.0.bias": (1, 0.02), "bias": (0, 0.02)}
    gain = 0.1 if name.endswith(("fc_fov.0.weight", "output_conv2.2.weight")) else 1
    otherwise = (1, 0.1) if len(shape) == 1 else (0, gain / np.sqrt(np.prod(shape[1:])))
    mean, deviation = next((r for end, r in rules.items() if name.endswith(end)), otherwise)
    return torch.tensor(mean + deviation * x, dtype=torch.float32)


def test_da3_matches_the_official_code():
    backbone = Backbone("small", {name: made_up(name, s) for name, s in listed("small").items()})
    expected = np.load(shared("da3-small-reference.npz", "views"))
    encoder, images = backbone.encoder, [as_tensor(image) for image in expected["images"]]
    found = {
        f"tokens_{k}": encoder.start(images, k + 1).tokens.view(3, 36, -1) for k in (2, 3, 4, 7, 11)
    }
    found["reference_view"] = encoder.start(images, 4).order[0]
    views = encoder.finish(encoder.start(images, 4))
    heads = map(torch.stack, zip(*(backbone.head(view.levels) for view in views), strict=True))
    found |= dict(zip(("depth", "confidence", "ray", "ray_confidence"), heads, strict=True))
    found["ray"] = found["ray"].permute(0, 2, 3, 1)
    for name, reference in (("pose_encoding", None), ("pose_encoding_first", 0)):
        views = encoder.finish(encoder.start(images, 5, reference))
        found[name] = torch.stack([backbone.cam_dec(view.camera) for view in views])
    cameras = [decoded_camera(encoding.numpy(), 98, 70) for encoding in found["pose_encoding"]]
    found["extrinsics"] = [camera.world_to_camera[:3] for camera in cameras]
    found["intrinsics"] = [camera.K for camera in cameras]
    assert {*found, "images"} == {*expected}
    for name, values in found.items():
        assert np.abs(np.asarray(values) - expected[name]).max() < 1e-4, name


def test_the_size_is_read_from_the_weights_and_a_missing_one_is_named(tmp_path):
    weights = {name: torch.zeros(()).expand(shape) for name, shape in listed("base").items()}
    assert Backbone("base", weights).encoder.config == EncoderConfig(768, 12, 4, (5, 7, 9, 11))
    del weights["model.cam_dec.fc_t.bias"]
    with pytest.raises(RuntimeError, match=r"fc_t\.bias"):
        Backbone("base", weights)
    (tmp_path / "model.safetensors").write_bytes(b"no")
    for name in (tmp_path, "da3-huge"):
        with pytest.raises(planish.ModelError, match="neither"):
            load_backbone(name)


def test_the_papers_denoiser_and_giants_blocks_have_their_published_sizes():
    with torch.device("meta"):
        denoiser = FeatureDenoiser(1536, 18, 0.3, 49, (1536, 3072), (8, 6), (16, 16))
        giant = Encoder(EncoderConfig(1536, 40, 13, (19, 27, 33, 39), gated=True))
    assert sum(p.numel() for p in denoiser.parameters()) == pytest.approx(1.4e9, rel=0.03)
    assert [i for i, block in enumerate(giant.blocks) if block.attn.cross_view][:3] == [13, 15, 17]
    assert giant.blocks[0].mlp.w3.in_features == 4096


@given(st.floats(-2, 2), st.floats(200, 900))
@settings(max_examples=8)
def test_a_camera_is_found_from_its_rays(turn, focal):
    camera = camera_at(0.5, turn, focal=focal)
    directions = camera.resized(40, 30).rays() @ camera.rotation
    rays = np.dstack([directions, np.broadcast_to(camera.centre, directions.shape)])
    found = camera_from_rays(
        rays.transpose(2, 0, 1), np.random.default_rng(0).random((30, 40)), 400, 300
    )
    assert found.world_to_camera == pytest.approx(camera.world_to_camera, abs=1e-4)
    assert found.focal == pytest.approx(focal, rel=1e-4)


@pytest.mark.parametrize("steps", [1, 7])
def test_euler_steps_along_the_true_velocity_reach_the_clean_tokens(steps):
    degraded, clean = torch.randn(2, 1 + 40 * 40, 8, generator=torch.Generator().manual_seed(1))
    denoiser = FeatureDenoiser(8, 1, 0.3, steps, (8, 8), (1, 2), (1, 1))
    denoiser.forward = lambda tokens, time, _: ((tokens - degraded - clean) / time, None)
    assert torch.allclose(
        denoiser.sample(Latent(degraded, TokenLayout([(40, 40)]), [0], 1)).tokens, clean, atol=1e-5
    )


def test_the_flow_loss_vanishes_for_the_velocity_that_sampling_needs():
    degraded, clean = torch.randn(2, 2 * 13, 8, generator=torch.Generator().manual_seed(1))
    latents = [Latent(tokens, TokenLayout([(3, 4)] * 2), [0, 1], 1) for tokens in (degraded, clean)]
    examples = Mock(recipe=Recipe(alignment=0), latents=lambda index, stop: latents)
    denoiser, loss = FeatureDenoiser(8, 1, 0.3, 1, (8, 8), (1, 2), (1, 1)), FlowLoss(examples, 9)
    assert loss(denoiser, 0, np.random.default_rng(0)) > 1
    denoiser.forward = lambda tokens, time, *_: ((tokens - degraded - clean) / time, None)
    assert max(loss(denoiser, 0, np.random.default_rng(seed)) for seed in range(6)) < 1e-8


def test_only_a_trained_denoiser_moves_tokens_and_it_attends_to_other_views():
    tokens, layout = torch.randn(2 * 13, 384) / 30, TokenLayout([(3, 4), (4, 3)])
    with torch.no_grad():
        assert not FeatureDenoiser(384, 1, 0, 1, (8, 8), (2, 2), (1, 1))(tokens, 1, layout)[0].any()
    denoiser, changed = PhotoModel.load().denoiser, torch.cat([tokens[:13], -tokens[13:]])
    assert not torch.allclose(
        denoiser(tokens, 1, layout)[0][:13], denoiser(changed, 1, layout)[0][:13]
    )


def test_attention_is_due_to_the_same_point_in_another_view():
    rgbds, grid = walk()[:2], (30, 40)
    rows, targets = attention_targets(rgbds, TokenLayout([grid] * 2), np.random.default_rng(0))
    points = np.concatenate([back_project(rgbd, patch_centres(rgbd, grid))[0] for rgbd in rgbds])
    assert (targets.argmax(1) == rows).all() and torch.allclose(targets.sum(1), torch.ones(1))
    shares, others = targets[rows < 1200, 1200:].max(1)
    gaps = np.linalg.norm(points[rows[rows < 1200]] - points[1200 + others], axis=1)
    assert 0.6 < (shares > 0).float().mean() < 1 and np.median(gaps[shares > 0]) < 0.06


def test_severe_shake_is_the_papers():
    rng = np.random.default_rng(0)
    shakes = [SimulatedPsf.of_level("severe", 1024, rng) for _ in range(400)]
    assert np.mean([np.hypot(*shake.streak) for shake in shakes]) == pytest.approx(92, abs=10)
    for kernel in (shake.kernel() for shake in shakes[:20]):
        centre = [np.average(index, weights=kernel) for index in np.indices(kernel.shape)]
        assert centre == pytest.approx(np.array(kernel.shape) // 2, abs=0.01)


@given(st.floats(8, 70), st.floats(0, np.pi))
@settings(max_examples=6)
def test_a_streak_is_measured_and_undone(length, angle):
    streak, scene = length * np.array([np.cos(angle), np.sin(angle)]), leaves(2, 640, 480)
    window = np.s_[60:420, 80:560]  # so that the photo's edges are smeared from beyond them
    photo = compressed(
        SimulatedPsf(np.outer(np.linspace(-0.5, 0.5, 400), streak), 0.7).blur(scene)[window], 92
    )
    blur, confidence = PhotoModel.load().psf_estimator.estimate(photo)
    assert (
        min(np.hypot(*(streak - s * np.array([blur.x, blur.y]))) for s in (1, -1))
        < 1.5
        < 2 * confidence
    )
    (sharper,) = Deconvolver(Blur.of_streak(Psf(*streak, 0.7), (480, 360))).deconvolved(
        as_tensor(photo), [2e-3]
    )
    assert cv2.PSNR(as_image(sharper), scene[window]) > cv2.PSNR(photo, scene[window]) + 2


def test_attention_in_bfloat16_is_that_of_float32_even_with_offset_keys(monkeypatch):
    monkeypatch.setattr(attention, "_MAX_LOGITS", 3000)
    q, k, v = torch.randn(3, 2, 150, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    k += 20
    exact = attention.attend(q.float(), k.float(), v.float())
    assert (attention.attend(q, k, v) - exact).abs().max() < 0.02
