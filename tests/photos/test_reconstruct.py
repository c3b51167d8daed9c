"""The whole of `planish reconstruct`, with the shipped model."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import planish
from planish.cli.main import run
from planish.photos.evaluation.scoring import Estimate, score
from planish.photos.export.dataset import Dataset
from planish.photos.pixels import pixel_grid
from planish.photos.simulation.degradation import SimulatedPsf, compressed

from conftest import ROOT, blocks, commands, shared
from staged import camera_at, leaves, need_dinov2, walk, yard

ODD = "<img src=x onerror=alert(1)> $title" if os.name == "posix" else "a & $title"
NAMES = ["a", ODD, "c", "d"]


@pytest.fixture(scope="module", autouse=True)
def backbone():
    need_dinov2()


def shaken(image, angle, length=18):
    path = np.outer(np.linspace(-0.5, 0.5, 200), length * np.array([np.cos(angle), np.sin(angle)]))
    return compressed(SimulatedPsf(path, 0.5).blur(image), 95)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`truth`, its `photos` with three of four shaken and with strangers, and their `result`."""
    home, frames = tmp_path_factory.mktemp("scene"), []
    for folder in ("truth", "photos"):
        (home / folder).mkdir()
    for index, (name, rgbd) in enumerate(zip(NAMES, walk(), strict=True)):
        Image.fromarray(rgbd.image).save(home / "truth" / f"{name}.png")
        np.save(home / "truth" / f"{name}.npy", rgbd.depth)
        Image.fromarray(shaken(rgbd.image, index) if index else rgbd.image).save(
            home / "photos" / f"{name}.png"
        )
        pose = {
            "K": rgbd.camera.K.tolist(),
            "world_to_camera": rgbd.camera.world_to_camera.tolist(),
        }
        frames.append({"image": f"{name}.png", "depth": f"{name}.npy", **pose})
    (home / "truth/cameras.json").write_text(json.dumps({"frames": frames, "metric": True}))
    Image.fromarray(leaves(9, 300, 400)).save(home / "photos/stranger.jpg")
    (home / "photos/cut.jpg").write_bytes((home / "photos/stranger.jpg").read_bytes()[:9000])
    (home / "photos/tax return.pdf").touch()
    extras = ["--undistort", "--glb", "--mesh", "--report", str(home / "result/page.html")]
    assert (
        run(["reconstruct", str(home / "photos"), "-o", str(home / "result"), "-q", *extras]) == 0
    )
    return home


@pytest.fixture(scope="module")
def result(home):
    return planish.reconstruct(home / "photos", threads=1)


def pixels(path):
    return np.asarray(Image.open(path))


def test_cameras_depth_cloud_and_photos_are_right(home, cli):
    _, (found,), _ = cli("evaluate", "views", home / "truth", "--result", home / "result")
    scores = found["result"]["mean"]
    assert (
        scores["auc5"] > 75
        and scores["absrel"] < 0.06
        and scores["coverage"] > 95
        and scores["fscore"] > 50
    )
    for name in NAMES[1:]:
        before, after, sharp = (
            pixels(home / f / f"{name}.png") for f in ("photos", "result/images", "truth")
        )
        assert cv2.PSNR(after, sharp) > cv2.PSNR(before, sharp) + 2
    assert (pixels(home / "result/images/a.png") == walk()[0].image).all()


def test_a_stranger_is_restored_but_not_posed_and_a_broken_file_is_named(home, result):
    assert [view.name for view in result.views if not view.camera] == ["stranger"]
    assert pixels(home / "result/images/stranger.png").shape == (400, 300, 3)
    assert "stranger" not in (home / "result/cameras.json").read_text()
    summary = result.summary()
    assert "cut.jpg cannot be read" in summary["skipped"][1] and not summary["warnings"]
    streaks = {view["name"]: view["streak"] for view in summary["views"]}
    assert [streaks[name] for name in NAMES] == pytest.approx([0, 18, 18, 18], abs=1.5)
    assert "<img" not in result._repr_html_()


def test_python_gives_the_same_files_on_any_number_of_threads(home, result):
    result.save(home / "again")
    files = [p.relative_to(home / "again") for p in (home / "again").rglob("[!.]*.*")]
    assert len(files) == 5 + 2 * 4 + 7
    for file in files:
        assert (home / "again" / file).read_bytes() == (home / "result" / file).read_bytes(), file
    view = result.posed[0]
    assert view.depth.dtype == np.float32 and view.depth.shape == view.confidence.shape == (
        300,
        400,
    )


@pytest.mark.parametrize("folder", ["result", "result/undistorted"])
def test_colmap_and_nerfstudio_describe_the_same_cameras(home, folder):
    model = pytest.importorskip("pycolmap").Reconstruction(home / folder / "sparse/0")
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 1 and model.compute_mean_track_length() > 2.3
    transforms = json.loads((home / folder / "transforms.json").read_text())
    assert (home / folder / transforms["ply_file_path"]).exists()
    for frame in transforms["frames"]:
        image = model.find_image_with_name(Path(frame["file_path"]).name)
        size = Image.open(home / folder / frame["file_path"]).size
        assert size == (image.camera.width, image.camera.height) == (frame["w"], frame["h"])
        observation = image.points2D[0]
        x, y, z, _ = np.linalg.solve(
            frame["transform_matrix"], [*model.points3D[observation.point3D_id].xyz, 1]
        )
        shown = (frame["cx"] - frame["fl_x"] * x / z, frame["cy"] + frame["fl_y"] * y / z)
        assert z < 0 and shown == pytest.approx(observation.xy, abs=4)


def test_the_glb_and_the_mesh_open_elsewhere(home, result):
    trimesh = pytest.importorskip("trimesh")
    scene = trimesh.load(home / "result/scene.glb")
    assert scene.geometry["points"].vertices * (1, -1, -1) == pytest.approx(
        result.cloud.xyz, abs=1e-5
    )
    assert len(trimesh.load(home / "result/mesh.ply").faces) > 5000


def test_the_report_works_by_keyboard_and_keeps_names_as_text(home, open_page):
    page = open_page(home / "result/page.html")
    assert ODD in page.inner_text("#table") and "cut.jpg" in page.inner_text("header")
    assert page.ask("data.views.filter(({ outline }) => outline).length") == 4
    assert "shares the most points with" in page.inner_text("#partners")
    page.press("[name=view]", "End")
    assert "No camera" in page.inner_text("#note")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_report_names_no_folder_and_no_unrelated_file(home):
    page = (home / "result/page.html").read_text("utf-8")
    assert home.name not in page and "tax return" not in page
    assert "cut.jpg cannot be read" in page and "1 other file beside" in page


def test_a_quiet_run_tells_of_skipped_and_unposed_photos(result, monkeypatch, capsys):
    monkeypatch.setattr(planish, "reconstruct", lambda *_, **__: result)
    assert run(["reconstruct", "photos", "-o", "scene", "-q"]) == 0
    out, err = capsys.readouterr()
    assert not out and "stranger.jpg: it matches no other" in err and "cut.jpg cannot be" in err


def test_the_photos_overrule_a_stale_exif():
    result = planish.reconstruct(shared("failing/resized_stale_exif", "views"), cameras_only=True)
    first, last = result.posed[0].camera, result.posed[-1].camera
    turn = np.degrees(np.linalg.norm(cv2.Rodrigues(last.rotation @ first.rotation.T)[0]))
    assert first.focal == pytest.approx(287, rel=0.03) and turn == pytest.approx(33, abs=1)
    assert "contradict the focal length" in result.warnings[0]


def test_large_upright_and_transparent_photos_keep_their_grid(tmp_path):
    sizes = [(1280, 960), (960, 1280), (1280, 960)]
    rgbds = [
        yard().render(camera_at(x, -x / 3, size, 1200))
        for x, size in zip((-0.5, 0, 0.5), sizes, strict=True)
    ]
    opacity = np.full((960, 1280), 255, np.uint8)
    opacity[:, :200] = 0
    photos = [np.dstack([rgbds[0].image, opacity]), shaken(rgbds[1].image, 1, 25), rgbds[2].image]
    result = planish.reconstruct(photos, intrinsics=1200)
    cut, upright, _ = result.views
    assert (
        len(result.posed) == 3 and upright.camera.focal == pytest.approx(1200) and result.error < 1
    )
    assert cv2.PSNR(upright.image, rgbds[1].image) > cv2.PSNR(photos[1], rgbds[1].image) + 2
    assert (cut.image[..., 3] == opacity).all() and (cut.image[:, 200:] == photos[0][:, 200:]).all()
    assert not cut.depth[:, :190].any() and np.mean(cut.depth[:, 210:] > 0) > 0.85
    ratios = upright.depth / rgbds[1].depth
    assert np.median(np.abs(ratios / np.median(ratios) - 1)) < 0.02


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        (lambda: [walk()[0].image], "one photo"),
        (lambda: [walk()[0].image, compressed(walk()[0].image, 80)], "copies"),
        (
            lambda: [yard().render(camera_at(0, turn)).image for turn in (-0.2, 0, 0.25)],
            "only turns",
        ),
        (
            lambda: [walk()[0].image[::2, ::2], leaves(9, 200, 150), np.zeros((99, 99), "u1")],
            "no two photos",
        ),
    ],
)
def test_hopeless_sets_get_a_reason_and_their_photos(tmp_path, photos, message):
    with pytest.raises(planish.ReconstructionError, match=message):
        planish.reconstruct(photos(), tmp_path)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["images"]


def test_a_fisheye_is_found_and_undistorted(tmp_path):
    angles = (pixel_grid(400, 300) - (199.5, 149.5)) / 217
    radii = np.linalg.norm(angles, axis=2, keepdims=True)
    places = (angles * np.tan(radii) / radii * 150 + (299.5, 239.5)).astype(np.float32)
    wide = (yard().render(camera_at(x, -x / 4, (600, 480), 150)).image for x in (-0.7, 0, 0.7))
    photos = [cv2.remap(image, places, None, cv2.INTER_LINEAR) for image in wide]
    result = planish.reconstruct(photos, tmp_path, undistort=True, quality="draft")
    camera = result.views[1].camera
    assert camera.fisheye and camera.focal == pytest.approx(217, rel=0.02) and not result.warnings
    straight = yard().render(camera_at(0, 0, focal=camera.pinhole().focal * 217 / camera.focal))
    assert cv2.PSNR(pixels(tmp_path / "undistorted/images/001.png"), straight.image) > 24
    assert (
        json.loads((tmp_path / "transforms.json").read_text())["camera_model"] == "OPENCV_FISHEYE"
    )


def test_a_failed_run_leaves_the_last_result(home, tmp_path, cli):
    shutil.copytree(home / "result", tmp_path / "out")
    status, _, err = cli("reconstruct", home / "photos/a.png", "-o", tmp_path / "out")
    assert status == 1 and "one photo" in err
    files = [
        {p.name: p.stat().st_size for p in f.rglob("*.*")}
        for f in (home / "result", tmp_path / "out")
    ]
    assert files[0] == files[1]


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index, rgbd in enumerate(walk()[1:3]):
        Image.fromarray(rgbd.image).save(f"photos/{index}.jpg")
    assert run(commands(ROOT / "docs/reconstructing.md")[1][1:]) == 0
    assert Path("scene/undistorted").exists() and Path("scene.html").exists()
    names = {"planish": planish}
    exec(blocks(ROOT / "docs/python.md", "python")[-1], names)
    assert Path("scene/mesh.ply").exists() and Path("scene/undistorted/images/0.png").exists()
    assert names["result"].renewed == ["undistorted"]


def test_the_sample_photos_need_no_embree_and_are_all_posed(tmp_path, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "embreex.rtcore_scene", None)
    status, (made,), _ = cli("sample", "--photos", "-o", tmp_path / "photos")
    result = planish.reconstruct(tmp_path / "photos", cameras_only=True)
    assert status == 0 and made["photos"] == 6 and not result.warnings
    assert [view.grade for view in result.views] == ["good"] * 6
    assert result.posed[0].camera.focal == pytest.approx(600, rel=0.03)
    assert "exists" in cli("sample", "--photos", "-o", tmp_path / "photos")[2]


def test_real_photos_under_severe_blur():
    scene = Dataset.read(shared("train/sceaux_castle", "views"))
    scene, rng = replace(scene, views=scene.views[3:7]), np.random.default_rng(0)
    photos = [
        compressed(SimulatedPsf.of_level("severe", 640, rng).blur(f.pixels()), 90)
        for f in scene.views
    ]
    result = planish.reconstruct(photos, cameras_only=True)
    cameras = {f.image.stem: view.camera for f, view in zip(scene.views, result.views, strict=True)}
    assert score(Estimate(cameras), scene)["auc30"] > 80
