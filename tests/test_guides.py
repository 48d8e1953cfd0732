"""The guides show what the commands really print and draw.

After a change that is meant, write them afresh: uv run python tests/transcripts.py
"""

from types import SimpleNamespace

import pytest
import transcripts
from PIL import Image, ImageDraw

each_guide = pytest.mark.parametrize("guide", transcripts.GUIDES, ids=lambda guide: guide.stem)
TABLE = """\
ranking   mAP      ms  index recall
mine    0.814   0.198         1.000
Found 3 in a.jpg.
"""


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    desk = tmp_path_factory.mktemp("desk").resolve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEARPIX_INDEX", str(desk / "index"))
        return SimpleNamespace(desk=desk, texts=transcripts.replay(desk))


@each_guide
def test_the_transcripts_are_true(replayed, guide):
    assert transcripts.differences(guide.read_text("utf-8"), replayed.texts[guide]) == []


@each_guide
def test_the_pictures_are_true(replayed, guide):
    pictures = list(transcripts.pictures(guide, replayed.desk))
    assert pictures
    assert [
        shown.name for shown, drawn in pictures if not transcripts.look_alike(shown, drawn)
    ] == []


def test_no_guide_or_picture_goes_unchecked(replayed):
    guides = transcripts.GUIDES
    pictures = [
        shown for guide in guides for shown, _ in transcripts.pictures(guide, replayed.desk)
    ]
    assert set(guides[0].parent.iterdir()) == {*guides, *pictures}


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        ("0.814", "0.830", False),
        ("0.198", "126.500", False),
        ("0.814", "0.700", True),
        ("1.000", "0.500", True),
        ("Found 3", "Found 4", True),
        ("a.jpg", "b.jpg", True),
        ("Found 3 in a.jpg.\n", "", True),
    ],
)
def test_only_times_and_rounding_may_differ(old, new, noticed):
    assert bool(transcripts.differences(TABLE, TABLE.replace(old, new))) == noticed


@pytest.mark.parametrize("name", ["words.jpg", "precision-recall.jpg"])
def test_a_picture_whose_contents_have_moved_is_noticed(name, tmp_path):
    shown = transcripts.GUIDES[0].with_name(name)
    picture = Image.open(shown).convert("RGB")
    width, height = picture.size
    picture.paste(picture.crop((width // 2, 30, width - 30, height // 3)), (width // 2, 60))
    picture.save(tmp_path / "moved.png")
    assert not transcripts.look_alike(shown, tmp_path / "moved.png")


@pytest.mark.parametrize(("shift", "noticed"), [(1, False), (2, False), (8, True), (999, True)])
def test_an_outline_may_move_only_by_a_pixel_or_two(shift, noticed, tmp_path):
    for name, left in (("shown.png", 28), ("drawn.png", 28 + shift)):
        picture = Image.new("RGB", (160, 160))
        ImageDraw.Draw(picture).rectangle((left, 28, left + 100, 128), outline="orange", width=4)
        picture.save(tmp_path / name)
    assert transcripts.look_alike(tmp_path / "shown.png", tmp_path / "drawn.png") != noticed
