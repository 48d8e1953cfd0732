"""Browsing, searching and viewing, in real browsers."""

import mimetypes
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support import crop, draw_files, drawing, saved

from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval import Archive


@pytest.fixture
def page(visit, served):
    return visit(served)


def tile(page, place):
    return page.locator(f".tile[data-index='{place}']")


def shows(page, place, name):
    expect(tile(page, place).locator(".photo")).to_have_attribute("aria-label", re.compile(name))


def image_id(served, name):
    return served.archive.query(next(served.photos.rglob(name)), top=1, geometry=False)[0].image


def searching(visit, served, name, **options):
    page = visit(served, f"image={image_id(served, name)}", **options)
    expect(page.locator("#status")).to_contain_text("Best first")
    return page


def go(page, state):
    """As by typing another address."""
    page.evaluate("state => { location.hash = state; }", state)


def pick(page, name, data):
    kind = mimetypes.guess_type(name)[0]
    page.locator("#file").set_input_files({"name": name, "mimeType": kind, "buffer": data})


def words(page, text):
    page.get_by_label("Words to search for").fill(text)
    page.keyboard.press("Enter")


def scroll(page):
    return page.evaluate("scrollY")


def test_browsing_by_time_folder_and_counts(page):
    shows(page, 0, "later.jpg")
    expect(page.locator(".grid h2")).to_have_text(["January 2021", "June 2019", "No date"])
    assert "token" not in page.url
    expect(page.get_by_label("<img src=x onerror=alert(1)>.png", exact=True)).to_be_visible()
    page.get_by_role("link", name="Paris, France").click()
    expect(page.locator("#status")).to_have_text("1 file found.")
    page.get_by_label("Remove the filter Paris").click()
    page.get_by_role("link", name="Folders").click()
    expect(page.locator(".grid h2").first).to_have_text("photos")
    page.get_by_role("link", name="rocket 6").click()
    expect(page.locator(".grid h2")).to_have_text(["photos/rocket"])
    expect(page.locator(".holder img[src*=preview]")).to_have_count(6)


def test_words_filters_and_back(page):
    words(page, "a cat")
    shows(page, 0, "chelsea")
    page.get_by_role("link", name="2019 1").click()
    expect(page.locator("#status")).to_contain_text("Nothing fits")
    page.go_back()
    shows(page, 0, "chelsea")
    scores = [float(text) for text in page.locator(".score").all_text_contents()]
    assert scores == sorted(scores, reverse=True) and len(scores) > 10


def test_an_image_is_picked_dropped_or_pasted(page):
    shows(page, 0, "later")
    pick(page, "cat.jpg", jpeg(crop("chelsea", 99)))
    shows(page, 0, "chelsea")
    for way, subject in {"drop": "coffee", "paste": "astronaut"}.items():
        page.evaluate(
            """([way, text]) => {
                const [data, event] = [new DataTransfer(), new Event(way, { cancelable: true })];
                data.items.add(new File([Uint8Array.from(text, (c) => c.charCodeAt(0))], "c"));
                Object.assign(event, { dataTransfer: data, clipboardData: data });
                document.dispatchEvent(event);
            }""",
            [way, jpeg(crop(subject, 99)).decode("latin-1")],
        )
        shows(page, 0, subject)


def test_an_error_is_in_sight_however_far_down(page):
    shows(page, 0, "later")
    page.evaluate("scrollTo(0, 700)")
    pick(page, "notes.txt", b"hello")
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_each_of_two_identical_files_has_its_own_path(visit, served):
    page = searching(visit, served, "rocket5.jpg")
    for name in ("twin.jpg", "rocket5.jpg"):
        page.get_by_label(name, exact=True).click()
        expect(page.locator("#facts .path")).to_contain_text(name)
        page.get_by_role("link", name="Find similar", exact=True).click()
        expect(page.locator("#query-path")).to_contain_text(name)
        shows(page, 0, name)


def test_the_viewer_keeps_the_search_and_works_by_keyboard(visit, served):
    page = searching(visit, served, "coffee0.jpg")
    second = tile(page, 1).locator(".photo").get_attribute("aria-label")
    page.get_by_text("Skip to the photos").press("Enter")
    expect(tile(page, 0).locator(".photo")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text("coffee0.jpg")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#title")).to_have_text(second)
    before = page.locator(".frame").bounding_box()["width"]
    page.keyboard.press("+")
    assert page.locator(".frame").bounding_box()["width"] == pytest.approx(2 * before, abs=2)
    page.keyboard.press("Escape")
    expect(tile(page, 1).locator(".photo")).to_be_focused()
    expect(page.locator("#query-path")).to_contain_text("coffee0.jpg")


def test_marks_and_why_keep_the_focus_and_the_scroll(visit, served):
    page = searching(visit, served, "astronaut0.jpg")
    tile(page, 0).locator(".photo").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(photo := tile(page, 15).locator(".photo")).to_be_focused()
    stranger, before = photo.get_attribute("aria-label"), scroll(page)
    assert before > 0
    (why := tile(page, 15).locator(".why")).press("Enter")
    expect(page.locator("#why")).to_contain_text(
        f"Score {tile(page, 15).locator('.score').text_content()}"
    )
    expect(page.locator("#matched")).not_to_have_js_property("naturalWidth", 0)
    page.keyboard.press("Escape")
    expect(why).to_be_focused()
    assert scroll(page) == before
    page.keyboard.press("-")
    expect(photo).not_to_have_attribute("aria-label", stranger)
    expect(why).to_be_focused()
    assert scroll(page) == before
    page.get_by_title("Remove this mark").click()
    expect(photo).to_have_attribute("aria-label", stranger)


def test_a_measure_a_box_and_finding_the_object(visit, served):
    page = searching(visit, served, "astronaut0.jpg")
    expect(page.locator("#query")).not_to_have_js_property("naturalWidth", 0)
    area = page.locator("#query").bounding_box()
    page.mouse.move(area["x"] + 0.1 * area["width"], area["y"] + 0.1 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.8 * area["width"], area["y"] + 0.8 * area["height"])
    page.mouse.up()
    expect(page).to_have_url(re.compile("box="))
    page.locator("#query").click()
    page.get_by_text("Options").click()
    page.get_by_label("Measure").select_option("hausdorff")
    box = tuple(map(float, page.get_by_label("Box").input_value().split(",")))
    third = served.archive.query(
        served.photos / "astronaut/astronaut0.jpg", box=box, measure="hausdorff"
    )[2]
    expect(tile(page, 2).locator(".score")).to_have_text(f"{third.score:.3f}")
    tile(page, 2).locator(".why").click()
    expect(page.locator("#why")).to_contain_text(f"nearness is {third.nearness:.3f}")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Find this object").click()
    expect(page.locator("polygon")).to_have_count(5)


def test_a_swipe_over_the_query_scrolls(browser, visit, served):
    if not browser.is_chromium:
        pytest.skip("only Chromium makes touches")
    page = searching(
        visit, served, "coffee0.jpg", viewport={"width": 390, "height": 700}, has_touch=True
    )
    touch = page.context.new_cdp_session(page)
    for kind, step in [("touchStart", 0), *(("touchMove", step) for step in range(1, 9))]:
        point = {"x": 60 + 4 * step, "y": 240 - 18 * step}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#query")).not_to_be_in_viewport(ratio=1)
    assert "box=" not in page.url


def test_a_selection_is_taken_as_a_zip(visit, served):
    page = searching(visit, served, "rocket5.jpg")
    tile(page, 0).locator(".photo").press(" ")
    tile(page, 2).locator(".select").click(modifiers=["Shift"])
    expect(page.locator("#chosen-count")).to_have_text("3 selected")
    page.evaluate(
        "() => { navigator.clipboard.writeText = async (text) => { window.copied = text; }; }"
    )
    page.get_by_role("button", name="Copy paths").click()
    expect(page.get_by_role("alert")).to_contain_text("Copied 3 paths")
    paths = list(map(Path, page.evaluate("copied").splitlines()))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download ZIP").click()
    with zipfile.ZipFile(download.value.path()) as got:
        inside = {served.photos / name: got.read(name) for name in got.namelist()}
    assert inside == {path: path.read_bytes() for path in paths}


def test_what_is_gone_or_mistyped_is_put_in_words(visit, served):
    page = visit(served, "image=u0123&text=a+cat&page=abc")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    shows(page, 0, "chelsea")
    coffee = f"image={image_id(served, 'coffee0.jpg')}"
    go(page, f"{coffee}&also=99999")
    expect(page.get_by_role("alert")).to_contain_text("no longer in the index")
    shows(page, 0, "coffee0.jpg")
    go(page, coffee + "&also=2" * 50)
    expect(page.get_by_title("Remove this mark")).to_have_count(50)
    expect(page.locator("#content")).to_have_attribute("aria-busy", "false")
    tile(page, 1).locator(".unlike").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 50 marks")
    go(page, "date=June")
    expect(page.locator("#status")).to_contain_text("year first")


def test_a_click_outlasts_the_swap_of_a_tiles_picture(visit, served_formats):
    page = visit(served_formats)
    expect(picture := tile(page, 0).locator("img")).to_be_visible()
    tile(page, 0).locator(".photo").hover()
    page.mouse.down()
    picture.evaluate("image => image.replaceWith(image.cloneNode())")
    page.mouse.up()
    expect(page.locator("#viewer")).to_be_visible()


def test_a_raw_finds_its_jpeg(visit, served_formats):
    page = visit(served_formats)
    page.locator("#file").set_input_files(served_formats.photos / "shot.dng")
    shows(page, 1, "^shot.jpg$")
    page.get_by_label("shot.dng", exact=True).click()
    expect(page.locator(".frame img[src*=preview]")).not_to_have_js_property("naturalWidth", 0)


def test_a_page_and_a_video_open_where_they_matched(visit, served_formats):
    page = visit(served_formats)
    for seed, name in ((2, "book.tif"), (5, "clip.webm")):
        pick(page, "q.png", saved(drawing(seed)))
        expect(page.locator("#status")).to_contain_text("Best first")
        shows(page, 0, name)
        tile(page, 0).locator(".photo").click()
        if seed == 2:
            expect(page.locator("#facts")).to_contain_text("page 2")
            page.get_by_label("Later in this file").click()
            expect(page.locator("#facts")).to_contain_text("page 3")
            page.keyboard.press("Escape")
    expect(page.locator("video")).not_to_have_js_property("videoWidth", 0)
    assert page.locator("video").evaluate("video => video.currentTime") >= 3.9


def test_it_starts_with_no_index_follows_an_ingest_and_outlasts_a_restart(visit, serve, tmp_path):
    archive = Archive(tmp_path / "new")
    page = visit(server := serve(archive))
    expect(page.locator("#welcome")).to_contain_text(f"ingest FOLDER --index {archive.folder}")
    draw_files(tmp_path / "photos", range(130))

    def watch(done, total):
        if done == 1:
            expect(page.locator("#ingest")).to_contain_text("of 130 files")

    archive.ingest(tmp_path / "photos", probes="classic", progress=watch)
    expect(page.locator("#count")).to_have_text("130 files")
    shows(page, 0, "0.png")
    server.process.terminate()
    server.process.wait()
    tile(page, 0).locator(".similar").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    serve(archive, server.port)
    expect(page.locator("#status")).to_contain_text("Best first")
    expect(page.get_by_role("alert")).to_be_hidden()
    shutil.copy(tmp_path / "photos/0.png", tmp_path / "photos/again.png")
    archive.ingest()
    shows(page, 1, "again.png")
    page.evaluate("scrollTo(0, 1e6)")  # There are more than it first asked for.
    expect(tile(page, 121)).to_be_attached()
    assert page.locator(".tile").count() < 60


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 390)])
def test_axe_finds_nothing_serious_and_nothing_overflows(browser, visit, served, scheme, width):
    page = visit(served, viewport={"width": width, "height": 800}, color_scheme=scheme)
    image = image_id(served, "coffee0.jpg")
    if browser.is_chromium:  # Playwright cannot set a stock Firefox's scheme, so it stays light.
        assert page.evaluate(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
    page.evaluate(Axe().axe_script)
    for state, sign in {
        "view=folders": ".grid h2",
        f"image={image}&also=3&kind=photo": ".score",
        f"image={image}&open={image + 1}&why=1": "#why",
        "view=duplicates": "#plan",
    }.items():
        go(page, state)
        expect(page.locator(sign).first).to_be_visible()
        expect(page.locator("#content")).to_have_attribute("aria-busy", "false")
        found = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((r) => r.violations)")
        serious = [
            (v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ]
        assert serious == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
