"""Coordinate systems, units, and degrees that a file does not declare."""

import laspy
import numpy as np
import pyproj
import pytest

import planish
from planish import Cloud
from planish.io.frame import frame_of
from planish.io.output import Extent
from planish.io.writing import Export

from conftest import shared, wavy

pytestmark = pytest.mark.filterwarnings("ignore::planish.LossWarning")

FOOT = 1200 / 3937
RNG = np.random.default_rng(0)


def frame(xyz, crs=None):
    return frame_of(Cloud(xyz), xyz, crs)


def pole(radius, height, lean=0.0, count=3000):
    angle, z = RNG.uniform(0, 2 * np.pi, count), RNG.uniform(0, height, count)
    xyz = np.column_stack([radius * np.cos(angle) + lean * z, radius * np.sin(angle), z])
    return xyz + RNG.normal(0, radius / 30, xyz.shape) + (40, 60, 0)


@pytest.mark.parametrize(
    ("name", "degrees"),
    [("degrees_at_greenwich", True), ("degrees_flat", True), ("pole_in_metres", False)],
)
def test_undeclared_degrees(name, degrees):
    found = frame(planish.read(shared(f"failing/{name}.csv")).xyz)
    assert found.degrees == degrees and "--crs" in found.note


SHAPES = {
    "a site": (wavy() * (0.001, 0.001, 50) + (-0.0015, 51, 0), True),
    "a forest": (RNG.random((3000, 3)) * (0.001, 0.001, 30) + (8, 47, 400), True),
    "a region": (wavy() * (1, 1, 5000) + (8, 47, 400), True),
    "a thin pipe": (pole(0.01, 3), False),
    "a mast": (pole(0.2, 60), False),
    "a tree's crown": (RNG.normal(size=(3000, 3)) * (0.3, 0.3, 2) + (40, 60, 0), False),
    "a statue at the origin": (wavy()[:, ::-1] * (1, 0.1, 1), False),
}


@pytest.mark.parametrize(("xyz", "degrees"), SHAPES.values(), ids=SHAPES)
def test_shape_tells_degrees_from_lengths(xyz, degrees):
    assert frame(xyz).degrees == degrees


@pytest.mark.parametrize(
    "xyz",
    [RNG.random((3000, 3)) * (0.02, 0.02, 1) + (8, 47, 0), pole(0.02, 20, lean=0.05)],
    ids=["a plain or a rod", "a road or a leaning pole"],
)
def test_where_both_are_possible_the_user_decides(xyz):
    with pytest.raises(planish.InputError, match=r"--crs EPSG:4326.*--crs local"):
        frame(xyz)
    assert frame(xyz, "EPSG:4326").degrees and not frame(xyz, "local").degrees


@pytest.mark.parametrize(
    ("crs", "ground"), [("EPSG:3857", (0.5, 0.5)), ("EPSG:4087", (0.5, 1)), ("EPSG:32632", (1, 1))]
)
def test_a_projection_that_distorts_is_allowed_for(crs, ground):
    xyz = wavy() + np.append(pyproj.Proj(crs)(10, 60), 0)
    found = frame(xyz, crs)
    assert found.lengths(xyz)[0] == pytest.approx([*ground, 1], rel=0.01)
    assert np.ptp(found.metric(xyz), axis=0) == pytest.approx(
        np.ptp(xyz, 0) * found.lengths(xyz)[0]
    )


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]], ids=["longitude first", "latitude first"])
def test_degrees_become_the_coordinates_that_proj_gives(order):
    geographic = wavy(50) * (0.001, 0.001, 50) + (139, 36, 900)
    xyz = geographic[:, order]
    found = frame(xyz, "EPSG:4326")
    ecef = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
    assert found.metric(xyz) == pytest.approx(np.array(ecef.transform(*geographic.T)).T, abs=1e-6)
    # A small step along each of the file's axes is that long, along the same axis of the frame.
    steps = np.diag([1e-6, 1e-6, 0.1])
    assert found.flat(xyz[0] + steps, xyz[0]) == pytest.approx(
        steps * found.lengths(xyz[:1]), abs=1e-7
    )


def test_slopes_in_web_mercator(tmp_path):
    source = shared("failing/web_mercator.las")
    planish.denoise_file(source, tmp_path / "a.las", "fast", add=["normals"])
    upward = np.median(planish.read(tmp_path / "a.las").fields["NormalZ"])
    assert np.degrees(np.arccos(upward)) == pytest.approx(45, abs=1)


def test_a_projected_code_among_those_of_vertical_datums():
    assert planish.read(shared("failing/epsg5070.las")).crs == "EPSG:5070"


def test_unit_keys_are_part_of_the_system():
    assert planish.read(shared("failing/heights_in_feet.las")).crs == "EPSG:2264+6360"


@pytest.mark.parametrize(
    ("crs", "factors"), [("EPSG:2264+6360", [FOOT] * 3), ("EPSG:32610+6360", [1, 1, FOOT])]
)
def test_e57_is_in_metres_and_the_points_stay_in_place(crs, factors, tmp_path):
    xyz = wavy() + np.array([600_000, 700_000, 300])
    assert "metres" in planish.write(tmp_path / "a.e57", Cloud(xyz, crs=crs))[0]
    planish.write(tmp_path / "b.las", planish.read(tmp_path / "a.e57"))
    after = planish.read(tmp_path / "b.las")
    assert after.xyz == pytest.approx(xyz * factors, abs=1e-5, rel=0)
    assert {axis.unit_conversion_factor for axis in pyproj.CRS(after.crs).axis_info} == {1}
    before, now = pyproj.Proj(crs), pyproj.Proj(after.crs)
    place = before(*xyz[0, :2], inverse=True)
    assert now(*after.xyz[0, :2], inverse=True) == pytest.approx(place, abs=1e-8, rel=0)


@pytest.mark.parametrize("crs", ["EPSG:25832+7837", "EPSG:4326", "local"])
@pytest.mark.parametrize(
    ("version", "suffix"), [("1.2", ".las"), ("1.4", ".laz"), ("1.2", ".e57"), ("1.2", ".ply")]
)
def test_a_stated_system_replaces_the_files(version, suffix, crs, tmp_path):
    las = laspy.create(point_format=6 if version == "1.4" else 1, file_version=version)
    las.header.add_crs(pyproj.CRS(2264))
    las.xyz = wavy()
    las.write(tmp_path / "a.las")
    cloud, extent = planish.read(tmp_path / "a.las"), Extent()
    extent.add(cloud.xyz)
    output = Export(tmp_path / f"b{suffix}", crs).write([cloud], extent, None)
    after = planish.read(tmp_path / f"b{suffix}")
    assert (after.xyz == cloud.xyz).all()
    if crs == "local" or suffix == ".ply":
        assert after.crs is None
        assert ("the coordinate reference system" in output.losses) == (crs != "local")
    else:
        assert pyproj.CRS(after.crs).equals(crs, ignore_axis_order=True)
        assert suffix == ".e57" or laspy.read(tmp_path / f"b{suffix}").header.parse_crs()
