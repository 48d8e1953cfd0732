"""Learning to clean scans: the operators, the pages that people have, and the command."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage
from skimage.data import page as page_photo
from skimage.filters import threshold_otsu
from sklearn.tree import DecisionTreeClassifier

from nearpix.eval.benchmarks.cleaning import drawn, median, opening, rivals
from nearpix.retrieval import NearpixError, UsageError
from nearpix.retrieval.cleaning import Cleaner, learn, scans, thresholding, trees, writing
from nearpix.retrieval.cleaning.bitmaps import REACH, Bitmap
from nearpix.retrieval.cleaning.examples import examples_of
from nearpix.retrieval.cleaning.operators import INK, PAPER, Operator

SIZE = 701, 500
UNCHANGED = Cleaner([[Operator(np.zeros((1, 3), np.int16), np.array([PAPER, INK, 0], np.int16))]])


@pytest.fixture(scope="module")
def pages():
    return [drawn(seed, SIZE) for seed in range(4)]


@pytest.fixture(scope="module")
def cleaner(pages):
    return learn(pages[:3])


@pytest.fixture
def desk(pages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, folder, suffix in (0, "before", "png"), (1, "after", "tif"):
        Path(folder).mkdir()
        for number in range(2):
            page = Image.fromarray(pages[number][side][:200, :300])
            page.save(f"{folder}/p.{number}.{suffix}", dpi=(300, 300))
    UNCHANGED.save("same.npz")


def shown(path):
    with Image.open(path) as image:
        return np.asarray(image)


def walked(tree, pattern):
    """The leaf that one pattern reaches."""
    stack = []
    for node in tree:
        stack.append(node if node < 0 else (stack.pop(), stack.pop())[not pattern[node]])
    return stack.pop() == INK


def random_tree(random, depth):
    if not depth or random.random() < 0.2:
        return [random.choice([PAPER, INK])]
    return [*random_tree(random, depth - 1), *random_tree(random, depth - 1), random.integers(8)]


@pytest.mark.parametrize("seed", range(12))
def test_an_operator_is_its_tree_at_every_pixel(seed, monkeypatch):
    monkeypatch.setattr("nearpix.retrieval.cleaning.operators._BAND_BYTES", 97)
    random = np.random.default_rng(seed)
    inks = random.random((2, *random.integers(1, 90, 2))) < 0.5
    steps = random.choice([-REACH, -9, -8, -1, 0, 1, 7, 8, REACH], (8, 2))
    window = np.column_stack([random.integers(2, size=8), steps]).astype(np.int16)
    operator = Operator(window, np.array(random_tree(random, 5), np.int16))
    operator.check(2)
    seen = [ndimage.shift(inks[image], (-y, -x), order=0) for image, y, x in window.tolist()]
    table = np.array([walked(operator.tree, code >> np.arange(8) & 1) for code in range(256)])
    expected = table[np.packbits(seen, axis=0, bitorder="little")[0]]
    assert np.array_equal(operator(list(map(Bitmap.of, inks))).rows, Bitmap.of(expected).rows)


def test_a_tree_decides_as_scikit_learns_does():
    random = np.random.default_rng(0)
    patterns, weights = random.integers(2, size=(20_000, 7), dtype=np.uint8), random.random(20_000)
    wanted = (patterns[:, :5].sum(axis=1) > 2) ^ (random.random(20_000) < 0.1)
    tree = trees.grow(patterns, wanted, 1 + weights, 100)
    theirs = DecisionTreeClassifier(criterion="entropy").fit(patterns, wanted, 1 + weights)
    every = np.unique(patterns, axis=0)
    assert [walked(tree, one) for one in every] == theirs.predict(every).tolist()
    assert tree.max() == 4  # Pruning has dropped the two points that tell nothing.
    assert 1 < len(trees.grow(patterns, wanted, 1 + weights, 6)) <= 13


def test_a_known_operator_is_learned_exactly():
    inks = np.random.default_rng(0).random((2, 150, 150)) < 0.7
    eroded = [ndimage.binary_erosion(ink, [[0, 1, 0], [1, 1, 0], [0, 0, 0]]) for ink in inks]
    wide = [np.pad(~ink, 60, constant_values=True) for ink in (*inks, *eroded)]
    assert np.array_equal(learn([(wide[0], wide[2])]).clean(wide[1]), wide[3])


def test_it_halves_the_best_filters_wrong_pixels_on_a_new_page(cleaner, pages):
    scan, text = pages[3]
    left = np.not_equal(cleaner.clean(scan), text).sum()
    assert 2 * left <= min(count for _, count in rivals([pages[3]]))
    assert left < np.not_equal(learn(pages[:3], levels=1).clean(scan), text).sum()


def test_the_rivals_are_the_filters_that_they_are_called(pages):
    ink, shape = np.pad(~pages[0][0][:99, :99], 9).view(np.uint8), np.ones((4, 3), np.uint8)
    assert np.array_equal(opening(ink, shape), ndimage.binary_opening(ink, shape))
    assert np.array_equal(median(ink, shape[:3]), ndimage.median_filter(ink, 3))


def test_otsus_threshold_is_scikit_images():
    values = np.random.default_rng(0).normal([90, 170, 170], 22, (9000, 3)).clip(0, 255).astype(int)
    assert thresholding._otsu(np.bincount(values.ravel(), minlength=256)) == (
        threshold_otsu(values) + 0.5
    )


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_yellowed_paper_in_uneven_light(pages, tmp_path, name, negative):
    text = pages[0][1]
    colours = np.where(text[..., None], (230, 210, 160), (90, 70, 50))
    lit = colours * np.linspace(0.55, 1, SIZE[0])[:, None]
    lit = (lit + np.random.default_rng(0).normal(0, 4, lit.shape)).astype(np.uint8)
    Image.fromarray(~lit if negative else lit).save(tmp_path / name)
    assert np.not_equal(UNCHANGED.clean(tmp_path / name), text ^ negative).mean() < 0.001


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "CMYK", "LA", "I;16", "F"])
def test_every_mode(pages, tmp_path, mode):
    text = pages[0][1]
    made = {
        "LA": np.dstack([0 * text, 255 * ~text]).astype(np.uint8),
        "I;16": np.where(text, 60_000, 9_000).astype(np.uint16),
        "F": np.where(text, 0.9, 0.1).astype(np.float32),
    }
    Image.fromarray(made.get(mode, text)).convert(mode).save(tmp_path / "a.tif")
    cleaned = UNCHANGED.clean(tmp_path / "a.tif")
    assert np.array_equal(cleaned, text)
    assert cleaned.info == {}


@pytest.mark.parametrize("kind", [np.bool_, np.uint8, np.uint16])
def test_a_tiff_in_which_zero_is_white(pages, tmp_path, kind):
    ink = np.where(pages[0][1], kind(0), ~kind(0))
    tifffile.imwrite(tmp_path / "a.tif", ink, photometric="miniswhite")
    assert np.array_equal(UNCHANGED.clean(tmp_path / "a.tif"), pages[0][1])


def test_a_rare_tiff_is_not_called_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((9, 9, 3)), photometric="rgb")
    with pytest.raises(NearpixError, match="this kind of TIFF"):
        UNCHANGED.clean(tmp_path / "a.tif")


def test_text_in_a_deep_shadow_is_not_blacked_out():
    corner = np.asarray(UNCHANGED.clean(page_photo()))[-70:, :50]
    assert 0.02 < np.mean(~corner) < 0.25


def test_white_on_black_is_cleaned_alike_and_stays_so(cleaner, pages):
    assert np.array_equal(cleaner.clean(~pages[3][0]), ~np.asarray(cleaner.clean(pages[3][0])))


def test_blank_paper_has_no_ink_and_a_wide_black_border_is_no_negative(pages):
    grain = np.random.default_rng(0).normal(200, 6, (300, 300)).astype(np.uint8)
    assert np.all(UNCHANGED.clean(grain))
    framed = np.pad(pages[0][1], 300)
    ink, negative = thresholding.ink_of(np.where(framed, 220, 20).astype(np.uint8))
    assert not negative
    assert np.array_equal(ink, ~framed)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
def test_a_turned_scan_comes_out_upright_with_its_dpi(pages, tmp_path, name, orientation):
    stored = Image.fromarray(pages[0][1][:150, :200]).convert("L")
    stored.getexif()[274] = orientation
    stored.save(tmp_path / name, exif=stored.getexif(), dpi=(200, 100))
    UNCHANGED.clean_file(tmp_path / name, tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as out:
        assert np.array_equal(out, np.asarray(ImageOps.exif_transpose(stored)) > 0)
        assert out.info["dpi"] == pytest.approx((100, 200) if orientation > 4 else (200, 100), 1e-3)
        assert not out.getexif()


def test_a_scan_larger_than_an_ingest_decodes_keeps_every_pixel(tmp_path):
    white = np.ones((4200, 4200), bool)
    white[1::77, 3::55] = False
    Image.fromarray(white).save(tmp_path / "a.tif")
    assert np.array_equal(UNCHANGED.clean(tmp_path / "a.tif"), white)


def test_each_page_of_a_tiff_keeps_its_size_and_dpi(pages, tmp_path):
    sheets, path = [pages[0][1], pages[1][1][:300], pages[2][1][:, :333]], tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as file:
        for sheet, dpi in zip(sheets, (300, 200, None), strict=True):
            file.write(255 * sheet.astype(np.uint8), resolution=dpi and (dpi, dpi), metadata=None)
            file.write(np.zeros((8, 8), np.uint8), subfiletype=1, metadata=None)
    UNCHANGED.clean_file(path, tmp_path / "out.tif")
    found = list(scans.pages(tmp_path / "out.tif"))
    assert [page.dpi for page in found] == [(300, 300), (200, 200), None]
    assert all(np.array_equal(~page.ink, sheet) for page, sheet in zip(found, sheets, strict=True))
    assert len(examples_of([(path, tmp_path / "out.tif")])) == 3
    with pytest.raises(NearpixError, match="same number of pages"):
        examples_of([(path, sheets[0])])
    with pytest.raises(NearpixError, match="several pages"):
        UNCHANGED.clean(path)
    with pytest.raises(UsageError, match="several pages"):
        UNCHANGED.clean_file(path, tmp_path / "out.png")
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_scan_that_is_cut_short_is_refused(pages, tmp_path, name):
    page, path = Image.fromarray(pages[0][0]).convert("L"), tmp_path / name
    page.save(path, **({"append_images": [page]} if name == "a.tif" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(NearpixError, match="damaged"):
        UNCHANGED.clean_file(path, tmp_path / "out.tif")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (-1, 0), (7, -30)])
def test_a_shifted_pair_is_lined_up(pages, shift):
    scan, text = pages[0]
    (example,) = examples_of([(scan, ndimage.shift(text, shift, order=0, cval=1))])
    top, left = max(-shift[0], 0), max(-shift[1], 0)
    kept = np.s_[top : SIZE[1] - max(shift[0], 0), left : SIZE[0] - max(shift[1], 0)]
    assert np.array_equal(example.before.unpacked(), ~scan[kept])
    assert np.array_equal(example.after.unpacked(), ~text[kept])


def test_pairs_that_teach_nothing_are_refused(pages):
    scan, text = pages[0]
    holed = text | (np.random.default_rng(0).random(text.shape) < 0.1)
    for pair, cause in [
        ((text, scan), "swapped"),
        ((text, holed), "no rule"),
        ((scan, text | True), "blank"),
        ((scan, scan), "nothing to learn"),
        ((scan, text[1:]), "701 x 500 and 701 x 499"),
        ((scan, pages[1][1]), "do not line up"),
        ((scan, Image.fromarray(text).rotate(0.7, fillcolor=1)), "do not line up"),
        ((scan, np.roll(text, 45, axis=1)), "do not line up"),
        ((scan[:50], text[:50]), "too small"),
        ((scan, np.zeros((9, 9, 9))), "no grey"),
    ]:
        with pytest.raises(NearpixError, match=cause):
            learn([pair])
    with pytest.raises(UsageError, match="at most 50"):
        learn([pages[0]] * 51)
    with pytest.raises(UsageError, match="no pair"):
        learn([])


def test_repairs_that_add_ink_are_not_taken_for_a_swap_or_a_shift(pages):
    text = pages[0][1]
    holed = text | (np.random.default_rng(0).random(text.shape) < 0.3)
    for pair in (holed, text), (text, ndimage.minimum_filter(text, 3)):
        assert examples_of([pair])[0].after.unpacked().shape == text.shape


def test_a_saved_model_cleans_alike_and_damage_never_passes(cleaner, pages, tmp_path):
    cleaner.save(path := tmp_path / "model")
    scan, data = pages[3][0][:99, :99], path.read_bytes()
    expected = cleaner.clean(scan)
    assert Cleaner.load(path).clean(scan) == expected
    refused = 0
    for at in np.random.default_rng(0).integers(len(data), size=40).tolist():
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]:
            path.write_bytes(damaged)
            try:
                assert Cleaner.load(path).clean(scan) == expected
            except NearpixError:
                refused += 1
    assert refused > 60


def header(**changes):
    return {"nearpix-cleaner": json.dumps({"format": 1, "levels": [1], "dpi": None} | changes)}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (header(format=2), "upgrade"),
        (header(levels=[]), "damaged"),
        (header(dpi="300"), "damaged"),
        ({"window-0-0": np.int16([[0, 0, REACH + 1]])}, "damaged"),
        ({"window-0-0": np.int16([[1, 0, 0]])}, "damaged"),
        ({"tree-0-0": np.int16([PAPER, INK, 1])}, "damaged"),
        ({"tree-0-0": np.int16([PAPER, 0, INK])}, "damaged"),
        ({"tree-0-0": np.int16([PAPER, INK])}, "damaged"),
        ({"tree-0-0": np.zeros(1 << 20, np.int16)}, "over the limit"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(desk, changes, cause):
    with np.load("same.npz") as arrays:
        np.savez("bad.npz", **{**arrays, **changes})
    with pytest.raises(NearpixError, match=cause):
        Cleaner.load("bad.npz")


def test_loading_unpickles_nothing(desk):
    class Touches:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.save(member := io.BytesIO(), np.array(Touches()))
    with zipfile.ZipFile("bad.npz", "w") as file:
        file.writestr("nearpix-cleaner.npy", member.getvalue())
    with pytest.raises(NearpixError, match="no model"):
        Cleaner.load("bad.npz")
    assert not Path("ran").exists()


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def cleaned():
        (tmp_path / "out.png").write_text("mine")
        yield Image.new("1", (8, 8))

    with pytest.raises(NearpixError, match="replaces no file"):
        writing.save_pages(cleaned(), tmp_path / "out.png")
    assert (tmp_path / "out.png").read_text() == "mine"


def test_the_command_learns_from_folders_or_pairs_and_cleans(desk, cli):
    assert cli("clean", "--learn", "before", "after", "--model", "a.npz").code == 0
    pairs = [w for n in "01" for w in ("--learn", f"before/p.{n}.png", f"after/p.{n}.tif")]
    assert cli("clean", *pairs, "--model", "b.npz").code == 0
    assert cli("clean", "before/p.0.png", "--model", "a.npz", "--out", "one.tif").code == 0
    assert cli("clean", "before", "--model", "b.npz", "--out", "out").code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["p.0.png", "p.1.png"]
    cleaned, text = shown("one.tif"), shown("after/p.0.tif")
    assert np.array_equal(cleaned, shown("out/p.0.png"))
    assert 2 * np.sum(cleaned != text) < np.sum(shown("before/p.0.png") != text)
    Image.fromarray(text).save("fine.png", dpi=(600, 600))
    assert "600 dpi" in cli("clean", "fine.png", "--model", "a.npz", "--out", "out").err


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("before/p.0.png --model same.npz --out before/p.0.png", 1, "replaces no file"),
        ("before/p.0.png --model same.npz --out before", 1, "replaces no file"),
        ("--learn before after --model same.npz", 1, "replaces no file"),
        ("--learn before --model new.npz", 2, "takes pairs"),
        ("--learn before after/p.0.tif --model new.npz", 2, "two folders"),
        ("--learn before . --model new.npz", 1, "no file of its name"),
        ("before/p.0.png --model same.npz", 2, "--out"),
        ("before/p.0.png --model same.npz --out a.jpg", 2, "PNG or TIFF"),
        ("before --model same.npz --out a.png", 2, "takes a folder"),
        ("before --model same.npz --out before/clean", 2, "outside"),
        ("before/p.0.png after/p.0.png --model same.npz --out out", 2, "would both"),
        ("gone.png --model same.npz --out a.png", 1, "cannot read gone.png"),
        ("gone.png --model same.npz --out out", 1, "cannot read gone.png"),
        ("before --model before/p.0.png --out out", 1, "no model"),
        ("before --model gone.npz --out out", 1, "gone.npz"),
    ],
)
def test_a_refused_command_changes_no_file(desk, cli, line, code, cause):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, run = contents(), cli("clean", *line.split())
    assert (run.code, cause in run.err) == (code, True), run.err
    assert contents() == before


def test_a_bad_scan_does_not_stop_the_others(desk, cli):
    Path("before/a.png").write_text("no image")
    run = cli("clean", "before", "--model", "same.npz", "--out", "out")
    assert (run.code, "a.png" in run.err, len(list(Path("out").iterdir()))) == (1, True, 2)
