import os

import numpy as np
import pytest

import planish

from conftest import wavy

NAME = "<img src=x onerror=alert(1)> & $title.laz" if os.name == "posix" else "a & $title.laz"


def opened(open_page, folder, cloud):
    planish.write(folder / NAME, cloud)
    planish.denoise_file(folder / NAME, folder / "out.laz", report=folder / "page.html")
    return open_page(folder / "page.html")


def test_the_page_shows_both_states_and_works_by_keyboard(open_page, tmp_path):
    colours = dict.fromkeys(["red", "green", "blue"], np.full(3000, 200, "u1"))
    page, trouble = opened(open_page, tmp_path, planish.Cloud(wavy() + 5e6, colours))
    page.wait_for_selector("body.drawn", timeout=120_000)

    def drawn(plot, key):
        return np.array(page.evaluate(f"Array.from(byId('{plot}').data[0].{key})"))

    assert page.inner_text("h1") == NAME and "3,000" in page.inner_text("dl")
    assert page.input_value("#colour") == "moved"
    after, slice_ = drawn("scene", "z"), drawn("section", "x")
    page.press("#after", "ArrowLeft")
    moves = planish.read(tmp_path / "out.laz").xyz - planish.read(tmp_path / NAME).xyz
    assert after - drawn("scene", "z") == pytest.approx(moves[:, 2], abs=1e-7)
    page.press("#position", "End")
    assert len(slice_) > 50 and not set(slice_) & set(drawn("section", "x"))
    page.press("#scene", "+")
    assert page.evaluate("byId('scene').layout.scene.camera.eye.z") == pytest.approx(1)
    page.select_option("#colour", "own")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert trouble == []


def test_a_page_for_too_few_points_says_so(open_page, tmp_path):
    page, trouble = opened(open_page, tmp_path, wavy(0))
    assert "nothing to draw" in page.inner_text("main") and trouble == []
