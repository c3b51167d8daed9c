"""Each reader against files that planish did not write, built here from the format's specification.

A round trip through planish alone would hide a mistake that its reader and writer share.
"""

import struct

import laspy
import lzf
import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

import planish
from planish import Cloud
from planish.io.names import COLOURS

from conftest import wavy

pytestmark = pytest.mark.filterwarnings("ignore::planish.LossWarning")

POINTS = wavy(60)
TURN, SHIFT = Rotation.from_rotvec([0.3, -0.5, 0.9]), np.array([10.0, 20.0, 30.0])


def moved_and_read_back(cloud, path):
    """Move every other point, and check that the file then holds the moved cloud."""
    cloud.xyz[::2] += (0.25, -0.5, 0.125)
    planish.write(path, cloud)
    after = planish.read(path)
    assert after.xyz == pytest.approx(cloud.xyz, abs=2e-4, nan_ok=True)
    return after


def test_a_spherical_e57_scan_with_a_pose(tmp_path):
    libe57 = pytest.importorskip("pye57").libe57
    x, y, z = POINTS.T
    ranges = np.linalg.norm(POINTS, axis=1)
    image = libe57.ImageFile(str(tmp_path / "a.e57"), "w")
    image.extensionsAdd("", libe57.E57_V1_0_URI)
    image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")

    def structure(**children):
        node = libe57.StructureNode(image)
        for name, child in children.items():
            node.set(name, libe57.FloatNode(image, child) if isinstance(child, float) else child)
        return node

    scaled = libe57.ScaledIntegerNode(image, 0, 0, 30_000, 1e-4, 0.0)
    fields = {
        "sphericalRange": (scaled, ranges),
        "sphericalAzimuth": (0.0, np.arctan2(y, x)),
        "sphericalElevation": (0.0, np.arcsin(z / ranges)),
        "sphericalInvalidState": (libe57.IntegerNode(image, 0, 0, 2), 2.0 * (np.arange(60) == 5)),
        **{f"nor:normal{axis}": (0.0, np.full(60, float(axis == "Z"))) for axis in "XYZ"},
        **{
            f"color{name.title()}": (libe57.IntegerNode(image, 0, 0, 4095), np.full(60, 819.0))
            for name in COLOURS
        },
    }
    prototype = structure(**{name: node for name, (node, _) in fields.items()})
    points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
    pose = structure(
        rotation=structure(**dict(zip("xyzw", TURN.as_quat().tolist(), strict=True))),
        translation=structure(**dict(zip("xyz", SHIFT.tolist(), strict=True))),
    )
    image.root().set("data3D", scans := libe57.VectorNode(image, True))
    scans.append(structure(pose=pose, points=points))
    buffers = libe57.VectorSourceDestBuffer()
    for name, (_, values) in fields.items():
        buffers.append(libe57.SourceDestBuffer(image, name, values, 60, True, True))
    writer = points.writer(buffers)
    writer.write(60)
    writer.close()
    image.close()

    cloud, expected = planish.read(tmp_path / "a.e57"), TURN.apply(POINTS) + SHIFT
    expected[5] = np.nan
    assert cloud.xyz == pytest.approx(expected, abs=1e-4, nan_ok=True)
    assert cloud.origin.viewpoints.tolist() == [SHIFT.tolist()]
    planish.write(tmp_path / "c.ply", moved_and_read_back(cloud, tmp_path / "b.e57"))
    fields = planish.read(tmp_path / "c.ply").fields
    assert [fields[name][0] for name in ("nx", "ny", "nz")] == pytest.approx(TURN.apply([0, 0, 1]))
    assert fields["red"][0] == 255 // 5  # 819 is a fifth of 12 bits


def test_a_ptx_scan_with_a_pose(tmp_path):
    axes = TURN.apply(np.eye(3))
    header = [[6], [10], SHIFT, *axes, *np.column_stack([axes, np.zeros(3)]), [*SHIFT, 1]]
    local = POINTS * (np.arange(60) != 5)[:, None]  # 0 0 0 is no return
    rows = [*header, *([*point, 0.5] for point in local)]
    (tmp_path / "a.ptx").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    cloud, expected = planish.read(tmp_path / "a.ptx"), TURN.apply(POINTS) + SHIFT
    expected[5] = np.nan
    assert cloud.xyz == pytest.approx(expected, nan_ok=True)
    moved_and_read_back(cloud, tmp_path / "b.ptx")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_pcd_with_padding_and_packed_colour(encoding, tmp_path):
    records = np.zeros(60, [("xyz", "<f4", 3), ("_", "u1", 4), ("rgb", "<u4")])
    records["xyz"], records["rgb"] = POINTS, 0x102030
    header = "FIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 1\n"
    header += f"WIDTH 10\nHEIGHT 6\nPOINTS 60\nDATA {encoding}\n"
    by_field = b"".join(part.tobytes() for part in (records["xyz"].T, records["_"], records["rgb"]))
    packed = lzf.compress(by_field, 2 * len(by_field))
    body = {
        "ascii": "".join(f"{x} {y} {z} 0 0 0 0 {0x102030}\n" for x, y, z in POINTS).encode(),
        "binary": records.tobytes(),
        "binary_compressed": struct.pack("<II", len(packed), len(by_field)) + packed,
    }
    (tmp_path / "a.pcd").write_bytes(header.encode() + body[encoding])
    cloud = planish.read(tmp_path / "a.pcd")
    assert cloud.xyz == pytest.approx(POINTS)
    after = moved_and_read_back(cloud, tmp_path / "b.pcd")
    assert after.origin.description == f"PCD, {encoding.replace('_', ' ')}, 10 x 6"
    planish.write(tmp_path / "c.ply", after)
    assert [planish.read(tmp_path / "c.ply").fields[name][7] for name in COLOURS] == [16, 32, 48]


MESHES = {
    "relative.obj": "mtllib a.mtl\nv 0 0 0\nv 1 0 0 # a remark\nv 0 1 0\nvt 0 0\nf -3/1 -2/1 -1/1\n"
    "v 0 0 1.5\nf 1 2 3 -1\n",
    "modelnet.off": "OFF4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1.5\n3 0 1 2\n4 0 1 2 3\n",
    "coloured.off": "COFF\n# a remark\n4 2 0\n0 0 0 9 8 7 255\n1 0 0 9 8 7 255\n0 1 0 9 8 7 255\n"
    "0 0 1.5 9 8 7 255\n3 0 1 2 255 0 0\n4 0 1 2 3\n",
    "polygons.ply": "ply\nformat ascii 1.0\nelement vertex 4\nproperty short x\nproperty short y\n"
    "property float z\nelement face 2\nproperty list uchar int vertex_index\nend_header\n"
    "0 0 0.0\n1 0 0.0\n0 1 0.0\n0 0 1.5\n3 0 1 2\n4 0 1 2 3\n",
}


@pytest.mark.parametrize("name", MESHES)
def test_a_mesh_with_a_triangle_and_a_quad(name, tmp_path):
    (path := tmp_path / name).write_text(MESHES[name])
    mesh = planish.read(path)
    assert mesh.xyz.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.5]]
    assert [face.tolist() for face in mesh.faces] == [[0, 1, 2], [0, 1, 2, 3]]
    mesh.xyz[3, 2] = 2.0
    planish.write(path, mesh)
    assert path.read_text().replace("2.0", "1.5") == MESHES[name] != path.read_text()
    path.write_text(MESHES[name].replace("4 0 1 2 3", "4 0 1 2 4").replace("3 -1", "3 5"))
    with pytest.raises(planish.ReadError, match="vertices that do not exist"):
        planish.read(path)


@pytest.mark.parametrize("index", [-1, 60])
def test_a_face_without_its_vertex_is_not_written(index, tmp_path):
    with pytest.raises(planish.InputError, match="vertices that do not exist"):
        planish.write(tmp_path / "a.obj", Cloud(POINTS, faces=np.array([[0, 1, index]])))


def test_npy_records_and_images_keep_their_shape(tmp_path):
    records = np.rec.fromarrays([np.arange(60), *POINTS.T], names="id,X,Y,Z")
    for array in (records, POINTS.reshape(6, 10, 3)):
        np.save(tmp_path / "a.npy", array)
        cloud = planish.read(tmp_path / "a.npy")
        assert (cloud.xyz == POINTS).all()
        moved_and_read_back(cloud, tmp_path / "b.npy")
        after = np.load(tmp_path / "b.npy")
        assert (after.shape, after.dtype) == (array.shape, array.dtype)


def test_colmaps_points_keep_their_tracks(tmp_path):
    text = "# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
    text += "7 1.5 2 3 9 8 7 0.5 1 4 2 6\n9 4 5 6.5 9 8 7 0.25 1 5 2 7 3 1\n"
    (tmp_path / "points3D.txt").write_text(text)
    cloud = planish.read(tmp_path / "points3D.txt")
    assert cloud.xyz.tolist() == [[1.5, 2, 3], [4, 5, 6.5]]
    planish.write(tmp_path / "b.txt", cloud)
    assert (tmp_path / "b.txt").read_text() == text


def survey(version="1.2", point_format=1):
    las = laspy.create(point_format=point_format, file_version=version)
    las.xyz = POINTS * 100
    return las


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.4", 6)])
def test_a_las_header_counts_and_bounds_the_points_written(version, point_format, tmp_path):
    las = survey(version, point_format)
    las.return_number = np.repeat([1, 2, 3], [30, 20, 10])
    planish.write(tmp_path / "a.las", las)
    planish.write(tmp_path / "b.laz", planish.read(tmp_path / "a.las")[5:])
    header = laspy.read(tmp_path / "b.laz").header
    assert header.number_of_points_by_return[:5].tolist() == [25, 20, 10, 0, 0]
    assert [*header.mins, *header.maxs] == pytest.approx([*las.xyz[5:].min(0), *las.xyz[5:].max(0)])


def test_geotiff_unit_keys_override_the_units_of_the_epsg_code(tmp_path):
    keys = {1024: 1, 3072: 32610, 4096: 5703, 4099: 9003}  # UTM, and NAVD88 in US survey feet
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    las = survey()
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes()))
    las.write(tmp_path / "a.las")
    axes = pyproj.CRS(planish.read(tmp_path / "a.las").crs).axis_info
    assert [axis.unit_conversion_factor for axis in axes] == pytest.approx([1, 1, 1200 / 3937])


def test_a_las_keeps_its_records_and_its_external_waveforms(tmp_path):
    las = survey("1.4", 9)
    las.header.global_encoding.waveform_data_packets_external = True
    las.vlrs.append(laspy.VLR("survey", 1, "", b"before"))
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 2, "", b"after")])
    las.write(tmp_path / "a.las")
    (tmp_path / "a.wdp").write_bytes(b"waveforms")
    planish.write(tmp_path / "b.laz", planish.read(tmp_path / "a.las"))
    after = laspy.read(tmp_path / "b.laz", laz_backend=laspy.LazBackend.Laszip)
    assert [after.vlrs[0].record_data, after.evlrs[0].record_data] == [b"before", b"after"]
    assert (tmp_path / "b.wdp").read_bytes() == b"waveforms"
