"""Nothing that `planish denoise` finds in an output's place is lost, or passed off as new."""

import shutil

import laspy
import numpy as np
import pytest

import planish
from planish import Cloud

from conftest import shared, wavy


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, day in enumerate(("monday", "tuesday")):
        (tmp_path / day).mkdir()
        planish.write(f"{day}/scan.laz", wavy(500, seed=seed))
    return tmp_path


@pytest.fixture
def denoise(cli):
    return lambda *words: [result["status"] for result in cli("denoise", *words)[1]]


def test_another_input_of_the_same_name_is_neither_skipped_nor_allowed_to_replace(denoise, folder):
    assert denoise("monday", "-o", "clean") == ["done"]
    monday = (folder / "clean/scan.laz").read_bytes()
    assert denoise("tuesday", "-o", "clean") == ["failed"]
    assert (folder / "clean/scan.laz").read_bytes() == monday
    assert denoise("tuesday", "-o", "clean", "--overwrite") == ["done"]
    assert denoise("tuesday", "-o", "clean") == ["skipped"]


@pytest.mark.parametrize("change", [("--max-move", "0.001"), ("--model", "fast"), ("--redo",)])
def test_other_settings_make_the_output_again(denoise, change):
    assert denoise("monday", "-o", "clean") == ["done"]
    assert denoise("monday", "-o", "clean", "--threads", 1) == ["skipped"]
    assert denoise("monday", "-o", "clean", *change) == ["done"]


def test_a_moved_project_resumes_and_its_receipts_name_no_path(denoise, folder):
    denoise("monday", "-o", "clean")
    for name in ("monday", "clean"):
        shutil.move(name, f"old-{name}")
    assert denoise("old-monday", "-o", "old-clean") == ["skipped"]
    assert "monday" not in (folder / "old-clean/.planish/scan.laz").read_text()


def test_a_changed_companion_makes_all_again(denoise):
    planish.write("monday/more.laz", wavy(500, seed=2))
    assert denoise("monday", "-o", "clean", "--together") == ["done"] * 2
    planish.write("monday/more.laz", wavy(500, seed=3))
    assert denoise("monday", "-o", "clean", "--together") == ["done"] * 2


def test_a_file_that_the_user_made_or_edited_is_kept(denoise, folder):
    before = (folder / "tuesday/scan.laz").read_bytes()
    assert denoise("-o", "tuesday/scan.laz", "monday/scan.laz") == ["failed"]
    assert (folder / "tuesday/scan.laz").read_bytes() == before
    assert denoise("monday/scan.laz", "-o", "a.ply") == denoise("monday/scan.laz", "-o", "a.ply")
    planish.write("a.ply", wavy(100))
    assert denoise("monday/scan.laz", "-o", "a.ply") == ["failed"]
    assert len(planish.read("a.ply")) == 100


@pytest.mark.parametrize(
    "words", [("-o", "-"), ("-o", "x" * 300 + ".laz"), ("-o", "a.laz", "--report", "no/a.html")]
)
def test_an_output_that_cannot_be_written_is_found_before_the_work(cli, folder, words, monkeypatch):
    monkeypatch.setattr("planish.points.files.denoise.chunks", None)
    assert cli("denoise", "monday/scan.laz", *words)[0] == 1
    assert sorted(path.name for path in folder.iterdir()) == ["monday", "tuesday"]


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".csv", ".e57"])
def test_a_second_displacement_does_not_replace_the_first(denoise, suffix):
    denoise("monday/scan.laz", "-o", f"a{suffix}", "--add", "displacement")
    denoise(f"a{suffix}", "-o", f"b{suffix}", "--add", "displacement")
    first, second = (planish.read(name + suffix).fields for name in "ab")
    name = "planish:" * (suffix == ".e57") + "displacement"
    assert np.array_equal(second[name], first[name]) and second[f"{name}_2"].any()


def test_a_stated_system_is_written(denoise):
    planish.write("a.laz", Cloud(wavy(500), crs="EPSG:32610"))
    denoise("a.laz", "-o", "b.laz", "--crs", "EPSG:32633")
    assert laspy.read("b.laz").header.parse_crs().to_epsg() == 32633


def test_stated_columns_and_the_readers_notes_reach_the_summary(cli):
    np.savetxt("a.txt", wavy(500)[:, [2, 0, 1]])
    _, (summary,), _ = cli("denoise", "a.txt", "-o", "a.npy", "--columns", "z,x,y")
    assert np.load("a.npy") == pytest.approx(planish.denoise(wavy(500)), abs=1e-6)
    _, (summary,), _ = cli("denoise", shared("failing/more_rows_than_header.ply"), "-o", "b.ply")
    assert any("200" in note for note in summary["notes"])


def test_classes_that_match_nothing_are_named_as_the_cause(cli):
    _, (summary,), _ = cli("denoise", "monday/scan.laz", "-o", "a.laz", "--classes", "6")
    assert summary["left_alone"] == {"not_chosen": 500} and "chosen classes" in summary["notes"][0]


@pytest.mark.parametrize(
    "wrong",
    [
        {"classes": "2"},
        {"strength": "half"},
        {"noise": -1},
        {"sensor": ["lidar"]},
        {"add": None},
        {"threads": "2"},
        {"model": 3},
        {"crs": 4326},
        {"report": 1},
        {"progress": True},
        {"maxmove": 1},
    ],
    ids=str,
)
def test_wrong_arguments_raise_planishs_own_error(wrong):
    with pytest.raises(planish.PlanishError):
        planish.denoise_file("monday/scan.laz", "a.laz", **wrong)


def test_the_longest_move_holds_on_a_grid_in_python():
    las = laspy.read("monday/scan.laz")
    las.change_scaling(scales=[0.001] * 3)
    las.write("coarse.las")
    with laspy.open("coarse.las") as reader:
        chunk = next(reader.chunk_iterator(500))
    for given in (las, chunk):
        result = planish.denoise(given, max_move=0.0016)
        moved = np.linalg.norm([np.subtract(result[a], given[a]) for a in "XYZ"], axis=0)
        assert type(result) is type(given) and 1 <= moved.max() <= 1.6


def test_a_denoised_copy_shares_no_field():
    cloud = Cloud(wavy(500), {"intensity": np.arange(500)})
    planish.denoise(cloud).fields["intensity"][:] = 0
    assert cloud.fields["intensity"][-1] == 499
