"""Where a file says that its sensor stood."""

import numpy as np
import pytest

import planish

PCD = """FIELDS x y z
SIZE 4 4 4
TYPE F F F
WIDTH {}
HEIGHT {}
VIEWPOINT {} 1 0 0 0
DATA ascii
"""
PTX = "1\n1\n{0}\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n{0} 1\n1 2 3 0.5\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("plain.pcd", PCD.format(4, 1, "0 0 0") + "1 2 3\n" * 4, None),
        ("posed.pcd", PCD.format(4, 1, "7 8 9") + "1 2 3\n" * 4, [[7, 8, 9]]),
        ("organised.pcd", PCD.format(2, 2, "0 0 0") + "1 2 3\n" * 4, [[0, 0, 0]]),
        ("two.ptx", PTX.format("4 5 6") + PTX.format("7 8 9"), [[4, 5, 6], [7, 8, 9]]),
    ],
)
def test_stated_viewpoints(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    found = planish.read(tmp_path / name)[:2].origin.viewpoints
    assert (found if found is None else found.tolist()) == expected


@pytest.mark.parametrize(("name", "expected"), [("sweep.bin", 0), ("unposed.e57", np.nan)])
def test_implied_viewpoints(tmp_path, name, expected):
    planish.write(tmp_path / name, np.arange(15.0).reshape(5, 3))
    found = planish.read(tmp_path / name).origin.viewpoints
    np.testing.assert_array_equal(found, np.full((1, 3), expected))
