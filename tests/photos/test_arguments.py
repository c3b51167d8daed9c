"""What `reconstruct` refuses before the work."""

import sys
from pathlib import Path

import numpy as np
import pytest

import planish

from staged import need_dinov2


@pytest.fixture(autouse=True)
def no_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("planish.photos.api.load_photos", lambda *_: pytest.fail("the work began"))


def reconstruct(**options):
    return planish.reconstruct(**{"photos": [np.zeros((64, 64), "u1")], "output": "out"} | options)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"photos": value} for value in (None, 3, "", "a\0b", [[1], [[1], 2]], [{}], "x" * 300)),
        *({"output": value} for value in (3, "", "-", "x" * 300, "new/" + "x" * 300)),
        *({"report": value} for value in (True, "no/page.html", f"out/{'x' * 300}.html")),
        *({name: value} for name in ("frames", "steps", "threads") for value in ("2", 2.5, -1)),
        *({name: [1]} for name in ("model", "backbone", "device", "progress", "mesh")),
        {"intrinsics": {"f": 1}},
        *({name: "nowhere"} for name in ("cameras", "masks", "resume", "drop", "distance")),
        *({"distance": value} for value in (("000", "000", 1), ("000", "b", 1), ("a", "b", -1))),
        {"cameras_only": True, "mesh": True},
        {"refine_cameras": True},
        {"jpeg": True, "output": None},
    ],
    ids=lambda wrong: repr(wrong)[:30],
)
def test_a_wrong_argument_is_a_planish_error_and_leaves_nothing(wrong):
    with pytest.raises(planish.PlanishError):
        reconstruct(**wrong)
    assert not any(Path().iterdir())


def test_a_report_that_is_a_folder_and_an_output_that_is_a_file():
    Path("page.html").mkdir()
    with pytest.raises(planish.WriteError, match="not a plain file"):
        reconstruct(report="page.html")
    Path("out").touch()
    with pytest.raises(planish.WriteError, match="cannot write out"):
        reconstruct()


def test_without_poselib_matching_says_what_it_lacks(monkeypatch):
    need_dinov2()
    monkeypatch.setitem(sys.modules, "poselib", None)
    monkeypatch.setattr("planish.core.errors._LINUX_ARM", (sys.platform, "arm"))
    monkeypatch.setattr("platform.machine", lambda: "arm")
    with pytest.raises(planish.MissingExtraError, match="poselib, which has no wheels"):
        reconstruct()
