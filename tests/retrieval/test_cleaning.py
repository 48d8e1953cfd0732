"""Learning to clean scans: the operators, the pairs that they learn from, and their file."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scanned_pages import SIZE, UNCHANGED, page
from scipy import ndimage
from sklearn.tree import DecisionTreeClassifier

from nearpix.eval.benchmarks.cleaning import median, opening, rivals
from nearpix.retrieval import NearpixError, UsageError
from nearpix.retrieval.cleaning import Cleaner, learn, trees
from nearpix.retrieval.cleaning.bitmaps import REACH, Bitmap
from nearpix.retrieval.cleaning.examples import examples_of
from nearpix.retrieval.cleaning.operators import INK, PAPER, Operator


@pytest.fixture(scope="module")
def cleaner():
    return learn(map(page, range(3)))


@pytest.fixture
def same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    UNCHANGED.save("same.npz")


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
    columns = np.packbits(patterns.T, axis=0)
    tree = trees.grow(columns, wanted, 1 + weights, 100)
    theirs = DecisionTreeClassifier(criterion="entropy").fit(patterns, wanted, 1 + weights)
    every = np.unique(patterns, axis=0)
    assert [walked(tree, one) for one in every] == theirs.predict(every).tolist()
    assert tree.max() == 4  # Pruning has dropped the two points that tell nothing.
    assert 1 < len(trees.grow(columns, wanted, 1 + weights, 6)) <= 13


def test_a_known_operator_is_learned_exactly():
    inks = np.random.default_rng(0).random((2, 150, 150)) < 0.7
    eroded = [ndimage.binary_erosion(ink, [[0, 1, 0], [1, 1, 0], [0, 0, 0]]) for ink in inks]
    wide = [np.pad(~ink, 60, constant_values=True) for ink in (*inks, *eroded)]
    assert np.array_equal(learn([(wide[0], wide[2])]).clean(wide[1]), wide[3])


def test_it_halves_the_best_filters_wrong_pixels_on_a_new_page(cleaner):
    scan, text = page(3)
    left = np.not_equal(cleaner.clean(scan), text).sum()
    assert 2 * left <= min(count for _, count in rivals([page(3)]))
    assert left < np.not_equal(learn(map(page, range(3)), levels=1).clean(scan), text).sum()


def test_the_rivals_are_the_filters_that_they_are_called():
    ink, shape = np.pad(~page(0)[0][:99, :99], 9).view(np.uint8), np.ones((4, 3), np.uint8)
    assert np.array_equal(opening(ink, shape), ndimage.binary_opening(ink, shape))
    assert np.array_equal(median(ink, shape[:3]), ndimage.median_filter(ink, 3))


def test_white_on_black_is_cleaned_alike_and_stays_so(cleaner):
    assert np.array_equal(cleaner.clean(~page(3)[0]), ~np.asarray(cleaner.clean(page(3)[0])))


@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (-1, 0), (7, -30)])
def test_a_shifted_pair_is_lined_up(shift):
    scan, text = page(0)
    (example,) = examples_of([(scan, ndimage.shift(text, shift, order=0, cval=1))])
    top, left = max(-shift[0], 0), max(-shift[1], 0)
    kept = np.s_[top : SIZE[1] - max(shift[0], 0), left : SIZE[0] - max(shift[1], 0)]
    assert np.array_equal(example.before.unpacked(), ~scan[kept])
    assert np.array_equal(example.after.unpacked(), ~text[kept])


def test_pairs_that_teach_nothing_are_refused():
    scan, text = page(0)
    holed = text | (np.random.default_rng(0).random(text.shape) < 0.1)
    for pair, cause in [
        ((text, scan), "swapped"),
        ((text, holed), "no rule"),
        ((scan, text | True), "blank"),
        ((scan, scan), "nothing to learn"),
        ((scan, text[1:]), "701 x 500 and 701 x 499"),
        ((scan, page(1)[1]), "do not line up"),
        ((scan, Image.fromarray(text).rotate(0.7, fillcolor=1)), "do not line up"),
        ((scan, np.roll(text, 45, axis=1)), "do not line up"),
        ((scan[:50], text[:50]), "too small"),
        ((scan, np.zeros((9, 9, 9))), "no grey"),
    ]:
        with pytest.raises(NearpixError, match=cause):
            learn([pair])
    with pytest.raises(UsageError, match="at most 50"):
        learn([page(0)] * 51)
    with pytest.raises(UsageError, match="no pair"):
        learn([])


def test_repairs_that_add_ink_are_not_taken_for_a_swap_or_a_shift():
    text = page(0)[1]
    holed = text | (np.random.default_rng(0).random(text.shape) < 0.3)
    for pair in (holed, text), (text, ndimage.minimum_filter(text, 3)):
        assert examples_of([pair])[0].after.unpacked().shape == text.shape


def test_a_saved_model_cleans_alike_and_damage_never_passes(cleaner, tmp_path):
    cleaner.save(path := tmp_path / "model")
    scan, data = page(3)[0][:99, :99], path.read_bytes()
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
def test_a_model_that_makes_no_sense_is_refused(same, changes, cause):
    with np.load("same.npz") as arrays:
        np.savez("bad.npz", **{**arrays, **changes})
    with pytest.raises(NearpixError, match=cause):
        Cleaner.load("bad.npz")


def test_loading_unpickles_nothing(same):
    class Touches:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.save(member := io.BytesIO(), np.array(Touches()))
    with zipfile.ZipFile("bad.npz", "w") as file:
        file.writestr("nearpix-cleaner.npy", member.getvalue())
    with pytest.raises(NearpixError, match="no model"):
        Cleaner.load("bad.npz")
    assert not Path("ran").exists()
