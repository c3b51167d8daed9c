"""Which columns of a table or a raw sweep are the coordinates, and what becomes of the others."""

import numpy as np
import pytest

import planish
from planish import Cloud

from conftest import shared, wavy

pytestmark = pytest.mark.filterwarnings("ignore::planish.LossWarning")

POINTS = (wavy(400) * 10 + (500_000, 4_100_000, 100)).round(3)
RNG = np.random.default_rng(0)
ROW = np.arange(len(POINTS))


def table(path, *columns, header="", delimiter=","):
    """Integers are written as such, and all else with three decimals."""
    formats = ["%d" if column.dtype.kind == "i" else "%.3f" for column in columns]
    np.savetxt(path, np.column_stack(columns), formats, delimiter, header=header, comments="")
    return path


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("ouster_cli.csv", 600, [3.0038, -1.5019, -0.9011]),
        ("gis_point_x.csv", 599, [500006.37, 4100002.698, 99.838]),
        ("sonar_depth.csv", 599, [500006.37, 4100002.698, 99.838]),
        ("survey_numbered_in_tens.csv", 600, [4100002.698, 500006.37, 99.838]),
        ("descriptions_with_blanks.txt", 600, [4100002.698, 500006.37, 99.838]),
        ("inch_marks.csv", 600, [4100002.698, 500006.37, 99.838]),
        ("names_with_hash.csv", 200, [6.37, 2.698, -0.161]),
        ("colmap_points3D.txt", 600, [3.0038, -1.5019, -0.9011]),
        ("six_columns_xyzrgb.bin", 600, [3.0038, -1.5019, -0.9011]),
        ("seven_columns_radar.bin", 600, [3.0038, -1.5019, -0.9011]),
        ("five_columns_100_points.bin", 100, [3.0038, -1.5019, -0.9011]),
    ],
)
def test_untidy_files_are_read_and_written_back(name, count, first, tmp_path):
    cloud = planish.read(source := shared(f"failing/{name}"))
    assert len(cloud) == count and cloud.xyz[0] == pytest.approx(first, abs=1e-4)
    planish.write(tmp_path / name, cloud)
    assert (tmp_path / name).read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    "header",
    [
        "time,signal,X1 (m),Y1 (m),Z1 (m)",
        "OBJECTID,Intensity,POINT_X,POINT_Y,POINT_Z",
        "ping,beam,easting,northing,depth",
        "n,normal_x,Lon,Lat,Ortho Height",
        "%time,field.ring,field.x,field.y,field.z",
        "id,x_err,posX,posY,posZ",
        "Density,Pressure,Points:0,Points:1,Points:2",
        "id,code,x,y,Wasserstand",
        "id,intensity,a,b,c",
        "local_x,local_y,x,y,z",
    ],
)
def test_axes_go_by_their_names(header, tmp_path):
    path = table(tmp_path / "a.csv", *RNG.random((2, len(ROW))), *POINTS.T, header=header)
    cloud = planish.read(path)
    assert (cloud.xyz == POINTS).all() and list(cloud.fields) == header.split(",")[:2]
    assert bool(cloud.origin.notes) != header.endswith("x,y,z")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("time,range,azimuth,intensity,ring", "does not name x and y and z"),
        ("x,y,first,last,id", "does not name z: it may be 'first' or 'last'"),
        ("x,y,intensity,time,id", "does not name z"),
        ("local_x,world_x,y,z,id", "'local_x' and 'world_x' name the same axis"),
    ],
)
def test_a_header_that_leaves_doubt_is_refused(header, message, tmp_path):
    path = table(tmp_path / "a.csv", *POINTS.T, ROW, ROW, header=header)
    with pytest.raises(planish.ReadError, match=f"{message}.*--columns"):
        planish.read(path)
    assert (planish.read(path, "y,x,z").xyz == POINTS[:, [1, 0, 2]]).all()


LEADING = {
    "gaps": [np.cumsum(RNG.integers(1, 30, len(ROW)))],
    "repeats": [ROW // 3],
    "shuffled": [RNG.integers(1, 10_000, len(ROW))],
    "unix time": [1.7e9 + np.sort(RNG.random(len(ROW)))],
    "a clock": [ROW * 0.125],
    "a counter and a time": [ROW, 1.7e9 + ROW / 8],
}


@pytest.mark.parametrize("leading", LEADING.values(), ids=LEADING)
def test_numbers_and_times_before_the_coordinates(leading, tmp_path):
    cloud = planish.read(table(tmp_path / "a.txt", *leading, *POINTS.T, delimiter=" "))
    assert (cloud.xyz == POINTS).all() and "no header" in cloud.origin.notes[0]


GRID = np.column_stack([ROW // 20, ROW % 20, np.sin(ROW // 20 / 5) + np.cos(ROW % 20 / 7)]).round(3)
COORDINATES_FIRST = {
    "sorted by x": [*POINTS[POINTS[:, 0].argsort()].T, RNG.random(len(ROW))],
    "a grid": [*(GRID * 0.5).round(3).T, GRID[:, 2]],
    "a grid of integers": [ROW // 20, ROW % 20, GRID[:, 2], ROW % 7],
    "millimetres": [*(POINTS * 1000).astype(int).T, RNG.integers(0, 255, len(ROW))],
    "voxels and colours": [*RNG.integers(0, 200, (6, len(ROW)))],
}


@pytest.mark.parametrize("columns", COORDINATES_FIRST.values(), ids=COORDINATES_FIRST)
def test_coordinates_that_look_like_numbering(columns, tmp_path):
    cloud = planish.read(table(tmp_path / "a.xyz", *columns))
    assert (cloud.xyz == np.column_stack(columns[:3])).all()


def test_two_readings_that_both_form_surfaces_are_refused(tmp_path):
    path = table(tmp_path / "a.xyz", ROW // 20, ROW % 20, *(GRID + 0.25).T)
    with pytest.raises(planish.ReadError, match=r"columns 1 to 3 or 3 to 5.*--columns"):
        planish.read(path)
    cloud = planish.read(path, ["ping", "_", "x", "y", "z"])
    assert list(cloud.fields) == ["ping", "column2"] and cloud.xyz == pytest.approx(GRID + 0.25)


def test_the_numbers_that_pandas_gives_columns_are_no_point(tmp_path):
    assert (planish.read(table(tmp_path / "a.csv", *POINTS.T, header="0,1,2")).xyz == POINTS).all()


def test_an_array_may_number_its_points(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([ROW, POINTS]))
    planish.write(tmp_path / "b.npy", cloud := planish.read(tmp_path / "a.npy"))
    assert (cloud.xyz == POINTS).all()
    assert (np.load(tmp_path / "b.npy") == np.load(tmp_path / "a.npy")).all()


@pytest.mark.parametrize("columns", ["x,y", "x,x,y,z", 3])
def test_columns_must_name_each_axis_once(columns, tmp_path):
    with pytest.raises(planish.InputError, match="columns must"):
        planish.read(table(tmp_path / "a.xyz", *POINTS.T), columns)


def test_info_takes_columns_and_shows_what_was_inferred(cli, tmp_path):
    path = table(tmp_path / "a.csv", ROW, *POINTS.T)
    assert "column1, x, y, z" in cli("info", path)[1][0]["notes"][0]
    _, (info,), _ = cli("info", path, "--columns", "id,y,x,z")
    assert (info["low"][0], info["notes"]) == (POINTS[:, 1].min(), [])


@pytest.mark.parametrize(
    ("text", "remarks"),
    [
        ("1 .5 .5 3 TOP OF WALL\n2 .5 .5 4\n3 .5 .5 5 GND\n", ["TOP OF WALL", "", "GND"]),
        ('1,.5,.5,3,OAK 12"\n2,.5,.5,4\n3,.5,.5,5,"6"" PVC"\n', ['OAK 12"', "", '6" PVC']),
    ],
)
def test_remarks_may_be_long_or_absent(text, remarks, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    cloud = planish.read(tmp_path / "a.txt")
    planish.write(tmp_path / "b.txt", cloud)
    assert cloud.xyz[:, 2].tolist() == [3, 4, 5] and (tmp_path / "b.txt").read_text() == text
    cloud.fields["noise"] = np.array([0.25, 0.5, 0.75])
    planish.write(tmp_path / "c.txt", cloud)
    *_, kept, added = planish.read(tmp_path / "c.txt").fields.values()
    assert (kept.tolist(), added.tolist()) == (remarks, [0.25, 0.5, 0.75])


@pytest.mark.parametrize(
    ("rows", "count", "note"),
    [
        ("#1,1,2,3\nP2,4,5,6\n# P3,7,8,9\n#4,7,8,9\n", 3, "taken as points"),
        ("#1,1,2,3\n#2,4,5,6\n", 2, "taken as points"),
        ("1,1,2,3\n#2,4,5,6\n3,7,8,9\n", 2, "taken as comments"),
    ],
)
def test_a_hash_starts_a_name_or_a_comment(rows, count, note, tmp_path):
    (tmp_path / "a.csv").write_text("name,x,y,z\n" + rows)
    cloud = planish.read(tmp_path / "a.csv")
    assert len(cloud) == count and note in cloud.origin.notes[0]


def test_colmaps_points_take_no_further_column(tmp_path):
    cloud = planish.read(source := shared("failing/colmap_points3D.txt"))
    cloud.fields["noise"] = np.zeros(len(cloud))
    with pytest.warns(planish.LossWarning, match="field 'noise'"):
        planish.write(tmp_path / "points3D.txt", cloud)
    assert (tmp_path / "points3D.txt").read_bytes() == source.read_bytes()


def test_values_keep_their_text_in_another_table(tmp_path):
    rows = ["1,50;2;3;00001;1700000000123456789;NA;1e0", "4;5;6,0;00002;;7,50;a,b"]
    (tmp_path / "a.csv").write_text("\n".join(["x;y;z;id;ns;Class;t", *rows]))
    cloud = planish.read(tmp_path / "a.csv")
    planish.write(tmp_path / "b.tsv", cloud)
    assert cloud.fields["ns"][0] == "1700000000123456789"
    assert (tmp_path / "b.tsv").read_text().splitlines()[1:] == [
        "1.50\t2\t3\t00001\t1700000000123456789\tNA\t1e0",
        "4\t5\t6.0\t00002\t\t7.50\ta,b",
    ]


@pytest.mark.parametrize("count", [100, 6000])
@pytest.mark.parametrize("width", range(3, 10))
def test_a_shuffled_sweep_shows_its_width(width, count, tmp_path):
    attributes = RNG.random((count, 6)) * (1, 255, 30, 255, 5, 0)
    rows = np.column_stack([wavy(count) * (10, -20, 10), attributes])[:, :width].astype("<f4")
    rows.tofile(tmp_path / "a.bin")
    assert (planish.read(tmp_path / "a.bin").xyz == rows[:, :3]).all()


def test_normals_in_a_sweep_are_not_points(tmp_path):
    normals = RNG.normal(size=(3000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    np.hstack([normals * 0.9, normals]).astype("<f4").tofile(tmp_path / "a.bin")
    assert list(planish.read(tmp_path / "a.bin").fields) == ["nx", "ny", "nz"]


def test_a_sweep_that_shows_no_width_needs_its_columns(tmp_path):
    RNG.random(1200, "f4").tofile(tmp_path / "a.bin")
    with pytest.raises(planish.ReadError, match=r"3 or 4 or.*--columns"):
        planish.read(tmp_path / "a.bin")
    planish.write(tmp_path / "b.bin", cloud := planish.read(tmp_path / "a.bin", "t,x,y,z,_,rcs"))
    assert len(cloud) == 200 and list(cloud.fields) == ["t", "column5", "rcs"]
    assert (tmp_path / "b.bin").read_bytes() == (tmp_path / "a.bin").read_bytes()


def test_a_sweep_that_is_cut_is_not_read_at_another_width(tmp_path):
    planish.write(path := tmp_path / "a.bin", Cloud(wavy(), {"intensity": RNG.random(3000)}))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(planish.ReadError, match="cut short"):
        planish.read(path)
