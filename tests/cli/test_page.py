"""The page, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import crop, draw_files

from nearpix.eval.benchmarks.edits import jpeg

BROWSER = os.environ.get("NEARPIX_BROWSER") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(
    not BROWSER, reason="no Chromium on PATH, and NEARPIX_BROWSER is not set"
)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=["--disable-background-networking"]
        )


@pytest.fixture
def page(browser, served):
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "request", lambda request: request.url.startswith(served.url) or faults.append(request.url)
    )
    page.goto(served.url)
    yield page
    page.close()
    assert faults == []


def shown(page, place):
    return page.locator(".name").nth(place)


def search_from(page, name):
    page.get_by_alt_text(name, exact=True).click()
    expect(page.locator("#status")).to_contain_text("Nearest first")
    expect(shown(page, 0)).to_have_text(name)


def test_click_to_search_and_back(page):
    expect(shown(page, 0)).to_have_text("<img src=x onerror=alert(1)>.png")
    search_from(page, "coffee0.jpg")
    expect(shown(page, 1)).to_contain_text("coffee")
    search_from(page, "rocket2.jpg")
    page.go_back()
    expect(shown(page, 0)).to_have_text("coffee0.jpg")
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()


@pytest.mark.parametrize("way", ["pick", "drop", "paste"])
def test_bringing_an_image(page, way):
    data = jpeg(crop("chelsea.png", 99))
    if way == "pick":
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Search with an image").click()
        chooser.value.set_files({"name": "cat.jpg", "mimeType": "image/jpeg", "buffer": data})
    else:
        event = (
            "new DragEvent('drop', {dataTransfer: t})"
            if way == "drop"
            else "new ClipboardEvent('paste', {clipboardData: t})"
        )
        script = (
            "b => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(b)], 'c'));"
        )
        page.evaluate(f"{script} document.dispatchEvent({event}); }}", list(data))
    expect(shown(page, 0)).to_contain_text("chelsea")


def test_an_unreadable_upload_is_explained(page):
    expect(shown(page, 0)).to_be_visible()
    page.locator("#file").set_input_files(
        {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"}
    )
    expect(page.locator("#status")).to_contain_text("not an image")


def test_marks_steer_and_work_from_the_keyboard(page):
    expect(shown(page, 0)).to_be_visible()
    page.locator(".photo").first.focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(shown(page, 0)).to_have_text("astronaut0.jpg")
    stranger = shown(page, 6).text_content()
    page.locator(".photo").nth(6).focus()
    page.keyboard.press("-")
    expect(shown(page, 6)).not_to_have_text(stranger)
    page.get_by_title("Remove this mark").click()
    expect(shown(page, 6)).to_have_text(stranger)
    page.get_by_label("More like this: rocket1.jpg").click()
    expect(page.locator("figure:nth-child(-n+12) .name", has_text="rocket")).to_have_count(6)


def test_measure_probes_and_folding(page, served):
    search_from(page, "small coins.jpg")
    page.get_by_label("Measure").select_option("hausdorff")
    page.get_by_label("Probes").select_option("edge")
    second = served.archive.query(
        served.photos / "small coins.jpg", measure="hausdorff", probes="edge"
    )[1]
    expect(page.locator(".row span").nth(1)).to_have_text(f"{second.nearness:.2f}")
    page.get_by_label("Fold copies").check()
    expect(page.locator(".row span").first).to_have_text("1.00 +1")


def test_a_box_then_find_this_object(page):
    search_from(page, "astronaut0.jpg")
    page.wait_for_load_state("networkidle")
    area = page.locator("#query").bounding_box()
    page.mouse.move(area["x"] + 0.2 * area["width"], area["y"] + 0.1 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.8 * area["width"], area["y"] + 0.7 * area["height"])
    page.mouse.up()
    expect(page.get_by_label("Box")).not_to_have_value("")
    page.get_by_role("link", name="Find this object").click()
    expect(page.locator("#status")).to_have_text("Found in 5.")
    expect(page.locator("polygon")).to_have_count(5)


def test_a_pair_shows_what_matched(page):
    search_from(page, "coffee0.jpg")
    page.get_by_role("link", name="why").nth(1).click()
    expect(page.get_by_role("rowheader", name="mahalanobis")).to_be_visible()
    expect(page.locator("#matched")).to_have_js_property("naturalWidth", 2 * 768 + 12)


def test_reviewing_duplicates(page):
    page.get_by_role("link", name="Duplicates").click()
    expect(page.locator("section", has_text="small coins.jpg").locator("b")).to_have_text(
        ["keep", "copy"]
    )


def test_dark_and_narrow(page):
    search_from(page, "coffee0.jpg")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(colour) != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_picks_up_new_images(page, served, tmp_path):
    expect(page.locator("#count")).to_have_text("33 images")
    served.archive.ingest(draw_files(tmp_path / "new", [5])[0].parent)
    try:
        expect(page.get_by_alt_text("5.png")).to_have_count(1)
    finally:
        served.archive.forget(tmp_path / "new")
