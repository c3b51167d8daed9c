"""`planish deblur` and `planish.deblur`."""

from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

import planish
from planish.photos.evaluation.shifted import shifted_psnr
from planish.photos.model import PhotoModel
from planish.photos.simulation.degradation import SimulatedPsf, compressed
from planish.photos.simulation.sensor import Sensor
from planish.photos.simulation.shake import Shake

from conftest import shared
from staged import leaves


def sharp():
    return leaves(4, 360, 270)


@cache
def shaken():
    rng = np.random.default_rng(3)
    return Sensor().photo(sharp(), Shake.hand_held(rng).blur, rng)


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)


def test_the_command_undoes_a_shake_keeps_a_sharp_photo_and_says_so(tmp_path, cli):
    photos, out = tmp_path / "photos", tmp_path / "new" / "out"
    photos.mkdir()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(shaken()).save(photos / "a.png", icc_profile=profile)
    Image.fromarray(sharp()).save(photos / "b.png")
    (photos / "c.jpg").write_bytes(b"no photo")
    status, (summary,), _ = cli("deblur", photos, "-o", out)
    assert status == 0 and sorted(path.name for path in out.iterdir()) == ["a.png", "b.png"]
    assert [(p["changed"], p["outcome"]) for p in summary["photos"]] == [
        (True, "shake undone"),
        (False, "left: no blur found"),
    ]
    assert "c.jpg" in summary["skipped"][0]
    assert cv2.PSNR(read(out / "a.png"), sharp()) > cv2.PSNR(shaken(), sharp()) + 3
    assert np.array_equal(read(out / "b.png"), sharp())
    with Image.open(out / "a.png") as image:
        assert image.info["icc_profile"] == profile


def test_nothing_is_replaced_unasked_and_no_input_ever(tmp_path, cli):
    photo, out = tmp_path / "a.png", tmp_path / "out"
    Image.fromarray(sharp()[:80, :80]).save(photo)
    out.mkdir()
    for name in ("a.png", "other.png"):
        (out / name).write_bytes(b"mine")
    status, _, message = cli("deblur", photo, "-o", out)
    assert status == 1 and "--overwrite" in message and (out / "a.png").read_bytes() == b"mine"
    assert cli("deblur", photo, "-o", out, "--overwrite")[0] == 0
    assert read(out / "a.png").shape == (80, 80, 3) and (out / "other.png").read_bytes() == b"mine"
    with pytest.raises(planish.WriteError, match="holds inputs"):
        planish.deblur(photo, tmp_path, overwrite=True)
    with pytest.raises(planish.InputError, match="no photo"):
        planish.deblur(out / "other.png", tmp_path / "none")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_and_opacity_are_kept(tmp_path, suffix):
    low_bits = np.random.default_rng(0).integers(256, size=(90, 120, 4), dtype=np.uint16)
    deep = (
        np.dstack([sharp()[:90, :120], np.full((90, 120), 200, np.uint8)]) * np.uint16(256)
        + low_bits
    )
    deep = deep if suffix == ".png" else deep[..., :3]
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep)
    planish.deblur(tmp_path / f"a{suffix}", tmp_path / "out")
    assert np.array_equal(cv2.imread(str(tmp_path / "out/a.png"), cv2.IMREAD_UNCHANGED), deep)


def test_a_deep_array_is_restored_in_sixteen_bits():
    image = planish.deblur(shaken() * np.uint16(257)).photos[0].image
    assert image.dtype == np.uint16 and (image % 257).any()
    assert cv2.PSNR(np.rint(image / 257).astype("u1"), sharp()) > cv2.PSNR(shaken(), sharp()) + 3


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_photo_stays_as_it_is(level):
    blank = np.full((64, 200, 3), level, np.uint8)
    assert np.array_equal(planish.deblur(blank).photos[0].image, blank)


def test_a_model_without_a_judge_still_undoes_a_streak(tmp_path):
    parts = PhotoModel.load().parts
    PhotoModel({name: parts[name] for name in ("gauge", "deblurrer")}).stored().save(tmp_path / "m")
    streak = SimulatedPsf(np.outer(np.linspace(-0.5, 0.5, 99), (14, 9)), 0.7)
    photo = compressed(streak.blur(sharp()), 92)
    (result,) = planish.deblur(photo, model=tmp_path / "m").photos
    assert result.outcome == "streak undone" and result.blur.length == pytest.approx(16.6, abs=1.5)
    assert cv2.PSNR(result.image, sharp()) > cv2.PSNR(photo, sharp()) + 3


def test_a_soft_lens_is_not_taken_for_a_shake():
    photo = read(shared("train/middlebury_dino/images/022.jpg", "views"))
    (result,) = planish.deblur(photo).photos
    assert result.outcome == "left: no blur found" and np.array_equal(result.image, photo)


def test_a_real_shake():
    photo, truth = (
        read(shared(f"real-shake/levin/1_{name}.png", "views")) for name in ("07", "sharp")
    )
    image = planish.deblur(photo).photos[0].image
    assert shifted_psnr(image, truth, 20) > shifted_psnr(photo, truth, 20) + 8
    assert (image == image[..., :1]).all()


@pytest.mark.parametrize("name", ["brushed_metal", "double_glazing", "wire_mesh"])
def test_what_only_looks_shaken_keeps_its_pixels(name):
    photo = read(shared(f"real-shake/sharp/{name}.jpg", "views"))
    assert np.array_equal(planish.deblur(photo).photos[0].image, photo)
