import os
import shutil

import numpy as np
import pytest

import planish

from conftest import wavy

pytest.importorskip("plotly")
playwright = pytest.importorskip("playwright.sync_api")

NAME = "<img src=x onerror=alert(1)> & $title.laz" if os.name == "posix" else "a & $title.laz"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


def opened(browser, folder, cloud):
    """At a phone's width, with every error and every request for more."""
    planish.write(folder / NAME, cloud)
    planish.denoise_file(folder / NAME, folder / "out.laz", report=folder / "page.html")
    page, trouble = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    page.goto((folder / "page.html").as_uri())
    return page, trouble


def test_the_page_shows_both_states_and_works_by_keyboard(browser, tmp_path):
    colours = dict.fromkeys(["red", "green", "blue"], np.full(3000, 200, "u1"))
    page, trouble = opened(browser, tmp_path, planish.Cloud(wavy() + 5e6, colours))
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


def test_a_page_for_too_few_points_says_so(browser, tmp_path):
    page, trouble = opened(browser, tmp_path, wavy(0))
    assert "nothing to draw" in page.inner_text("main") and trouble == []
