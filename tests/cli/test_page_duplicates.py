"""Reviewing duplicates in real browsers, through to the plan that the command carries out."""

import shutil

import pytest
from PIL import ImageDraw
from playwright.sync_api import expect
from still_files import shoot_raw_and_jpeg
from support import photo

from nearpix.retrieval import Archive


@pytest.fixture
def copies(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    (image := photo("coffee", 600)).save(folder / "cup.jpg", quality=95)
    shutil.copy(folder / "cup.jpg", folder / "cup (1).jpg")
    image.resize((300, 200)).save(folder / "small.jpg", quality=90)
    image.convert("L").save(folder / "grey.jpg", quality=95)
    ImageDraw.Draw(image).text((30, 330), "PROOF", "white", font_size=40)
    image.save(folder / "proof.jpg", quality=95)
    shoot_raw_and_jpeg(folder)
    Archive().ingest(folder, probes="classic")
    return folder


def member(page, name):
    return page.locator(".member", has=page.get_by_label(name, exact=True))


def test_a_review_ends_in_a_plan_that_the_command_carries_out(copies, visit, serve, cli, tmp_path):
    page, before = visit(serve(Archive()), "view=duplicates"), sorted(copies.iterdir())
    expect(page.locator(".group")).to_have_count(1)  # A RAW and its JPEG are one shot.
    for name, role in {
        "cup.jpg": "keep",
        "cup (1).jpg": "identical",
        "small.jpg": "copy",
        "grey.jpg": "edit",
    }.items():
        expect(member(page, name).locator(".role")).to_have_text(role)
    expect(member(page, "small.jpg").locator("img")).to_have_js_property("naturalWidth", 300)
    expect(page.locator("#plan-total")).to_contain_text("moves 2 files")
    page.get_by_label("Also show variants").check()
    expect(member(page, "proof.jpg").get_by_label("Where it differs")).to_be_visible()
    expect(member(page, "proof.jpg").get_by_role("checkbox")).to_have_count(0)
    (keep := member(page, "cup (1).jpg").get_by_role("button")).press("Enter")
    expect(member(page, "cup.jpg").locator(".role")).to_have_text("identical")
    expect(keep).to_be_focused()
    member(page, "small.jpg").get_by_role("checkbox").uncheck()
    expect(page.locator("#plan-total")).to_contain_text("moves 1 file,")
    member(page, "grey.jpg").get_by_role("checkbox").check()
    expect(page.locator("#plan-total")).to_contain_text("moves 2 files")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the plan").click()
    assert sorted(copies.iterdir()) == before
    assert (
        cli("duplicates", "--plan", download.value.path(), "--move-to", tmp_path / "away").code == 0
    )
    assert sorted(path.name for path in (tmp_path / "away").rglob("*.jpg")) == [
        "cup.jpg",
        "grey.jpg",
    ]
    expect(member(page, "grey.jpg")).to_have_count(0)


def test_a_keeper_that_has_gone_is_flagged_and_an_ingest_is_followed(copies, visit, serve):
    page = visit(serve(Archive()), "view=duplicates")
    expect(member(page, "cup.jpg").locator(".role")).to_have_text("keep")
    (copies / "cup.jpg").unlink()
    page.reload()
    expect(member(page, "cup.jpg").locator(".role")).to_have_text("missing")
    expect(page.locator("#plan-total")).to_contain_text("moves 0 files")
    Archive().ingest()
    expect(member(page, "cup (1).jpg").locator(".role")).to_have_text("keep")
