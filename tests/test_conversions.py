"""Fields keep their meaning from one format to the next, and what a file states stays true."""

import os
import shutil
import sys

import laspy
import numpy as np
import pytest

import planish
from planish import Cloud
from planish.io.names import COLOURS

from conftest import shared, wavy

pytestmark = pytest.mark.filterwarnings("ignore::planish.LossWarning")


def failing(name):
    return planish.read(shared(f"failing/{name}"))


def converted(cloud, path):
    planish.write(path, cloud)
    return planish.read(path)


def survey(count=300):
    las = laspy.create(point_format=7, file_version="1.4")
    las.xyz = wavy(count) * 10
    return las


def test_time_and_class_of_an_e57_land_in_the_fields_of_las(tmp_path):
    planish.denoise_file(
        shared("failing/time_and_class.e57"), tmp_path / "a.las", "fast", classes=[2]
    )
    las = laspy.read(tmp_path / "a.las")
    assert not list(las.point_format.extra_dimension_names)
    assert (las.classification == 2).all() and las.gps_time[0] == 310_000_000
    assert las.header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD


@pytest.mark.parametrize("kind", laspy.header.GpsTimeType)
def test_the_kind_of_time_survives_e57(kind, tmp_path):
    las = survey()
    las.header.global_encoding.gps_time_type, las.gps_time = kind, np.arange(300) / 7
    planish.write(tmp_path / "b.las", converted(las, tmp_path / "a.e57"))
    after = laspy.read(tmp_path / "b.las")
    assert after.header.global_encoding.gps_time_type == kind
    assert (after.gps_time == las.gps_time).all()


@pytest.mark.parametrize(("suffix", "full"), [(".ply", 255), (".pts", 255), (".las", 65535)])
def test_colour_limits_say_what_white_is(suffix, full, tmp_path):
    cloud = failing("colour_12_bit.e57")
    red = converted(cloud, tmp_path / f"a{suffix}").fields["red"]
    assert red / full == pytest.approx(cloud.fields["colorRed"] / 4095, abs=1 / 255)


@pytest.mark.filterwarnings("error::planish.LossWarning")
@pytest.mark.parametrize("factor", [256, 257, 1 / 255])
def test_a_new_ply_has_a_byte_for_each_colour(factor, tmp_path):
    fields = dict.fromkeys(COLOURS, np.arange(256) * factor)
    red = converted(Cloud(wavy(256), fields), tmp_path / "a.ply").fields["red"]
    assert red.dtype == np.uint8 and (red == np.arange(256)).all()
    with pytest.warns(planish.LossWarning, match="finer than 8 bits"):
        planish.write(tmp_path / "b.ply", Cloud(wavy(256), fields | {"red": fields["red"] * 0.9}))


@pytest.mark.parametrize(
    ("before", "suffix", "after"),
    [
        ([-2048, -1229, 2047], ".ptx", [0, 0.2, 1]),
        ([0, 51, 255], ".ptx", [0, 0.2, 1]),
        ([0, 13107, 65535], ".pts", [-2048, -1229, 2047]),
        ([0, 0.2, 1], ".pts", [-2048, -1229, 2047]),
        ([-2000, 0, 5], ".pts", [-2000, 0, 5]),
        ([-20.5, -10.5, 29.5], ".ptx", [0, 0.2, 1]),
    ],
)
def test_intensity_is_in_the_formats_range(before, suffix, after, tmp_path):
    cloud = converted(Cloud(wavy(3), {"intensity": np.array(before)}), tmp_path / f"a{suffix}")
    assert cloud.fields["intensity"] == pytest.approx(after)


def test_integer_colours_under_type_f(tmp_path):
    source = shared("failing/rgb_integer_under_type_f.pcd")
    planish.write(tmp_path / "a.pcd", cloud := planish.read(source))
    before, after = (path.read_text().splitlines() for path in (source, tmp_path / "a.pcd"))
    assert [line.split()[-1] for line in after] == [line.split()[-1] for line in before]
    fields = converted(cloud, tmp_path / "a.ply").fields
    assert [fields[name][0] for name in COLOURS] == [39, 239, 132]


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("three_extra_bytes_vlrs.las", ["Amplitude", "Deviation", "confidence", "Distance"]),
        ("extra_bytes_overdescribed.las", ["Amplitude", "Reflectance"]),
        ("vlr_user_id_not_utf8.las", []),
    ],
)
def test_untidy_las_records(name, extra, tmp_path):
    planish.write(tmp_path / "same.las", cloud := failing(name))
    assert (tmp_path / "same.las").read_bytes() == shared(f"failing/{name}").read_bytes()
    cloud.fields["noise"] = np.arange(600, dtype="f4")
    after = converted(cloud, tmp_path / "a.laz")
    assert list(after.fields)[-len(extra) - 1 :] == [*extra, "noise"]
    assert all((after.fields[field] == values).all() for field, values in cloud.fields.items())
    if extra:
        assert list(laspy.read(tmp_path / "a.laz").point_format.extra_dimension_names)[:-1] == extra


def test_external_waveforms_go_along(tmp_path):
    source, cloud = shared("failing/external_waveforms.wdp"), failing("external_waveforms.las")
    planish.write(tmp_path / "a.laz", cloud)
    assert (tmp_path / "a.wdp").read_bytes() == source.read_bytes()
    (tmp_path / "b.wdp").write_text("others")
    with pytest.warns(planish.LossWarning, match="b.wdp holds others"):
        planish.write(tmp_path / "b.las", cloud)
    assert (tmp_path / "b.wdp").read_text() == "others"
    shutil.copy(source.with_suffix(".las"), tmp_path / "alone.las")
    assert "c.wdp" in planish.write(tmp_path / "c.las", planish.read(tmp_path / "alone.las"))[0]


def test_the_range_of_extra_bytes_is_that_of_the_points_left(tmp_path):
    las = survey()
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", scales=[0.5], offsets=[0]))
    las.echo = np.arange(300) - 100
    las.write(tmp_path / "a.las")
    planish.write(tmp_path / "b.laz", planish.read(tmp_path / "a.las")[50:200])
    (record,) = laspy.read(tmp_path / "b.laz").vlrs.get("ExtraBytesVlr")
    assert (record.extra_bytes_structs[0].min, record.extra_bytes_structs[0].max) == (-50, 99)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("failing/azimuth_below_minus_pi.e57", slice(None)),
        ("failing/azimuth_below_minus_pi.e57", slice(100, 200)),
        ("formats/e57/derived_two_posed_scans.e57", slice(10, 200)),
        ("formats/e57/libe57_bunnyInt32.e57", slice(10, 200)),
    ],
)
def test_the_bounds_of_an_e57_are_those_of_its_points(name, rows, tmp_path):
    from planish.io.e57.bounds import BOUNDS
    from planish.io.e57.tree import number

    cloud = planish.read(shared(name))[rows]
    cloud.xyz += 0.0012345
    after = converted(cloud, tmp_path / "a.e57")
    scan, columns = after.origin.root["data3D"].items[0], after.raw | after.fields
    stated = {
        column: [number(scan[structure][end]) for end in ends]
        for structure in BOUNDS.keys() & scan.keys()
        for column, ends in BOUNDS[structure].items()
        if column in columns
    }
    assert stated and stated == {n: [columns[n].min(), columns[n].max()] for n in stated}
    assert max(stated.get("sphericalAzimuth", [-4])) < -np.pi


def test_e57_nodes_of_the_wrong_type_state_nothing(tmp_path):
    cloud = converted(
        Cloud(wavy(), dict.fromkeys(COLOURS, np.arange(3000) % 256)), tmp_path / "a.e57"
    )
    cloud.origin.root["data3D"].items[0] |= {"cartesianBounds": "wide", "colorLimits": "bright"}
    after = converted(converted(cloud, tmp_path / "b.e57"), tmp_path / "c.ply")
    assert (after.fields["red"] == np.arange(3000) % 256).all()


def test_laspy_points_are_written(tmp_path):
    las = survey()
    las.intensity = np.arange(300)
    las.write(tmp_path / "a.las")
    planish.write(tmp_path / "b.las", las)
    assert (tmp_path / "b.las").read_bytes() == (tmp_path / "a.las").read_bytes()
    with laspy.open(tmp_path / "a.las") as file:
        cloud = converted(next(file.chunk_iterator(100)), tmp_path / "c.ply")
    assert (cloud.xyz == las.xyz[:100]).all() and cloud.fields["intensity"][99] == 99


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_path_that_is_not_utf8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"H\xf6he")).mkdir()
    assert (converted(wavy(), folder / "a.e57").xyz == wavy()).all()
