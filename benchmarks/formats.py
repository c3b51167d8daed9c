"""Seconds to read and write each format in Python, beside the fastest common library for it."""

import sys
import tempfile
import warnings
from pathlib import Path

import laspy
import numpy as np
import open3d
import pye57
import trimesh
from common import survey, table, wall

import planish

warnings.simplefilter("ignore", planish.LossWarning)


def read_las(path):
    data = laspy.read(path)
    return data, data.xyz


def read_e57(path):
    with pye57.E57(str(path)) as file:
        return file.read_scan_raw(0)


def write_e57(path, scan):
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(scan)


LASPY = "laspy", read_las, lambda path, held: held[0].write(path)
OPEN3D = "Open3D", lambda p: open3d.t.io.read_point_cloud(str(p)), open3d.t.io.write_point_cloud
PEERS = {
    "las": LASPY,
    "laz": LASPY,
    "e57": ("pye57", read_e57, write_e57),
    "ply": OPEN3D,
    "pcd": OPEN3D,
    "pts": OPEN3D,
    "csv": (
        "NumPy",
        lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
        lambda path, rows: np.savetxt(path, rows, "%.2f,%.2f,%.2f,%d,%d,%d"),
    ),
    "obj": ("trimesh", lambda p: trimesh.load(p, process=False), lambda p, held: held.export(p)),
    "npy": ("NumPy", np.load, np.save),
    "bin": ("NumPy", lambda path: np.fromfile(path, "f4"), lambda path, rows: rows.tofile(path)),
}


def seconds(cloud, path, read, write):
    """Each writes what it has read, as in a pipeline."""
    planish.write(path, cloud)
    ours, theirs, copy = planish.read(path), read(path), path.with_stem("copy")
    yield f"{wall(planish.read, path):.3f} / {wall(read, path):.3f}"
    yield f"{wall(planish.write, copy, ours):.3f} / {wall(write, copy, theirs):.3f}"


with tempfile.TemporaryDirectory() as folder:
    small, large = survey(10_000), survey(1_000_000)
    table(
        ["planish / peer", "peer", "10,000: read", "write", "1,000,000: read", "write"],
        (
            [
                suffix.upper(),
                peer,
                *seconds(small, Path(folder, f"small.{suffix}"), *functions),
                *seconds(large, Path(folder, f"large.{suffix}"), *functions),
            ]
            for suffix, (peer, *functions) in PEERS.items()
            if suffix in (sys.argv[1:] or PEERS)
        ),
    )
