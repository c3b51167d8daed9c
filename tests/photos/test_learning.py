"""`planish train views` at a tiny size, and the model file."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors
import torch
from PIL import Image

import planish
from planish.photos.model import SHIPPED, PhotoModel
from planish.photos.networks.backbone import load_backbone
from planish.photos.parts import PARTS
from planish.photos.training import loop
from planish.photos.training.data import TrainingData
from planish.photos.training.recipe import Recipe

from staged import leaves, need_dinov2, tiny_da3, walk


@pytest.fixture
def data(tmp_path):
    """A scene with depth, a photo and a mesh."""
    scene, frames = tmp_path / "data" / "scene", []
    scene.mkdir(parents=True)
    for index, rgbd in enumerate(walk()):
        Image.fromarray(rgbd.image).save(scene / f"{index}.png")
        Image.fromarray((1000 * rgbd.depth).astype(np.uint16)).save(scene / f"z{index}.png")
        pose = {
            "K": rgbd.camera.K.tolist(),
            "world_to_camera": rgbd.camera.world_to_camera.tolist(),
        }
        frames.append({"image": f"{index}.png", "depth": f"z{index}.png", **pose})
    (scene / "cameras.json").write_text(json.dumps({"frames": frames}))
    Image.fromarray(leaves(0)).save(scene.parent / "photo.jpg")
    planish.write(scene.parent / "shape.obj", planish.Cloud(np.eye(3), faces=np.array([[0, 1, 2]])))
    return scene.parent


def test_all_parts_train_and_an_interrupted_run_ends_alike(data, tmp_path, monkeypatch):
    need_dinov2()
    monkeypatch.setattr("planish.learning.run._SAVE_EVERY", 0)
    data, backbone = TrainingData.of([data], (160, 128)), load_backbone()
    recipe = Recipe(scenes=4, steps=dict.fromkeys(PARTS, 2))

    def interrupt(part, step, loss):
        if (part, step) == ("denoiser", 2):
            raise KeyboardInterrupt

    loop.train(data, tmp_path / "whole", recipe, backbone, PARTS, PhotoModel())
    whole = PhotoModel.load(tmp_path / "whole")
    assert list(whole.parts) == list(PARTS) and whole.denoiser.out.weight.any()
    rest = (
        backbone,
        list(PARTS)[3:6],
        PhotoModel({name: whole.parts[name] for name in list(PARTS)[:3]}),
    )
    loop.train(data, tmp_path / "a", recipe, *rest)
    with pytest.raises(KeyboardInterrupt):
        loop.train(data, tmp_path / "b", recipe, *rest, interrupt)
    with pytest.raises(planish.InputError, match="other seed"):
        loop.train(data, tmp_path / "b", Recipe(seed=1), *rest)
    with pytest.raises(planish.InputError, match="other others"):
        loop.train(data, tmp_path / "b", recipe, *rest[:2], PhotoModel.load())
    for steps, message in (({"tracker": 3}, "finished its 2 steps"), ({"denoiser": 1}, "done 1")):
        with pytest.raises(planish.InputError, match=message):
            loop.train(data, tmp_path / "b", replace(recipe, steps=recipe.steps | steps), *rest)
    settings = json.loads((tmp_path / "b.work/settings.json").read_text())
    del settings["others"], settings["backbone weights"]  # as 0.4.0 left them
    (tmp_path / "b.work/settings.json").write_text(json.dumps(settings))
    loop.train(data, tmp_path / "b", recipe, *rest)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not (tmp_path / "b.work").exists()


def test_the_papers_recipe_on_a_tiny_da3(data, tmp_path, cli):
    backbone, model = tiny_da3(tmp_path / "tiny"), tmp_path / "model.safetensors"
    settings = ["--preset", "paper", "--scenes", 1, "--steps", "denoiser=2", "--steps", "decoder=1"]
    settings += ["--size", "denoiser.steps=2"]  # each of the decoder's examples would take all 49
    settings += ["--threads", 1]  # PyTorch's threads spin while they wait for a busy core
    assert cli("train", "views", data, "-o", model, "--backbone", backbone, *settings)[0] == 0
    sizes = PhotoModel.load(model).parts["denoiser"].sizes
    assert (sizes["widths"], sizes["depths"], sizes["stop"]) == ([64, 128], [8, 6], 4)
    assert loop._denoiser_sizes(Recipe("paper"), load_backbone(backbone))["steps"] == 49

    photos = [walk()[0].image, walk()[1].image, np.rot90(walk()[2].image)]
    result = planish.reconstruct(photos, tmp_path / "out", model=model, backbone=backbone, steps=2)
    assert len(result.posed) == 3 and result.views[2].depth.shape == (400, 300)
    assert len(planish.read(tmp_path / "out/points.ply")) > 1000
    assert not any("no denoiser" in warning for warning in result.warnings)
    warnings = planish.reconstruct(photos[:2], backbone=backbone).warnings
    assert any("no denoiser" in warning for warning in warnings)
    with pytest.raises(planish.ModelError, match="trained on the backbone tiny"):
        planish.reconstruct(photos, model=model, backbone=tiny_da3(tmp_path / "other", 1))


def test_the_shipped_model_is_no_model_for_points():
    with safetensors.safe_open(SHIPPED, "pt") as file:
        about = json.loads(file.metadata()["planish"])
        assert file.get_tensor("gauge.network.last.weight").dtype == torch.float16
    assert (about["format"], about["kind"], list(about["parts"])) == (2, "views", list(PARTS))
    with pytest.raises(planish.ModelError, match="not one for points"):
        planish.load_model(SHIPPED)
    with pytest.raises(planish.ModelError, match="not one for photos"):
        PhotoModel.load(SHIPPED.parents[2] / "points/weights/default.safetensors")


@pytest.mark.parametrize(
    "wrong", [{"steps": {"brain": 3}}, {"steps": {"gauge": 0}}, {"steps": {"gauge": "x"}}]
)
def test_a_wrong_recipe_is_refused(wrong):
    with pytest.raises(planish.InputError):
        Recipe(**wrong)
