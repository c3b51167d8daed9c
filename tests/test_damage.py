"""Files that are damaged, or claim too much, give an error: never a crash, a hang or a silence."""

import os
import struct
import subprocess
import sys

import pytest

import planish

from conftest import ROOT, shared, wavy

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and limits on resources")


def python(*words):
    """Run in a process that a library may end."""
    result = subprocess.run([sys.executable, *map(str, words)], capture_output=True, timeout=120)
    assert result.returncode == 0, (result.stdout[-2000:] + result.stderr[-2000:]).decode()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_prototype.e57", "no prototype"),
        ("huge_chunk_size.laz", "chunks of 2,000,000,000 points"),
        ("huge_field_count.pcd", "100,000,003 columns"),
        ("compressed_splat.ply", "compressed Gaussian splats"),
    ],
)
def test_the_error_names_the_file_and_the_cause(name, message):
    with pytest.raises(planish.ReadError, match=f"{name}: .*{message}"):
        planish.read(shared(f"failing/{name}"))


WIDE = {
    ".csv": "x,y,z" + ",a" * 10_000 + "\n" + "1,2,3" + ",4" * 10_000,
    ".pcd": "FIELDS x y z" + " a" * 10_000 + "\nDATA ascii\n",
    ".ply": "ply\nformat ascii 1.0\nelement vertex 0\n"
    + "".join(f"property float a{n}\n" for n in range(10_000)),
}


@pytest.mark.parametrize("suffix", WIDE)
def test_ten_thousand_columns_are_refused(suffix, tmp_path):
    (tmp_path / f"a{suffix}").write_text(WIDE[suffix])
    with pytest.raises(planish.ReadError, match="at most 4,096"):
        planish.read(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".pcd", ".npy", ".off", ".pts"])
def test_rows_beyond_the_headers_count_are_noted(suffix, tmp_path):
    count = 77_777 if suffix == ".laz" else 777  # LAZ counts its points in chunks of 50,000
    planish.write(path := tmp_path / f"a{suffix}", wavy(count))
    assert planish.read(path).origin.notes == []
    data = path.read_bytes()
    if suffix in (".las", ".laz"):
        path.write_bytes(data[:247] + struct.pack("<Q", 555) + data[255:])
    else:
        path.write_bytes(data.replace(b"777", b"555", 2 if suffix == ".pcd" else 1))
    cloud = planish.read(path)
    (note,) = cloud.origin.notes
    assert len(cloud) == (777 if suffix == ".pts" else 555)
    assert ("all its 777 are read" if suffix == ".pts" else "header") in note


def test_rows_of_text_beyond_the_headers_count_are_noted():
    (note,) = planish.read(shared("failing/more_rows_than_header.ply")).origin.notes
    assert "200 more lines" in note


@pytest.mark.parametrize("body", ["1 2\n3\n4 5\n6\n", "1 2 3\n4\n\n5 6\n", "1\n2 3\n4 5 6\n"])
def test_a_ply_row_may_run_over_several_lines(body, tmp_path):
    head = "ply\nformat ascii 1.0\nelement vertex 2\n"
    head += "property float x\nproperty float y\nproperty float z\nend_header\n"
    (tmp_path / "a.ply").write_text(head + body)
    assert planish.read(tmp_path / "a.ply").xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    (tmp_path / "a.ply").write_text(head + "1 2\n4 5 6\n7 8 9\n")
    with pytest.raises(planish.ReadError, match="more or fewer values"):
        planish.read(tmp_path / "a.ply")


def test_a_face_without_corners_is_written_back(tmp_path):
    text = "ply\nformat ascii 1.0\nelement vertex 1\n"
    text += "property float x\nproperty float y\nproperty float z\n"
    text += "element face 1\nproperty list uchar int vertex_indices\nend_header\n1.0 2.0 3.0\n0\n"
    (tmp_path / "a.ply").write_text(text)
    planish.write(tmp_path / "b.ply", planish.read(tmp_path / "a.ply"))
    assert (tmp_path / "b.ply").read_text() == text


def test_coordinates_that_overflow(tmp_path):
    points = [[1.7e308, 0, 0], [-1.7e308, 1, 1], [float("inf"), 2, 2]]
    planish.write(tmp_path / "a.e57", points)
    assert planish.read(tmp_path / "a.e57").xyz[:2].tolist() == points[:2]
    with pytest.raises(planish.WriteError, match="too large"):
        planish.write(tmp_path / "a.las", points)


FORK = """
import multiprocessing, sys, laspy, planish
def copy(path):
    planish.write(path + ".laz", cloud := planish.read(path))
    return len(cloud)
{}(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(copy, [sys.argv[1]]).get(60) == 120_000
"""


@posix
@pytest.mark.parametrize("first", ["planish.read", "laspy.read"])
def test_laz_in_a_forked_process(first, tmp_path):
    planish.write(tmp_path / "a.laz", wavy(120_000))
    python("-c", FORK.format(first), tmp_path / "a.laz")


WITHOUT_PYE57 = """
import sys, planish, pytest
sys.modules["pye57"] = None
planish.write(sys.argv[1] + "/a.laz", [[1, 2, 3]])
with pytest.raises(planish.MissingExtraError, match="a.e57: E57 needs pye57"):
    planish.write(sys.argv[1] + "/a.e57", [[1, 2, 3]])
with pytest.raises(planish.MissingExtraError, match="a.e57: E57 needs pye57"):
    planish.read(sys.argv[1] + "/a.e57")
"""


def test_only_e57_needs_pye57(tmp_path):
    python("-c", WITHOUT_PYE57, tmp_path)


@posix
def test_a_round_of_fuzzing(tmp_path):
    python(ROOT / "tests/fuzz.py", tmp_path, "--rounds", 40)
