"""`planish denoise`, `info` and `sample`, as a user runs them."""

import os
import signal
import subprocess
import sys
import time

import laspy
import numpy as np
import pyproj
import pytest

import planish
from planish import Cloud
from planish.cli.main import run
from planish.io.las import writer as las_writer

from conftest import error, wavy

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
OUTLIERS = np.array([[1.5, 1.5, 0.5], [1.2, 1.9, -0.4], [5, 5, 5]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planish.write("scan.laz", Cloud(wavy(), {"classification": np.arange(3000) // 2000 + 1}))
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".planish")


def test_the_readme_commands(capsys):
    assert run(["sample", "-o", "s.laz"]) == run(["denoise", "s.laz", "-o", "clean.laz"]) == 0
    out, err = capsys.readouterr()
    assert all(word in out for word in ("points", "spacing", "noise", "moved"))
    assert err == ""


def test_the_summary_is_true(cli):
    status, (summary,), _ = cli(
        "denoise", "scan.laz", "-o", "out.laz", "--add", "displacement,noise,normals"
    )
    cloud = planish.read("out.laz")
    moved = np.linalg.norm(cloud.xyz - planish.read("scan.laz").xyz, axis=1)
    assert (status, summary["points"]) == (0, 3000)
    assert error(cloud.xyz) < 0.5 * error(wavy())
    assert cloud.fields["displacement"] == pytest.approx(moved, abs=1e-7)
    assert (summary["moved_median"], summary["moved_most"]) == pytest.approx(
        (np.median(moved), moved.max())
    )
    assert summary["noise"] == pytest.approx(0.004, rel=0.25)
    assert np.median(cloud.fields["NormalZ"]) > 0.98


@pytest.mark.parametrize("count", [3000, 150_000])
def test_info(cli, count):
    planish.write("a.laz", Cloud(wavy(count, noise=0.001), crs="EPSG:32633"))
    _, (info,), _ = cli("info", "a.laz")
    assert (info["points"], info["crs"], info["unit"]) == (count, "WGS 84 / UTM zone 33N", "m")
    assert info["noise"] == pytest.approx(0.001, rel=0.25)
    assert info["spacing"] == pytest.approx(
        planish.denoise_file("a.laz", "b.laz").spacing, rel=0.05
    )


def test_classes_and_the_longest_move(cli):
    cli("denoise", "scan.laz", "-o", "out.laz", "--classes", "1", "--max-move", "0.002")
    moved = np.linalg.norm(planish.read("out.laz").xyz - planish.read("scan.laz").xyz, axis=1)
    assert 0.0019 < moved[:2000].max() <= 0.002 + 1e-12
    assert not moved[2000:].any()


@pytest.mark.filterwarnings("ignore::planish.LossWarning")
@pytest.mark.parametrize(
    "suffix", [".laz", ".ply", ".pcd", ".e57", ".csv", ".pts", ".ptx", ".npy", ".off"]
)
def test_outliers(cli, suffix):
    planish.write(f"a{suffix}", np.vstack([OUTLIERS, wavy()]))
    _, (summary,), _ = cli("denoise", f"a{suffix}", "-o", f"b{suffix}", "--outliers", "remove")
    left = planish.read(f"b{suffix}").xyz
    assert 3 <= summary["outliers"] <= 6
    assert np.isfinite(left).all(1).sum() == 3003 - summary["outliers"]
    assert np.nanmax(np.abs(left[:, 2])) < 0.1
    _, (summary,), _ = cli("denoise", f"a{suffix}", "-o", f"c{suffix}", "--outliers", "mark")
    if suffix in (".ptx", ".off"):
        assert summary["losses"] == ["field 'outlier'"]
    else:
        fields = planish.read(f"c{suffix}").fields
        marks = (
            np.isin(fields["classification"], (7, 18))
            if suffix == ".laz"
            else [*fields.values()][-1]
        )
        assert marks[:3].all() and marks.sum() == summary["outliers"]


def test_a_mesh_cannot_lose_vertices(cli):
    planish.write("a.ply", Cloud(wavy(), faces=np.array([[0, 1, 2]])))
    status, _, err = cli("denoise", "a.ply", "-o", "b.obj", "--outliers", "remove")
    assert status == 1 and "faces" in err


@pytest.mark.parametrize("kind", ["las", "header", "swapped", "bare"])
def test_degrees_are_denoised_in_metres(cli, kind):
    local = pyproj.Transformer.from_crs("+proj=tmerc +lat_0=60 +lon_0=10", 4326, always_xy=True)
    metres = wavy() * 100
    degrees = np.column_stack(local.transform(*metres.T))
    name, axes = (
        "a.las" if kind == "las" else "a.csv",
        [1, 0, 2] if kind == "swapped" else [0, 1, 2],
    )
    if kind == "las":
        planish.write(name, Cloud(degrees, crs="EPSG:4326"))
    else:
        header = {"header": "lon,lat,alt", "swapped": "Latitude,Longitude,Height", "bare": ""}[kind]
        np.savetxt(name, degrees[:, axes], "%.11f", ",", header=header, comments="")
    _, (summary,), _ = cli("denoise", name, "-o", f"out-{name}")
    back = np.column_stack(local.transform(*planish.read(f"out-{name}").xyz.T, direction="INVERSE"))
    assert back == pytest.approx(planish.denoise(metres), abs=0.02)
    assert summary["unit"] == "m"


def test_heights_in_other_units(cli):
    feet = (1, 1, 1200 / 3937)
    planish.write("a.las", Cloud(wavy() / feet, crs="EPSG:32610+6360"))
    cli("denoise", "a.las", "-o", "b.las")
    assert planish.read("b.las").xyz * feet == pytest.approx(planish.denoise(wavy()), abs=1e-4)


def test_a_batch_goes_on_past_a_bad_file_and_resumes(cli, folder):
    (folder / "in").mkdir()
    for name in ("a.ply", "c.XYZ"):
        planish.write(folder / "in" / name, wavy())
    (folder / "in" / "b.las").write_bytes(b"LASF but no more")
    (folder / "in" / "notes.md").write_text("not points")
    status, results, err = cli("denoise", "in", "-o", "out")
    assert (status, [r["status"] for r in results]) == (1, ["done", "failed", "done"])
    assert "b.las" in err and names(folder / "out") == ["a.ply", "c.XYZ"]
    planish.write("in/b.las", wavy())
    planish.write("in/c.XYZ", wavy(seed=1))
    status, results, _ = cli("denoise", "in", "-o", "out")
    assert (status, [r["status"] for r in results]) == (0, ["skipped", "done", "done"])


def test_two_inputs_cannot_share_an_output(cli):
    planish.write("scan.ply", wavy())
    status, _, err = cli("denoise", "scan.laz", "scan.ply", "-o", "out", "--format", "las")
    assert status == 1 and "would both become" in err


def test_tiles_together_agree_at_their_borders(cli, folder):
    west = wavy()[:, 0] < 1.5
    planish.write("west.npy", wavy()[west])
    planish.write("east.npy", wavy()[~west])
    (folder / "bad.xyz").write_text("1.5 1.5 0\n" * 70_000 + "oops\n")
    assert cli("denoise", "west.npy", "bad.xyz", "east.npy", "-o", "out", "--together")[0] == 1
    whole = planish.denoise(wavy())
    assert np.load("out/west.npy") == pytest.approx(whole[west], abs=1e-6)
    assert np.load("out/east.npy") == pytest.approx(whole[~west], abs=1e-6)


def test_a_file_that_fails_midway_leaves_no_trace_on_the_others(cli, folder):
    points = wavy() - wavy()[0]  # one real point at the origin, where a pile means "no return"
    planish.write("good.npy", points)
    (folder / "bad.xyz").write_text("0 0 0\n" * 1_500_000 + "oops\n")
    assert cli("denoise", "good.npy", "bad.xyz", "-o", "out", "--together")[0] == 1
    assert np.load("out/good.npy")[0] == pytest.approx(planish.denoise(points)[0], abs=1e-6)
    assert np.load("out/good.npy")[0].any()


@pytest.mark.parametrize("output", ["scan.laz", ".", "link.laz"])
def test_the_input_is_replaced_only_on_request(cli, folder, output):
    os.link("scan.laz", "link.laz")
    before = (folder / "scan.laz").read_bytes()
    status, _, err = cli("denoise", "scan.laz", "-o", output)
    assert status == 1 and "--overwrite" in err and (folder / "scan.laz").read_bytes() == before
    assert cli("denoise", "scan.laz", "-o", "scan.laz", "--overwrite")[0] == 0
    assert error(laspy.read("scan.laz").xyz) < 0.5 * error(wavy())


def test_ctrl_c_while_writing_leaves_the_earlier_output(cli, folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (folder / "out.laz").write_text("earlier")
    monkeypatch.setattr(las_writer, "_finish", interrupt)
    assert cli("denoise", "scan.laz", "-o", "out.laz", "--overwrite")[0] == 130
    assert (
        names(folder) == ["out.laz", "scan.laz"] and (folder / "out.laz").read_text() == "earlier"
    )


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(folder, stop):
    np.save("big.npy", wavy(400_000))
    command = [
        sys.executable,
        "-m",
        "planish",
        "denoise",
        "big.npy",
        "-o",
        "out",
        "--format",
        "csv",
    ]
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=default) as process:
        while not any(folder.glob("out/.planish*")) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        assert process.communicate()[1] == b"planish: error: interrupted\n"
    assert process.returncode == 130 and names(folder / "out") == []


@posix
@pytest.mark.parametrize("limit", [20_000, 150_000], ids=["scratch", "output"])
@pytest.mark.parametrize("suffix", [".laz", ".e57", ".csv"])
def test_a_full_disk_leaves_nothing_behind(cli, folder, suffix, limit):
    import resource

    planish.write("a.npy", Cloud(wavy(), {"wide": np.random.default_rng(0).random((3000, 12))}))
    planish.denoise_file("a.npy", "warm.npy")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(planish.WriteError, match=f"cannot write out{suffix}"):
            planish.denoise_file("a.npy", f"out{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert names(folder) == ["a.npy", "scan.laz", "warm.npy"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["none.las", "-o", "a.las"], "cannot read none.las"),
        (["scan.laz", "-o", "no/folder/a.las"], "cannot write no"),
        (["scan.laz", "-o", "a.las", "--strength", "nan"], "strength"),
        (["scan.laz", "-o", "a.las", "--add", "colour"], "normals"),
        (["scan.laz", "-o", "a.las", "--crs", "mars"], "PROJ"),
        (["scan.laz", "-o", "a.las", "--model", "scan.laz"], "not a model"),
        (["scan.laz", "-o", "a.las", "--model", "fanciest"], "default"),
        (["a\x1b[2Jb.las", "-o", "a.las"], "a\\x1b[2Jb.las"),
    ],
)
def test_mistakes_are_explained(cli, folder, words, message):
    status, _, err = cli("denoise", *words)
    assert status == 1 and message in err and names(folder) == ["scan.laz"]


def test_denoising_needs_no_extra_and_training_names_its_own():
    script = (
        "import sys; sys.modules.update(torch=None, embreex=None, distributed=None, scipy=None)"
    )
    script += "; from planish.cli.main import main; main()"
    command = [sys.executable, "-c", script]
    subprocess.run([*command, "denoise", "scan.laz", "-o", "a.laz"], check=True)
    result = subprocess.run(
        [*command, "train", "points", ".", "-o", "m"], capture_output=True, text=True
    )
    assert result.returncode == 1 and 'pip install ".[train]"' in result.stderr
