"""Fetching a backbone, and telling it from another."""

import hashlib

import huggingface_hub
import pytest
import safetensors.torch

import planish
from planish.photos.model import PhotoModel
from planish.photos.networks.backbone import Backbone, load_backbone
from planish.photos.networks.published import DEFAULT, PUBLISHED, Published

from staged import need_dinov2


def test_any_changed_weight_makes_another_backbone():
    need_dinov2()
    weights, shipped = safetensors.torch.load_file(PUBLISHED[DEFAULT].fetch()), PhotoModel.load()
    published = load_backbone()
    weights["layernorm.bias"] = weights["layernorm.bias"] + 0.1
    tuned = Backbone("tuned", weights)
    assert shipped.suited_to(published).denoiser and not shipped.suited_to(tuned).denoiser
    assert not tuned.matches(published.identity)
    assert published.matches({"name": DEFAULT, "fingerprint": "09b3e39d"})  # as 0.4.0 stored it


@pytest.mark.parametrize("damage", [b"half", EOFError("the connection dropped")])
def test_a_failed_download_is_told_and_not_kept(tmp_path, monkeypatch, damage):
    path, answers = tmp_path / "weights", iter([damage, b"whole", b"whole"])

    def download(repository, name, revision):
        assert revision == "commit"
        if isinstance(answer := next(answers), Exception):
            raise answer
        path.write_bytes(answer)
        return str(path)

    def cached(repository, name, revision):
        return str(path) if path.exists() else None

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    published = Published("some/model", "commit", hashlib.sha256(b"whole").hexdigest())
    with pytest.raises(planish.ModelError, match="cannot fetch"):
        published.fetch()
    assert not path.exists() and published.fetch().read_bytes() == b"whole"
    path.write_bytes(b"decayed in the cache")
    assert published.fetch().read_bytes() == b"whole"
