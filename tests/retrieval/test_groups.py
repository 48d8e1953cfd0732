"""Kinds, crowds and candidates in `Archive.duplicates`."""

import shutil

import numpy as np
import pytest
from copy_files import indexed, kinds, put, with_half
from PIL import Image, ImageDraw, ImageFont, ImageOps
from support import PHOTOS, draw_files, drawing, names, photo

from nearpix.eval.benchmarks.edits import in_an_app
from nearpix.retrieval import Archive
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.duplicates import candidates, families, votes
from nearpix.retrieval.matching import gists, inverted_file
from nearpix.retrieval.vectors import unit


def test_each_kind_and_the_copies_of_a_variant(folder):
    with_half(folder)
    ImageDraw.Draw(marked := photo(PHOTOS[2], 320)).text((20, 160), "SOLD", "white", font_size=40)
    with_half(folder, "text", marked)
    photo(PHOTOS[2], 320).crop((30, 20, 290, 200)).save(folder / "crop.png")
    put(folder / "a.png", folder / "twin.png")
    put(folder / "a half.png", folder / "twin half.png")
    plain = {"a.png": "keep", "twin.png": "identical", "crop.png": "edit"}
    plain |= {"a half.png": "copy", "twin half.png": "copy"}
    captioned = {"text.png": "keep", "text half.png": "copy"}
    archive = indexed(folder)
    groups, everything = archive.duplicates(), archive.duplicates(variants=True)
    assert (kinds(groups), groups.variants_left_out) == ([plain, captioned], 2)
    assert kinds(everything) == [plain | dict.fromkeys(captioned, "variant"), captioned]
    assert everything.variants_left_out == 0
    first = groups[0]
    assert first.sizes == [path.stat().st_size for path in first.paths]
    assert list(zip(first.widths, first.heights, strict=True)) == [
        Image.open(path).size for path in first.paths
    ]
    assert (first.sha256s[2] == first.sha256s[3], len(set(first.sha256s))) == (True, 3)


def test_every_shot_of_a_burst_finds_its_own_copy(folder):
    for shot in range(8):
        image = photo(PHOTOS[2], 240)
        ImageDraw.Draw(image).circle((30 + 25 * shot, 40), 9, "blue")
        with_half(folder, str(shot), image)
    assert kinds(indexed(folder).duplicates()) == [
        {f"{shot}.png": "keep", f"{shot} half.png": "copy"} for shot in range(8)
    ]


def watermarked(image):
    marks = Image.new("RGBA", image.size)
    for top in range(5, image.height, 60):
        pen, font = ImageDraw.Draw(marks), ImageFont.load_default(30)
        pen.text((5, top), "PROOF COPY PROOF COPY", (255, 255, 255, 120), font, stroke_width=1)
    return Image.alpha_composite(image.convert("RGBA"), marks).convert("RGB")


@pytest.mark.parametrize(
    "change",
    [
        watermarked,
        lambda image: image.resize((image.width // 2, image.height)),
        lambda image: ImageOps.contain(image, (96, 96)),
        lambda image: ImageOps.expand(image, 40, "white"),
        lambda image: ImageOps.pad(image, (390, 844)),
        lambda image: ImageOps.colorize(image.convert("L"), "navy", "azure"),
        lambda image: ImageOps.mirror(image.crop((60, 40, 330, 230))),
    ],
)
def test_a_changed_photo_is_related_to_its_original_and_to_no_other(folder, change):
    for name in PHOTOS[:3]:
        photo(name).save(folder / f"{name} a.jpg", quality=90)
        change(photo(name)).save(folder / f"{name} b.jpg", quality=90)
    assert list(map(set, kinds(indexed(folder).duplicates(variants=True)))) == [
        {f"{name} a.jpg", f"{name} b.jpg"} for name in PHOTOS[:3]
    ]


def test_plain_pictures_are_related_to_their_copies_alone(folder):
    ramp = Image.linear_gradient("L").resize((320, 240))
    with_half(folder, "dark", photo(PHOTOS[2]).point(lambda level: level * 0.05))
    with_half(folder, "dusk", ImageOps.colorize(ramp, "navy", "orange"))
    with_half(folder, "fog", photo(PHOTOS[3]).point(lambda level: level * 0.08 + 190))
    assert list(map(set, kinds(indexed(folder).duplicates(variants=True)))) == [
        {f"{name}.png", f"{name} half.png"} for name in ("dark", "dusk", "fog")
    ]


def test_documents_that_share_a_page_are_neither_copies_nor_folded(folder):
    for seed in (1, 2):
        drawing(0).save(folder / f"{seed}.tif", save_all=True, append_images=[drawing(seed)])
    put(folder / "1.tif", folder / "twin.tif")
    archive = indexed(folder)
    assert kinds(archive.duplicates()) == [{"1.tif": "keep", "twin.tif": "identical"}]
    assert max(len(group.paths) for group in archive.duplicates(variants=True)) == 3
    found = archive.query(drawing(0), top=3, fold=True)
    assert sorted(len(result.copies) for result in found) == [0, 1]


def test_against_lists_variants_under_a_keeper_of_the_other_side(folder, tmp_path):
    (card := tmp_path / "card").mkdir()
    photo(PHOTOS[2], 320).save(folder / "a.png")
    photo(PHOTOS[2], 320).reduce(2).save(card / "half.png")
    watermarked(photo(PHOTOS[2], 320)).save(card / "proof.png")
    (other := Archive(tmp_path / "other")).ingest(card, probes="classic")
    assert kinds(other.duplicates(against=indexed(folder))) == [
        {"a.png": "keep", "half.png": "copy", "proof.png": "variant"}
    ]


def test_a_crowd_is_mostly_unread_and_its_copies_are_found(folder, judged, monkeypatch):
    monkeypatch.setattr(families, "PATIENCE", 5)
    for number in range(80):
        frame = photo(PHOTOS[2], 200)
        ImageDraw.Draw(frame).circle((20 + number % 10 * 17, 15 + number // 10 * 14), 5, "blue")
        frame.save(folder / f"{number}.png")
    Image.open(folder / "37.png").save(folder / "again.jpg", quality=90)
    Image.open(folder / "62.png").rotate(180).save(folder / "turned.png")
    draw_files(folder / "others", range(3))
    archive = indexed(folder)
    groups = archive.duplicates()
    assert sorted(map(sorted, kinds(groups))) == [["37.png", "again.jpg"], ["62.png", "turned.png"]]
    assert len(judged) < 25
    assert max(len(group.paths) for group in archive.duplicates(variants=True)) == 82
    found = archive.query(folder / "5.png", top=3, fold=True)
    assert ([len(result.copies) for result in found], names(found)[0]) == ([81, 0, 0], "5.png")


def test_a_gist_turns_as_its_image_does():
    grey = np.asarray(photo().convert("L"))
    for orientation in range(8):
        turned = gists.gist(gists.oriented(grey, orientation))
        cosines = gists.cosines(gists.gist(grey), turned)
        assert (cosines.argmax(), cosines.max()) == (orientation, pytest.approx(1, abs=1e-3))
        ours, theirs = gists.invariants(np.array([gists.gist(grey), turned]))
        assert ours @ theirs == pytest.approx(1, abs=1e-3)


def test_a_signature_mirrors_as_its_keypoint_does():
    found = mops.Keypoints.unpack(
        mops.for_index(np.asarray(photo().convert("L"))).packed().tobytes()
    )
    ours, wanted = (
        inverted_file.signatures_of(np.packbits(one.vectors > 0, axis=1))
        for one in (found, found.mirrored())
    )
    assert (votes._mirrored(ours, votes._mirror_table()) == wanted).all()
    assert ((ours ^ wanted) >> np.uint64(63)).all()


def test_cells_find_a_near_twin_as_a_scan_does(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_SCANS", 0)
    monkeypatch.setattr(candidates, "_CELL_ROWS", 20)
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(2000, 64)))
    queries = unit(vectors + 0.3 * unit(random.normal(size=vectors.shape)))
    found = np.zeros(len(vectors), bool)
    for asked, near in candidates.nearest(vectors, queries, 2):
        found[asked] |= (near == asked[:, None]).any(axis=1)
    assert found.mean() > 0.99


def test_a_crowd_of_true_copies_is_one_group(folder, monkeypatch):
    monkeypatch.setattr(families, "CROWD", 8)
    for number in range(12):
        drawing(0).save(folder / f"{number}.jpg", comment=str(number))
    (folder / "7.aae").touch()
    (group,) = indexed(folder).duplicates()
    assert (group.keep.name, group.kinds) == ("7.jpg", ["keep", *["copy"] * 11])


def test_an_empty_index_has_no_groups_on_either_side(folder, tmp_path):
    draw_files(folder, [0])
    empty = indexed(folder)
    full = Archive(shutil.copytree(empty.folder, tmp_path / "full"))
    empty.forget(folder)
    assert empty.duplicates() == []
    assert empty.duplicates(against=full) == full.duplicates(against=empty) == []


def test_screenshots_of_one_app_each_find_their_photo(folder, monkeypatch):
    for limit in ("MOST_BY_GIST", "MOST_BY_VOTES"):  # So that a few files use up these places.
        monkeypatch.setattr(candidates, limit, 1)
    for name in PHOTOS[:3]:
        with_half(folder, name, image := photo(name, 320))
        in_an_app(image, np.random.default_rng(0)).save(folder / f"{name} screen.jpg")
    found = kinds(indexed(folder).duplicates(variants=True))
    for name in PHOTOS[:3]:
        assert any({f"{name}.png", f"{name} screen.jpg"} <= group.keys() for group in found)
