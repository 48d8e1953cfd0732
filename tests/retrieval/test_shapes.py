"""Search by outline: what must change nothing, what must differ, and every way in."""

import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from scipy.spatial.distance import cdist
from support import PHOTOS, crop

from nearpix.eval.experiment import Plan, evaluate
from nearpix.retrieval import Archive, compare, describe, folders, pairs
from nearpix.retrieval.descriptors import shape
from nearpix.retrieval.descriptors.arc_records import STEPS
from nearpix.retrieval.drawing.shared_arcs import shared_arcs
from nearpix.retrieval.measures import MEASURES, spaces
from nearpix.retrieval.measures.sets.mirrored import MirroredSets

CORNERS = {
    "flag": [(70, 40), (190, 70), (90, 110), (90, 200), (70, 200)],
    "ell": [(60, 50), (110, 50), (110, 150), (190, 150), (190, 190), (60, 190)],
    "arrow": [(40, 105), (140, 105), (140, 70), (205, 120), (140, 170), (140, 135), (40, 135)],
    "wedge": [(50, 180), (200, 160), (90, 50)],
}


def drawn(name, ink="black", ground="white", mode="RGB", **pen):
    image = Image.new(mode, (240, 240), ground)
    ImageDraw.Draw(image).polygon(CORNERS[name], **(pen or {"fill": ink}))
    return image


def turned(image, angle):
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=True, fillcolor="white")


def tight(image):
    return image.crop(ImageOps.invert(image).getbbox())


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def speckled(image):
    random = np.random.default_rng(0)
    values = np.asarray(image) + random.normal(0, 12, (240, 240, 1))
    values[random.random((240, 240)) < 0.003] = 0
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def near(a, b, measure="modified-hausdorff"):
    return compare(a, b, probes="shape", measures=[measure])[measure]


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawings")
    for name in CORNERS:
        (root / name).mkdir()
        for i in range(3):
            image = turned(drawn(name), 17 + 70 * i)
            (ImageOps.mirror(image) if i % 2 else image).save(root / name / f"{i}.png")
    return root


@pytest.fixture(scope="module")
def archive(drawings, tmp_path_factory):
    archive = Archive(tmp_path_factory.mktemp("shapes") / "index")
    archive.ingest(drawings, probes="classic")
    return archive


def kinds(results):
    return [result.path.parent.name for result in results]


CHANGES = {
    "turned": lambda name: turned(drawn(name), 131),
    "mirrored": lambda name: ImageOps.mirror(drawn(name)),
    "small": lambda name: drawn(name).resize((80, 80)),
    "large": lambda name: drawn(name).resize((1100, 1100)),
    "in a wide margin": lambda name: ImageOps.expand(drawn(name), (300, 20, 0, 90), "white"),
    "touching every side": lambda name: tight(turned(drawn(name), 25)),
    "lying along one side": lambda name: ImageOps.expand(tight(drawn(name)), (0, 9, 9, 9), "white"),
    "faint": lambda name: drawn(name, (225, 225, 225)),
    "red on an equally bright green": lambda name: drawn(name, (255, 0, 0), (0, 130, 0)),
    "a line drawing": lambda name: drawn(name, outline="black", width=1),
    "black on clear": lambda name: saved(drawn(name, "black", (0, 0, 0, 0), "RGBA")),
    "white on clear": lambda name: saved(drawn(name, "white", (0, 0, 0, 0), "RGBA")),
    "a poor JPEG": lambda name: saved(drawn(name), "JPEG", quality=8),
    "speckled": lambda name: speckled(drawn(name)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_drawing_finds_its_own_kind(archive, change):
    for name in CORNERS:
        assert kinds(archive.query(CHANGES[change](name), probes="shape", top=3)) == [name] * 3


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_sees_through_a_turn_and_a_mirror(archive, measure):
    for context in (False, True):
        found = archive.query(
            drawn("flag"), probes="shape", measure=measure, context=context, top=4
        )
        assert kinds(found)[:3] == ["flag"] * 3
        assert found[2].nearness > found[3].nearness


def test_swapping_ink_for_ground_changes_no_byte():
    image = turned(drawn("flag"), 20)
    assert describe(image)["shape"].tobytes() == describe(ImageOps.invert(image))["shape"].tobytes()


def test_holes_and_the_layout_of_blobs_count():
    def discs(*circles):
        image = Image.new("RGB", (240, 240), "white")
        for x, y, radius, colour in circles:
            ImageDraw.Draw(image).circle((x, y), radius, colour)
        return image

    images = [
        discs((120, 120, 90, "black")),
        discs((120, 120, 90, "black"), (120, 120, 50, "white")),
        discs(*((x, 120, 22, "black") for x in (40, 120, 200))),
        discs(*((x, y, 22, "black") for x, y in ((60, 170), (180, 170), (120, 66)))),
    ]
    table = np.array([[near(turned(a, 40), b) for b in images] for a in images])
    assert table.argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 300), (900, 2), (40, 40)])
@pytest.mark.parametrize("share", [0, 0.002, 0.5])
@pytest.mark.filterwarnings("error")
def test_any_pixels_have_a_description(size, share):
    pixels = 255 * (np.random.default_rng(1).random(size) < share).astype(np.uint8)
    assert near(pixels, pixels) == 1
    assert 0 < near(pixels, drawn("flag")) < 0.7


def test_blank_images_are_alike_and_a_photo_is_like_itself_turned():
    assert near(Image.new("RGB", (50, 90), "red"), Image.new("RGB", (64, 64), "white")) == 1
    photo, other = (crop(name, 0) for name in list(PHOTOS)[:2])
    assert near(photo, photo.transpose(Image.Transpose.ROTATE_90)) > near(photo, other) + 0.1


@given(st.integers(0, 10**6), st.integers(1, 20))
def test_nearest_agrees_with_trying_both_ways_round(seed, images):
    random = np.random.default_rng(seed)
    even, odd = (random.integers(-127, 128, (images + 1, 5, n)).astype("i1") for n in (4, 3))
    found = MirroredSets(even[:1], odd[:1]).nearest(MirroredSets(even[1:], odd[1:]))
    for i in range(images):
        x = np.hstack([even[0], odd[0]])
        ways = [cdist(x, np.hstack([even[i + 1], s * odd[i + 1]])) / STEPS for s in (1, -1)]
        best = min(ways, key=lambda d: max(d.min(axis=0).mean(), d.min(axis=1).mean()))
        np.testing.assert_allclose(found[0][i], best.min(axis=1), rtol=1e-5)
        np.testing.assert_allclose(found[1][i], best.min(axis=0), rtol=1e-5)


def test_outlines_are_traced_on_demand_once_and_forgotten(drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "cache"))
    traced, real = [], shape.describe
    monkeypatch.setattr(shape, "describe", lambda picture: traced.append(1) or real(picture))
    root, archive = shutil.copytree(drawings, tmp_path / "drawings"), Archive()
    archive.ingest(root, probes="classic")
    archive.query(root / "ell/0.png")
    assert not traced
    archive.query(root / "ell/0.png", probes="shape")
    turned(drawn("ell"), 5).save(root / "ell/new.png")
    (root / "ell/1.png").unlink()
    archive.ingest()
    found = Archive().query(root / "ell/0.png", probes="shape", top=3)
    assert {result.path.name for result in found} == {"0.png", "2.png", "new.png"}
    assert len(traced) == 13
    assert not archive.check().problems
    archive.forget(root)
    assert not list(folders.cached_indexes().glob("*/*.npy"))
    assert not list(archive.folder.glob("*/shape/*.bin"))


def test_thumbnails_stand_in_for_files_that_are_gone(drawings, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "cache"))
    root, archive = shutil.copytree(drawings, tmp_path / "drawings"), Archive()
    archive.ingest(root, probes="classic")
    away = root.rename(tmp_path / "away")
    assert kinds(archive.query(drawn("arrow"), probes="shape", top=3)) == ["arrow"] * 3
    assert "12 images are gone or changed" in caplog.text
    assert not list(folders.cached_indexes().glob("*/*.npy"))
    away.rename(root)
    best = Archive().query(drawn("arrow"), probes="shape")[0]
    assert best.nearness == pytest.approx(near(drawn("arrow"), best.path))
    assert len(list(folders.cached_indexes().glob("*/*.npy"))) == 12


def test_links_hold_the_nearness_of_the_sets(archive):
    images = archive.galleries.current(spaces.SHAPE).source
    links = images.snapshot.links
    expected = sorted(near(images.path(0), images.path(row)) for row in range(1, 12))[::-1]
    np.testing.assert_allclose(links.cosines[0, :11], expected, rtol=1e-5)


def test_an_exported_vector_finds_its_kind(archive, tmp_path):
    assert archive.export(tmp_path / "out.npz", "shape") == 12
    with np.load(tmp_path / "out.npz") as arrays:
        found = archive.query(vector=arrays["vector"][0], probes="shape", top=3)
    assert kinds(found) == ["arrow"] * 3


def test_eval_scores_shape(drawings):
    (scores,) = evaluate(drawings, Plan(probes=["shape"])).scores
    assert (scores.system.name, scores.summary()["map"]) == ("shape default", 1)


def test_only_like_arcs_are_drawn_in_colour():
    flag, same, other = drawn("flag"), ImageOps.mirror(turned(drawn("flag"), 50)), drawn("wedge")
    assert (shared_arcs(describe(flag), describe(same), None)[1] >= 0).all()
    coloured = [
        np.count_nonzero(
            np.ptp(np.asarray(pairs.draw_shared(flag, b, probes="shape")), axis=2) > 99
        )
        for b in (same, other)
    ]
    assert coloured[0] > 5 * coloured[1]


def test_an_index_may_be_empty_and_each_page_has_its_own_outline(tmp_path):
    (root := tmp_path / "pages").mkdir()
    drawn("ell").save(root / "gone.png")
    (archive := Archive()).ingest(root, probes="classic")
    archive.forget(root)
    assert not len(archive.query(drawn("ell"), probes="shape"))
    first, *others = map(drawn, CORNERS)
    first.save(root / "all.tif", save_all=True, append_images=others)
    (root / "gone.png").unlink()
    archive.ingest(root)
    found = [archive.query(turned(drawn(name), 30), probes="shape")[0] for name in CORNERS]
    assert [result.page for result in found] == [1, 2, 3, 4]
