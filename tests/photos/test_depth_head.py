"""The depth head's files, and what it is trained on."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch

import planish
from planish.photos.model import SHIPPED as PHOTO_MODEL
from planish.photos.mvs.completion import DepthModel
from planish.photos.networks.depth_head import CUES, DepthHead, Evidence, Sizes, _fit_planes
from planish.photos.simulation.scenes import SceneGenerator
from planish.photos.simulation.sites import site_views
from planish.photos.training.depth import DepthRecipe, Learner
from planish.photos.training.depth_augmentation import augmented
from planish.photos.training.depth_calibration import logistic_regression

from staged import leaves


def slanted_wall():
    """Its evidence, in which a white square is measured too near, and its log depth."""
    y, x = torch.meshgrid(torch.arange(56.0), torch.arange(70.0), indexing="ij")
    truth, square = -(1 + x / 200 - y / 300).log()[None], (abs(x - 35) < 12) & (abs(y - 28) < 12)
    measured = (truth - 0.3 * square).expand(2, -1, -1)
    cues, semantic = torch.zeros(len(CUES), 56, 70), torch.ones(4, 8, 10)
    return Evidence(square * torch.ones(3, 1, 1), measured, cues, semantic), truth


def test_a_head_without_sizes_gives_the_result_that_it_always_gave(tmp_path):
    tensors = {
        name: np.sin(np.arange(own.numel()) ** 2.0).reshape(own.shape).astype("f2") / 20
        for name, own in DepthHead(4, Sizes()).state_dict().items()
    }
    about = {"format": 1, "kind": "depth", "channels": 4, "calibration": [], "recipe": {}}
    safetensors.numpy.save_file(tensors, tmp_path / "m", {"planish": json.dumps(about)})
    inverse_depth, logit = DepthModel.load(tmp_path / "m").complete(slanted_wall()[0])
    assert [inverse_depth[28, 35], logit[5, 5]] == pytest.approx([1.4766, -0.5684], abs=0.02)


def test_training_teaches_the_head_to_ignore_a_wrong_measurement(tmp_path):
    torch.manual_seed(0)
    evidence, truth = slanted_wall()
    model = DepthModel(DepthHead(4, Sizes(4, (8, 8), 2, (8,), (32, 1))))
    learner = Learner(model, DepthRecipe(1, 50, 2), torch.device("cpu"))

    def error_in_square(model):
        return abs(np.log(model.complete(evidence)[0]) + truth[0].numpy())[20:36, 27:43].mean()

    before = error_in_square(model)
    for step in range(50):
        learner.step(learner.gradients([[(*evidence, truth)]], step)[1], step)
    learner.stored().save(tmp_path / "m")
    assert error_in_square(DepthModel.load(tmp_path / "m")) < before / 2


def test_augmentation_keeps_planes_plane_and_most_measurements_right():
    torch.manual_seed(0)
    evidence, truth = slanted_wall()
    evidence = evidence._replace(log_depths=truth.expand(2, -1, -1))
    *fields, truth = (own.expand(16, -1, -1, -1) for own in (*evidence, truth))
    varied, truth = augmented(Evidence(*fields), truth)
    assert max((-truth).exp().diff(2, axis).abs().max() for axis in (2, 3)) < 1e-5
    right = (varied.log_depths - truth).abs() < 1e-5
    assert 0.7 < right.float().mean() < 1
    assert (varied.cues[:, CUES.index("support")][~right[:, 0]] == -1).all()


@pytest.mark.parametrize("seed", range(2))
def test_the_views_of_a_site_agree_on_its_depth(seed):
    pytest.importorskip("embreex")
    generator = SceneGenerator([leaves(0)], [], (96, 72))
    first, second = site_views(generator, np.random.default_rng(seed), 2)
    points = first.camera.lift(first.depth)[first.depth > 0]
    assert second.camera.visible(points, second.depth, 0.03)[1].mean() > 0.3
    assert first.image.std() > 5


def test_planes_are_fitted_within_a_surface_and_carried_across_its_blank_part():
    y, x = torch.meshgrid(torch.arange(32.0), torch.arange(48.0), indexing="ij")
    left, blank = x < 24, (8 <= y) & (y < 24)
    truth = -torch.where(left, 1 + x / 100 - y / 200, 0.5 + y / 100).log()
    measured, log_weights = torch.where(blank, 1, truth), -25.0 * blank
    embedding = (left * torch.ones(12, 1, 1))[None] * 2
    maps = (own[None, None] for own in (measured, log_weights))
    fitted = _fit_planes(*maps, embedding, torch.full((1, 1, 32, 48), -9.0))[0, 0]
    assert (fitted - truth).abs().max() < 0.01


def test_calibration_recovers_known_odds():
    rng = np.random.default_rng(0)
    terms = np.c_[np.ones(20_000), rng.normal(size=20_000)]
    outcomes = rng.logistic(size=20_000) < terms @ (0.5, -2)
    assert logistic_regression(terms, outcomes) == pytest.approx([0.5, -2], abs=0.1)


def test_another_model_is_refused():
    with pytest.raises(planish.ModelError, match="not a depth head"):
        DepthModel.load(PHOTO_MODEL)
