"""Geometry for the default ranking, and what `locate` shares with it."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import PHOTOS, draw_files, names, photo

from nearpix.eval.benchmarks import edits
from nearpix.index.catalogue import Catalogue
from nearpix.index.snapshot import Draft
from nearpix.retrieval import Archive, describe
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import geometry, inverted_file, verification
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.search import verified
from nearpix.retrieval.search.examples import identify

ASTRONAUT, CAT, COFFEE, _, BIKE = (photo(name) for name in PHOTOS)


def indexed(folder, **images):
    draw_files(folder / "photos", range(8))
    for name, image in images.items():
        image.save(folder / "photos" / f"{name}.png", compress_level=0)
    archive = Archive(folder / "index")
    archive.ingest(folder / "photos", probes="classic")
    return archive


def matches(archive, image, box=None, without=()):
    """The strength of each verified file, by its stem. Every row counts as near."""
    images = archive.images()
    stems = [images.path(row).stem for row in range(len(images.snapshot))]
    rows, strengths = verified.matches(
        images,
        archive.galleries.inverted_file(),
        identify(images, image, box),
        np.argsort(images.snapshot.keys),
        ~np.isin(stems, without),
    )
    assert ((strengths > 0) & (strengths < 1)).all()
    return {stems[row]: strength for row, strength in zip(rows, strengths, strict=True)}


def beside(left, right, turn):
    scene = Image.new("RGB", (600, 300))
    for place, image in enumerate((left, right)):
        scene.paste(ImageOps.fit(image, (300, 300)), (300 * place, 0))
    return scene.rotate(turn, Image.Resampling.BICUBIC)


def test_an_indexed_query_needs_no_file_no_catalogue_and_no_names(tmp_path, monkeypatch):
    views = {"turned": CAT.rotate(30), "part": CAT.crop((60, 30, 330, 240)), "other": COFFEE}
    archive = indexed(tmp_path / "a", cat=CAT, **views)
    found = matches(archive, tmp_path / "a/photos/cat.png")
    assert found.keys() == {"turned", "part"}
    assert matches(archive, tmp_path / "a/photos/cat.png", without=["part"]).keys() == {"turned"}

    renamed = indexed(tmp_path / "b", z=CAT, **{name[::-1]: one for name, one in views.items()})
    again = matches(renamed, tmp_path / "b/photos/z.png")
    assert [(name[::-1], strength) for name, strength in again.items()] == list(found.items())

    shutil.rmtree(tmp_path / "a/photos")
    monkeypatch.delattr(Catalogue, "_visit")
    assert matches(archive, tmp_path / "a/photos/cat.png") == found


def test_links_do_not_lead_through_what_the_query_does_not_show(tmp_path):
    archive = indexed(tmp_path, both=beside(ASTRONAUT, BIKE, 8), bike=BIKE.rotate(-8))
    assert matches(archive, tmp_path / "photos/bike.png").keys() == {"both"}
    assert matches(archive, ASTRONAUT).keys() == {"both"}
    assert matches(archive, beside(ASTRONAUT, BIKE, 0), box=(0, 0, 290, 300)).keys() == {"both"}
    assert names(archive.locate(ASTRONAUT)) == ["both.png"]


def test_a_view_too_slanted_to_match_is_found_through_one_between(tmp_path):
    def slanted(share):
        return ASTRONAUT.resize((round(400 * share), 400)).rotate(10, expand=True)

    archive = indexed(tmp_path, front=ASTRONAUT, between=slanted(0.55), side=slanted(0.3))
    query = tmp_path / "photos/front.png"
    assert matches(archive, query, without=["between"]) == {}
    assert list(matches(archive, query)) == ["between", "side"]


def test_the_subject_is_stronger_than_a_shared_background(tmp_path):
    def scene(ground, subject, turn):
        ground = ImageOps.fit(ground, (600, 450))
        ground.paste(ImageOps.fit(subject, (260, 240)), (170, 105))
        return ground.rotate(turn, Image.Resampling.BICUBIC)

    archive = indexed(tmp_path, ground=scene(BIKE, CAT, 5), subject=scene(COFFEE, ASTRONAUT, -5))
    assert list(matches(archive, scene(BIKE, ASTRONAUT, 0))) == ["subject", "ground"]


def test_screenshots_match_by_their_photos_and_not_by_their_app(tmp_path):
    random = np.random.default_rng(0)
    screens = {f"screen{n}": edits.in_an_app(photo(name), random) for n, name in enumerate(PHOTOS)}
    archive = indexed(tmp_path, bike=BIKE, **screens)
    for screen in screens:
        path, shown = tmp_path / f"photos/{screen}.png", ["bike"] * (screen == "screen4")
        assert list(matches(archive, path)) == shown
        assert [one.path.stem for one in archive.locate(path, include_self=False)] == shown


def test_a_mirrored_object_is_found_and_outlined(tmp_path):
    archive = indexed(tmp_path, scene=beside(ASTRONAUT, BIKE, 0))
    (found,) = archive.locate(ImageOps.mirror(ASTRONAUT))
    outline = np.array(found.outlines[0]) @ [1, 1j]
    assert geometry.iou(outline, np.array([0, 300, 300 + 300j, 300j])) > 0.9


def test_a_symmetrical_part_does_not_hide_the_mirrored_whole(tmp_path):
    thing = beside(BIKE, CAT, 0)
    thing.paste(ImageOps.mirror(thing.crop((0, 0, 130, 300))), (130, 0))
    archive = indexed(tmp_path, thing=thing)
    (found,) = archive.locate(ImageOps.mirror(thing))
    assert found.score > 0.99


def test_a_small_object_is_found_in_a_large_photo(tmp_path):
    random = np.random.default_rng(0)
    for name in PHOTOS[1:]:
        photo(name, 640).save(tmp_path / name)
    ground = edits.mosaic([tmp_path / name for name in PHOTOS[1:]], random)
    archive = indexed(tmp_path, large=edits.pasted(ground, ASTRONAUT, 0.25, random))
    assert names(archive.locate(ASTRONAUT)) == ["large.png"]
    assert len(describe(ground).keypoints) > 2 * mops.STORED


def test_the_tests_are_capped_however_much_matches(tmp_path, monkeypatch):
    archive = indexed(tmp_path, **{f"frame{turn}": CAT.rotate(turn) for turn in range(1, 16)})
    assert len(matches(archive, CAT)) == 15
    calls, match = [], verification.match
    monkeypatch.setattr(verification, "match", lambda *two: calls.append(1) or match(*two))
    monkeypatch.setattr(verified, "MOST_TESTS", 10)
    assert len(matches(archive, CAT)) == len(calls) == 10


def test_too_little_detail_is_named_only_where_it_is_the_cause(tmp_path, caplog):
    archive = indexed(tmp_path, blank=Image.new("RGB", (90, 90), "white"))
    assert (archive.locate(CAT), "too little detail" in caplog.text) == ([], False)
    assert matches(archive, tmp_path / "photos/blank.png") == {}
    assert archive.locate(Image.linear_gradient("L")) == []
    assert "too little detail" in caplog.text


@pytest.fixture(scope="module")
def records():
    return describe(ASTRONAUT).keypoints


@settings(max_examples=15, deadline=None)
@given(st.lists(st.sets(st.integers(1, 27)), min_size=1, max_size=6))
def test_the_inverted_file_holds_each_image_once_after_any_changes(
    records, tmp_path_factory, states
):
    def own(image):
        return records[10 * image : 10 * image + 4 + image % 6]

    folder, snapshot = tmp_path_factory.mktemp("inverted"), None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inverted_file, "SEGMENT_ROWS", 12)
        patch.setattr(inverted_file, "LIGHT_ROWS", 3)
        # Each state is followed by one with an image more, which a heavy segment does not take.
        for ids in (sorted(one) for state in states for one in (state, state | {0})):
            draft = Draft(folder, snapshot)
            inverted_file.update(
                draft, np.array(ids, np.int64), lambda some: [own(i).tobytes() for i in some]
            )
            file = InvertedFile(snapshot := draft.publish({}))
            for image in ids:
                wanted = Keypoints.of_records(own(image))
                assert file.stored(image).coarse == pytest.approx(wanted.coarse, abs=1e-6)
                voted = file.vote(wanted)[0].tolist()
                assert (voted[0], voted.count(image)) == (image, 1)
