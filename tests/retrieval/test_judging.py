"""Pairs of files: what one is to the other."""

import dataclasses
import io
import json

import numpy as np
import pytest
from pair_files import (
    assert_kept,
    disc,
    font,
    from_camera,
    kinds,
    noisy,
    page,
    photo,
    scaled,
)
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from PIL.ExifTags import Base
from skimage import data
from support import saved

from nearpix.eval.benchmarks import alterations
from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval.duplicates import judging
from nearpix.retrieval.sources.formats import ImageError


def altered(table, name, subject, examine):
    original = jpeg(photo(subject), 92)
    made, _ = alterations.file_of(
        table[name], Image.open(io.BytesIO(original)), np.random.default_rng(1)
    )
    return examine(original), examine(made)


@pytest.mark.parametrize("subject", ["coffee", "astronaut"])
@pytest.mark.parametrize("name", [*alterations.COPIES, *alterations.EDITS])
def test_copies_and_edits_are_told_and_lose_to_the_original(name, subject, examine):
    original, made = altered(alterations.COPIES | alterations.EDITS, name, subject, examine)
    assert judging.kind(original, made).kind == ("copy" if name in alterations.COPIES else "edit")
    assert_kept(original, made)


@pytest.mark.parametrize("name", alterations.VARIANTS)
def test_a_variant_is_one_whichever_is_kept(name, examine):
    assert kinds(*altered(alterations.VARIANTS, name, "chelsea", examine)) == ("variant",) * 2


@pytest.mark.parametrize("name", ["smaller", "cropped", "grey", "cut short", "dithered GIF"])
def test_a_file_that_shows_more_than_its_keeper_is_a_variant(name, examine):
    original, made = altered(alterations.COPIES | alterations.EDITS, name, "coffee", examine)
    assert judging.kind(made, original).kind == "variant"


@pytest.mark.parametrize(("quality", "scale"), [(90, 1), (60, 1), (85, 0.75)])
@pytest.mark.parametrize("lines", [0, 40])
def test_one_digit_in_small_print_makes_a_variant(lines, quality, scale, examine):
    original = examine(page(8, lines=lines))
    same, changed = (examine(jpeg(scaled(page(d, lines=lines), scale), quality)) for d in (8, 6))
    assert judging.kind(original, same).kind == "copy"
    verdict = judging.kind(original, changed)
    assert (verdict.kind, verdict.how) == ("variant", "differs in one place")
    left, top, width, height = verdict.box
    assert left < 0.745 < left + width < left + 0.1 and top < 50 / 1754 < top + height


def test_a_blink_in_a_large_photo_makes_a_variant(examine):
    crowd = Image.fromarray(np.tile(data.astronaut(), (6, 8, 1)))
    blink = crowd.copy()
    ImageDraw.Draw(blink).ellipse((2048 + 196, 1024 + 97, 2048 + 212, 1024 + 105), (205, 165, 140))
    verdict = judging.kind(examine(crowd), examine(blink))
    assert verdict.kind == "variant" and verdict.box[0] == pytest.approx(2244 / 4096, abs=0.02)


PLAIN = {
    "gradient": lambda: ImageOps.colorize(Image.linear_gradient("L"), "navy", "orange"),
    "disc": disc,
    "blank": lambda: Image.new("RGB", (300, 200), "teal"),
    "dark": lambda: photo().point(lambda value: value * 0.05),
    "fog": lambda: photo("rocket").point(lambda value: value * 0.08 + 190),
    "blurred": lambda: photo("chelsea").filter(ImageFilter.GaussianBlur(12)),
    "strip": lambda: Image.fromarray(np.tile(np.asarray(photo())[:, :100], (8, 1, 1))),
    "page": lambda: page(1, (800, 600), lines=14),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_picture_has_copies_too(name, examine):
    image = noisy(PLAIN[name](), 1)
    original, half = examine(image), examine(jpeg(scaled(image, 0.5), 80))
    assert judging.kind(original, half) == judging.Verdict("copy", "smaller")
    assert_kept(original, half)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (disc(), disc((20, 40, 200))),
        (disc("pink"), disc("lightblue")),
        (disc(), disc(left=170)),
        (disc("white", 150, "black"), disc("white", 153, "black")),
        (Image.new("RGB", (90, 60), "teal"), Image.new("RGB", (90, 60), "olive")),
        (photo(), photo("chelsea")),
        (photo(), Image.merge("RGB", photo().split()[::-1])),
        (photo().crop((0, 0, 340, 240)), photo().crop((8, 0, 348, 240))),
        (Image.new("RGB", (1, 1), "red"), photo()),
        (noisy(photo("rocket"), 3, 1), noisy(photo("rocket"), 3, 2)),
    ],
    ids=[
        "paint",
        "pale",
        "moved",
        "nudged",
        "blanks",
        "unrelated",
        "hues",
        "panned",
        "dot",
        "tripod",
    ],
)
def test_other_pictures_are_variants(a, b, examine):
    a, b = examine(a), examine(b)
    assert kinds(a, b) == ("variant", "variant")
    assert judging.better(a, b)[0] == -judging.better(b, a)[0]


def test_toning_hides_no_mark(examine):
    marked = ImageEnhance.Brightness(photo()).enhance(0.8)
    ImageDraw.Draw(marked, "RGBA").text((30, 30), "proof", (255, 255, 255, 60), font(22))
    assert kinds(examine(photo()), examine(marked)) == ("variant", "variant")


def test_a_grey_page_is_no_edit_of_one_with_a_highlight(examine):
    clean = page(1, (800, 600), lines=14).convert("RGB")
    marked = np.array(clean)
    marked[88:112, 60:300, 2] //= 3
    assert kinds(examine(Image.fromarray(marked)), examine(clean)) == ("variant", "variant")


@pytest.mark.parametrize(
    "tags",
    [
        {"DateTimeOriginal": "2020:01:02 03:04:06"},
        {"SubsecTimeOriginal": "75"},
        {"ExposureTime": 0.02},
    ],
)
def test_tags_prove_another_shot(tags, examine):
    first = examine(from_camera(photo(), SubsecTimeOriginal="25"))
    assert judging.kind(first, examine(from_camera(photo(), **tags))).how == "another shot"
    assert (
        judging.kind(first, examine(from_camera(photo(), SubsecTimeOriginal="250"))).kind == "copy"
    )


def test_a_caption_on_a_border_makes_a_variant(examine):
    framed = ImageOps.expand(photo(), 30, "white")
    ImageDraw.Draw(framed).text((40, 278), "Rome, 1998", "grey", font(11))
    assert kinds(examine(photo()), examine(framed)) == ("variant", "variant")


def test_a_file_cut_short_must_agree_in_what_it_has(examine):
    marked = photo().copy()
    ImageDraw.Draw(marked).text((30, 10), "draft", "white", font(14))
    whole, cut = examine(photo()), examine(jpeg(marked)[:14_000])
    assert cut.traits.cut_short and judging.kind(whole, cut).kind == "variant"


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_the_missing_part_is_not_taken_for_a_plain_margin(orientation, examine):
    (exif := Image.Exif())[Base.Orientation] = orientation
    made = saved(ImageOps.expand(photo(), (0, 200, 0, 0), "white"), "JPEG", exif=exif)
    assert judging.kind(examine(made), examine(made[:-3000])) == judging.Verdict(
        "copy", "cut short"
    )


def test_a_good_file_is_no_copy_of_a_poor_one(examine):
    assert kinds(examine(photo()), examine(jpeg(photo(), 8))) == ("copy", "variant")


def test_an_animation_is_no_copy_of_its_first_frame(examine):
    moving = saved(disc(), "GIF", save_all=True, append_images=[disc(left=9)], duration=2000)
    assert kinds(examine(saved(disc())), examine(moving)) == ("variant", "variant")


def test_traits_and_verdicts_survive_json(examine):
    a, b = examine(from_camera(photo())), examine(saved(photo().rotate(180).quantize(), "GIF"))
    for one in (a.traits, b.traits, judging.kind(a, b)):
        assert type(one)(**json.loads(json.dumps(dataclasses.asdict(one)))) == one
    with pytest.raises(ImageError):
        examine(b"no picture")


def test_a_tint_is_an_edit_of_a_grey_photo(examine):
    grey = photo().convert("L")
    tinted = ImageOps.colorize(grey, "black", "white", (140, 126, 110))
    assert judging.kind(examine(grey), examine(tinted)) == judging.Verdict("edit", "toned")


@pytest.mark.parametrize("subject", ["coffee", "astronaut", "chelsea", "rocket"])
def test_faint_noise_of_its_own_makes_another_shot(subject, examine):
    first, second = (jpeg(noisy(photo(subject), 3, seed), 92) for seed in (1, 2))
    assert judging.kind(examine(first), examine(second)).how == "another shot"
    for quality in (95, 85, 60):
        again = jpeg(Image.open(io.BytesIO(first)), quality)
        assert judging.kind(examine(first), examine(again)).kind == "copy"


def test_a_gifs_palette_is_its_own_colours(examine):
    gif = examine(saved(photo().quantize(method=Image.Quantize.MEDIANCUT), "GIF"))
    assert np.array_equal(gif.palette.convert("RGB"), gif.rgb)
