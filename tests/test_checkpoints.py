"""Vertical accuracy at surveyed checkpoints."""

from pathlib import Path

import laspy
import numpy as np
import pytest

import planish
from planish import Cloud
from planish.cli.main import run
from planish.geometry.sampling import Neighbourhoods
from planish.geometry.tin import height_at_origin
from planish.io.checkpoints import read_checkpoints

from conftest import height, wavy

interpolate = pytest.importorskip("scipy.interpolate")

CORNER, SIZE = np.array([500_000, 4_100_000, 100]), 20
PLAN = np.random.default_rng(1).uniform(1.1, 1.9, (36, 2))
SURVEYED = np.column_stack([PLAN, height(PLAN)]) * SIZE + CORNER
GROUND = wavy() * SIZE + CORNER
DENOISE = ("denoise", "--model", "fast", "--checkpoints", "gcp.csv")


def write_checkpoints(points=SURVEYED, header="name,easting,northing,elevation,cover"):
    rows = [
        f"P{at},{x:.4f},{y:.4f},{z:.4f},{'VVA' if at >= 30 else 'NVA'}"
        for at, (x, y, z) in enumerate(points)
    ]
    Path("gcp.csv").write_text("\n".join([header, *rows]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    roof = wavy(500, seed=3) * SIZE + CORNER + (0, 0, 5)
    classes = {"classification": np.repeat([2, 6], [3000, 500])}
    planish.write("a.laz", Cloud(np.vstack([GROUND, roof]), classes, "EPSG:32610"))
    write_checkpoints()
    return tmp_path


def errors(*names):
    """By SciPy's TIN of the files' ground."""
    ground = (
        np.vstack([las.xyz[las.classification == 2] for las in map(laspy.read, names)]) - CORNER
    )
    tin = interpolate.LinearNDInterpolator(ground[:, :2], ground[:, 2])
    return tin((SURVEYED - CORNER)[:, :2]) - (SURVEYED - CORNER)[:, 2]


def test_rows_that_sum_up_the_others_are_no_checkpoints():
    with Path("gcp.csv").open("a") as file:
        file.write("\nTotal station,1,2,3,NVA\nTotal,9,9,9,\nAverage:,,,101.2,\n")
    found = read_checkpoints(Path("gcp.csv"), None)
    assert found.names[-2:] == ["P35", "Total station"] and len(found.vegetated) == 37
    assert "the row 'Total' is not taken as a checkpoint" in found.cloud.origin.notes


def test_the_height_is_that_of_the_delaunay_tin():
    rng = np.random.default_rng(0)
    points, places = rng.random((200, 3)), rng.uniform(-0.1, 1.1, (200, 3)) * (1, 1, 0)
    expected = interpolate.LinearNDInterpolator(points[:, :2], points[:, 2])(places[:, :2])
    found = [height_at_origin(points - place) for place in places]
    assert found == pytest.approx(expected, nan_ok=True) and 20 < np.isnan(found).sum() < 100


def test_a_grid_has_heights_on_its_lines_and_a_line_has_none_beside_it():
    x, y = np.mgrid[-3:4, -3:4].reshape(2, -1)
    plane = np.column_stack([x, y, 0.5 * x - y]).repeat(2, 0)
    for place in ([0, 0, 0], [0.5, 0, 0], [0.5, 0.5, 0], [3, 1.5, 0]):
        assert height_at_origin(plane - place) == pytest.approx(0.5 * place[0] - place[1])
    assert np.isnan([height_at_origin(plane[:14]), height_at_origin(plane[:0])]).all()


def test_neighbourhoods_overlap_and_do_not_depend_on_chunks():
    points, places = wavy(), np.array([[1.5, 1.5], [1.51, 1.5], [9, 9]])
    around = Neighbourhoods(places, 50, np.dtype(int))
    for rows in np.array_split(np.argsort(points[:, 0]), 7):
        around.add(points[rows], rows)
    for place, rows in zip(places, around.rows, strict=True):
        assert set(rows) == set(np.argsort(np.linalg.norm(points[:, :2] - place, axis=1))[:50])


def test_the_figures_are_those_of_the_input_and_of_the_delivered_file(cli):
    status, (summary,), _ = cli(*DENOISE, "a.laz", "-o", "b.laz")
    accuracy = summary["accuracy"]
    for when, name in (("before", "a.laz"), ("after", "b.laz")):
        found = errors(name)
        assert [point[when] for point in accuracy["points"]] == pytest.approx(found, abs=2e-4)
        for cover, own in (("nva", found[:30]), ("vva", found[30:])):
            expected = own.mean(), np.sqrt(np.mean(own**2)), np.percentile(np.abs(own), 95)
            assert list(accuracy[cover][when].values()) == pytest.approx(expected, abs=2e-4)
    assert accuracy["nva"]["after"]["rmse"] < accuracy["nva"]["before"]["rmse"]
    assert (status, accuracy["passed"], accuracy["points"][3]["name"]) == (0, None, "P3")
    assert "the VVA rests on 6 checkpoints, and ASPRS asks for 30" in accuracy["notes"]


def test_the_status_says_whether_the_open_terrain_is_within_the_tolerance(cli, capsys):
    write_checkpoints(SURVEYED + np.outer(np.arange(36) >= 30, (0, 0, 2)))
    assert run([*DENOISE, "a.laz", "-o", "b.laz", "--tolerance", "10cm"]) == 0
    assert "passed: the NVA's RMSEv of" in capsys.readouterr().out
    write_checkpoints(SURVEYED + np.outer(np.arange(36) == 4, (0, 0, 2)))
    status, (summary,), err = cli(*DENOISE, "a.laz", "-o", "b.laz", "--tolerance", "10cm")
    assert status == 3 and "FAILED" in err and len(planish.read("b.laz")) == 3500
    assert summary["accuracy"]["notes"][-1].endswith("and still counted: P4")


def test_a_batch_is_checked_as_a_whole_across_borders_and_on_a_rerun(cli, folder):
    cloud, border = planish.read("a.laz"), SURVEYED[0, 0]
    (folder / "in").mkdir()
    planish.write("in/west.laz", cloud[cloud.xyz[:, 0] < border])
    planish.write("in/east.laz", cloud[cloud.xyz[:, 0] >= border])
    write_checkpoints(np.vstack([SURVEYED, CORNER]))
    (folder / "gcp.csv").rename("in/gcp.csv")
    assert cli("denoise", "in/west.laz", "-o", "out/", "--model", "fast")[0] == 0
    status, results, _ = cli(*DENOISE[:-1], "in/gcp.csv", "in", "-o", "out")
    assert (status, [each["status"] for each in results]) == (0, ["done", "done", "checked"])
    *found, outside = (point["after"] for point in results[-1]["accuracy"]["points"])
    assert found == pytest.approx(errors("out/west.laz", "out/east.laz"), abs=2e-4)
    assert outside is None and any("P36" in note for note in results[-1]["accuracy"]["notes"])


def test_without_classes_an_outlier_is_ground_only_until_it_is_marked():
    planish.write("b.ply", np.vstack([GROUND, SURVEYED[0] + (0, 0, -8)]))
    summary = planish.denoise_file("b.ply", "c.ply", checkpoints="gcp.csv", outliers="mark")
    first = summary.accuracy.points[0]
    assert first.before == pytest.approx(-8, abs=0.02) and abs(first.after) < 0.2
    assert "all points" in summary.accuracy.surface


def test_a_checkpoint_in_a_wide_gap_is_not_tested():
    points = wavy(8000) * SIZE + CORNER
    write_checkpoints(np.array([[1.5, 1.5, 0], [1.1, 1.1, 0]]) * SIZE + CORNER)
    planish.write("b.ply", points[np.linalg.norm((points - CORNER)[:, :2] - 30, axis=1) > 7])
    accuracy = planish.denoise_file("b.ply", "c.ply", "fast", checkpoints="gcp.csv").accuracy
    assert [point.tested for point in accuracy.points] == [False, True]


def test_errors_are_in_metres_for_degrees_with_heights_in_feet():
    scale = np.array([1e-5, 1e-5, 3937 / 1200])
    planish.write("b.laz", Cloud((GROUND - CORNER) * scale + (9, 45, 0), crs="EPSG:4269+6360"))
    np.savetxt("gcp.xyz", (SURVEYED - CORNER - (0, 0, 1)) * scale + (9, 45, 0), "%.10f")
    accuracy = planish.denoise_file("b.laz", "c.laz", "fast", checkpoints="gcp.xyz").accuracy
    assert accuracy.unit == "m" and accuracy.nva.after.mean == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("\ufeffNr;Ost;Nord;Höhe\r\n7,0;1,5;2,5;3\r\n9,0;4,25;5,5;6\r\n", ["7", "9"]),
        ("Z,Y,X,cover,id\n3,2.5,1.5,Non-vegetated,a\n6,5.5,4.25,Non-vegetated,b", ["a", "b"]),
        ("1.5 2.5 3\n4.25 5.5 6\n", ["1", "2"]),
    ],
)
def test_checkpoints_are_read_as_people_save_them(folder, text, names):
    (folder / "gcp.csv").write_bytes(text.encode())
    found = read_checkpoints(folder / "gcp.csv", None)
    assert found.cloud.xyz.tolist() == [[1.5, 2.5, 3], [4.25, 5.5, 6]]
    assert found.names == names and not found.vegetated.any()


def test_northing_first_is_named_as_the_cause_and_can_be_stated(cli):
    write_checkpoints(SURVEYED[:, [1, 0, 2]], header="")
    status, _, err = cli(*DENOISE, "a.laz", "-o", "b.laz")
    assert status == 1 and "--checkpoint-columns id,y,x,z" in err
    _, (summary,), _ = cli(*DENOISE, "a.laz", "-o", "b.laz", "--checkpoint-columns", "id,y,x,z")
    assert summary["accuracy"]["nva"]["count"] == 30


@pytest.mark.parametrize(
    ("points", "header", "message"),
    [
        (SURVEYED, "id,x,y,z (ft),cover", "another system or unit"),
        (SURVEYED + 1000, "id,x,y,z,cover", "no checkpoint lies on the cloud"),
        (SURVEYED * (1, 1, np.nan), "id,x,y,z,cover", "checkpoint P0 lacks a coordinate"),
        (SURVEYED[:0], "id,x,y,z,cover", "holds 0 checkpoints"),
        (SURVEYED, "id,x,y,time,cover", "--checkpoint-columns"),
    ],
)
def test_unusable_checkpoints_stop_the_run_before_the_work(cli, folder, points, header, message):
    write_checkpoints(points, header)
    status, _, err = cli(*DENOISE, "a.laz", "-o", "b.laz")
    assert status == 1 and message in err and not (folder / "b.laz").exists()
