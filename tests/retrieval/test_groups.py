"""Kinds, keepers, crowds and the cache of `Archive.duplicates`."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from support import PHOTOS, draw_files, drawing, names, photo

from nearpix.eval.benchmarks.edits import in_an_app
from nearpix.index.errors import UsageError
from nearpix.retrieval import Archive
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.duplicates import candidates, families, judging, memory, traits, votes
from nearpix.retrieval.matching import gists, inverted_file
from nearpix.retrieval.vectors import unit


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are decoded to be judged."""
    seen, examine = [], judging.examine
    monkeypatch.setattr(
        judging, "examine", lambda path: seen.append(os.path.basename(path)) or examine(path)
    )
    return seen


def indexed(folder):
    (archive := Archive()).ingest(folder, probes="classic")
    return archive


def kinds(groups):
    return [dict(zip((p.name for p in g.paths), g.kinds, strict=True)) for g in groups]


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def with_half(folder, name="a", image=None):
    (image := image or photo(PHOTOS[2], 320)).save(folder / f"{name}.png")
    image.reduce(2).save(folder / f"{name} half.png")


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


@pytest.mark.parametrize(
    ("kept", "other", "why"),
    [
        ("2020/Old Town/a.png", "tmp/a.png", "filed"),
        ("2020/Temple/a.png", "My Backups/a.png", "filed"),
        ("a long name.png", "a (1).png", "named as a copy"),
        ("a rather long name.png", "Copy of a.png", "named as a copy"),
        ("a long name.png", "a copy 2.png", "named as a copy"),
        ("Downloads/live.png", "a.png", "beside it"),
        ("Downloads/b.png", "Downloads/cc.png", "shorter"),
    ],
)
def test_the_keeper_among_twins(folder, tmp_path, kept, other, why):
    (source,) = draw_files(tmp_path, [0])
    put(source, folder / kept).with_name("live.aae").touch()
    put(source, folder / other)
    (group,) = indexed(folder).duplicates()
    assert (group.paths, why in group.why) == ([folder / kept, folder / other], True)


def test_a_rating_and_a_real_file_win(folder):
    first, second = draw_files(folder, [10, 11])
    (folder / "l.png").symlink_to(first)
    for path in (second, put(second, folder / "rated.png")):
        rating = f'xmp:Rating="{1 + 3 * (path != second)}" xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
        path.with_suffix(".xmp").write_text(
            '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
            '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            f"<rdf:Description {rating}/></rdf:RDF></x:xmpmeta>"
        )
    assert [group.keep.name for group in indexed(folder).duplicates()] == ["10.png", "rated.png"]


def test_prefer_overrules_in_order_and_refuses_a_folder_without_files(folder):
    (original,) = draw_files(folder, [0])
    for name in ("tmp", "Downloads"):
        put(original, folder / name / "0.png")
    archive = indexed(folder)
    for order in (["tmp", "Downloads"], ["Downloads", "tmp"]):
        (group,) = archive.duplicates(prefer=[folder / name for name in order])
        assert (group.keep.parent.name, "preferred" in group.why) == (order[0], True)
    for wrong in (folder / "tm", ""):
        with pytest.raises(UsageError, match="cannot prefer"):
            archive.duplicates(prefer=[wrong])


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: os.utime(path, (1, 1))])
def test_a_file_that_is_not_as_indexed_is_a_variant_and_no_keeper(folder, spoil):
    with_half(folder)
    put(folder / "a.png", folder / "twin.png")
    archive = indexed(folder)
    spoil(folder / "a.png")
    spoil(folder / "a half.png")
    twins = {"twin.png": "keep", "a.png": "identical"}
    assert kinds(archive.duplicates()) == [twins]
    assert kinds(archive.duplicates(variants=True)) == [twins | {"a half.png": "variant"}]


def test_a_raw_and_its_cameras_jpeg_are_one_shot(folder):
    # The rule goes by names, and a file is read by its bytes.
    (image := photo(PHOTOS[2], 320)).save(folder / "DSC_1.NEF", "PNG")
    image.save(folder / "dsc_1.jpg", quality=90)
    archive = indexed(folder)
    assert len(archive.paths()) == 2
    found = archive.duplicates()
    assert (found, found.variants_left_out, archive.duplicates(variants=True)) == ([], 0, [])
    put(folder / "dsc_1.jpg", folder / "sent.jpg")
    image.reduce(2).save(folder / "small.png")
    for variants in (False, True):
        assert kinds(indexed(folder).duplicates(variants=variants)) == [
            {"DSC_1.NEF": "keep", "small.png": "copy"},
            {"dsc_1.jpg": "keep", "sent.jpg": "identical"},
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


@pytest.mark.parametrize(("name", "degrees"), [("again.jpg", 0), ("again.png", 180)])
def test_a_crowd_is_mostly_unread_and_its_copy_is_found(folder, read, monkeypatch, name, degrees):
    monkeypatch.setattr(families, "PATIENCE", 5)
    for number in range(80):
        frame = photo(PHOTOS[2], 200)
        ImageDraw.Draw(frame).circle((20 + number % 10 * 17, 15 + number // 10 * 14), 5, "blue")
        frame.save(folder / f"{number}.png")
    Image.open(folder / "37.png").rotate(degrees).save(folder / name, quality=90)
    draw_files(folder / "others", range(3))
    archive = indexed(folder)
    groups = archive.duplicates()
    assert (list(map(set, kinds(groups))), len(read) < 25) == ([{"37.png", name}], True)
    assert max(len(group.paths) for group in archive.duplicates(variants=True)) == 81
    found = archive.query(folder / "5.png", top=3, fold=True)
    assert ([len(result.copies) for result in found], names(found)[0]) == ([80, 0, 0], "5.png")


def test_a_second_run_reads_only_what_is_new_and_needs_no_old_file(folder, read):
    with_half(folder)
    before = indexed(folder).duplicates()
    with_half(folder, "b", photo(PHOTOS[1], 320))
    archive = indexed(folder)
    read.clear()
    after = archive.duplicates()
    assert (sorted(read), after[0], len(after)) == (["b half.png", "b.png"], before[0], 2)
    shutil.rmtree(folder)
    assert kinds(archive.duplicates()) == kinds(after)


def test_the_cache_may_be_damaged_outdated_or_unwritable(folder, read, monkeypatch):
    with_half(folder)
    archive = indexed(folder)
    size, wanted = archive.info().bytes, archive.duplicates()
    cache = archive.folder / "search-cache/duplicates"
    assert archive.info().bytes > size

    def damage():
        (file,) = cache.glob("judged-*")
        file.write_bytes(file.read_bytes().replace(b"copy", b"edit"))

    def block():
        shutil.rmtree(cache)
        cache.touch()

    damage()
    assert archive.check().repaired == ["the duplicates search cache"]
    for spoil in (list, damage, lambda: monkeypatch.setattr(traits, "VERSION", -1), block):
        spoil()
        read.clear()
        assert (archive.duplicates(), len(read)) == (wanted, 2)


@pytest.mark.parametrize("meanwhile", [False, True])
def test_forget_leaves_no_trace_in_the_cache(folder, meanwhile):
    (secret := folder / "secret").mkdir()
    with_half(secret)
    draw_files(folder, [0])
    archive = indexed(folder)

    def progress(done, total):
        if meanwhile and done == total and len(archive.paths()) > 1:
            archive.forget(secret)

    archive.duplicates(progress=progress)
    if not meanwhile:
        assert memory.Store(archive.catalogue).load().verdicts
        archive.forget(secret)
        assert not list(archive.folder.glob("search-cache/duplicates/*.bin"))
    left = memory.Store(archive.catalogue).load()
    assert (len(left.gists) <= 1, left.traits, left.verdicts, left.likeness) == (True, {}, {}, {})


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
        inverted_file._signatures(np.packbits(one.vectors > 0, axis=1))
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
    (full := Archive(tmp_path / "full")).ingest(
        draw_files(tmp_path / "card", [0])[0].parent, probes="classic"
    )
    (only,) = draw_files(folder, [0])
    indexed(folder)
    only.unlink()
    (empty := Archive()).forget(folder)
    assert [empty.duplicates(), empty.duplicates(against=full), full.duplicates(against=empty)] == [
        []
    ] * 3


def test_a_crop_that_fits_two_keepers_goes_to_the_one_that_most_repeat(folder):
    with_half(folder, image=(image := photo(PHOTOS[2], 320)))
    image.crop((0, 0, 320, 150)).save(folder / "crop.png")
    ImageDraw.Draw(image).text((20, 165), "SOLD", "white", font_size=30)
    (tags := Image.Exif())[0x010F] = "Maker"  # So that the marked one has the first round.
    image.save(folder / "text.png", exif=tags)
    archive = indexed(folder)
    plain = {"a.png": "keep", "a half.png": "copy", "crop.png": "edit"}
    assert kinds(archive.duplicates()) == [plain]
    whole = {"text.png": "keep"} | dict.fromkeys(plain, "variant")
    assert kinds(archive.duplicates(variants=True)) == [plain, whole]


def test_a_guess_does_not_make_the_only_mirrored_file_the_keeper(folder, monkeypatch):
    (image := photo(PHOTOS[2], 320)).save(folder / "a.png")
    for side in (160, 200, 240):
        ImageOps.contain(image, (side, side)).save(folder / f"{side}.png")
    ImageOps.mirror(image).save(folder / "mirrored.jpg", quality=95)
    better = judging.better

    def misled(a, b):
        sign = (a.traits.compression > 0) - (b.traits.compression > 0)
        return (sign, "the other was made from it") if sign else better(a, b)

    monkeypatch.setattr(judging, "better", misled)
    (group,) = indexed(folder).duplicates()
    assert (group.keep.name, len(group.paths)) == ("a.png", 5)


def test_screenshots_of_one_app_each_find_their_photo(folder, monkeypatch):
    for limit in ("MOST_BY_GIST", "MOST_BY_VOTES"):  # So that a few files use up these places.
        monkeypatch.setattr(candidates, limit, 1)
    for name in PHOTOS[:3]:
        with_half(folder, name, image := photo(name, 320))
        in_an_app(image, np.random.default_rng(0)).save(folder / f"{name} screen.jpg")
    found = kinds(indexed(folder).duplicates(variants=True))
    for name in PHOTOS[:3]:
        assert any({f"{name}.png", f"{name} screen.jpg"} <= group.keys() for group in found)
