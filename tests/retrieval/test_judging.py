"""Pairs of files: what one is to the other, and which is kept."""

import dataclasses
import io
import json
from functools import cache

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from PIL.ExifTags import IFD, Base
from skimage import data

from nearpix.eval.benchmarks import alterations
from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval.duplicates import judging
from nearpix.retrieval.sources.formats import ImageError

font = ImageFont.load_default


@cache
def photo(name="coffee"):
    return ImageOps.contain(Image.fromarray(getattr(data, name)()).convert("RGB"), (360, 360))


def saved(image, form="PNG", **options):
    image.save(file := io.BytesIO(), form, **({"compress_level": 1} | options))
    return file.getvalue()


def scaled(image, scale, method=Image.LANCZOS):
    return image.resize((round(image.width * scale), round(image.height * scale)), method)


def noisy(image, sigma, seed=0):
    values = np.asarray(image) + np.random.default_rng(seed).normal(0, sigma, np.shape(image))
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def from_camera(image, **tags):
    exif = Image.Exif()
    exif[Base.Make] = "Maker"
    tags = {"DateTimeOriginal": "2020:01:02 03:04:05", "ExposureTime": 0.01} | tags
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    return saved(image, "JPEG", quality=88, exif=exif)


@pytest.fixture
def examine(tmp_path):
    def examined(made, suffix=".img"):
        path = tmp_path / f"file{suffix}"
        path.write_bytes(made if isinstance(made, bytes) else jpeg(made))
        return judging.examine(path)

    return examined


def kinds(a, b):
    return judging.kind(a, b).kind, judging.kind(b, a).kind


def assert_kept(keeper, other, reason=""):
    sign, why = judging.better(keeper, other)
    assert (sign, reason in why) == (1, True), why
    assert judging.better(other, keeper) == (-1, why)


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


def page(digit, size=(1240, 1754), letters=17, lines=40):
    """By default, A4 at 150 dpi in 8 points."""
    image = Image.new("L", size, 245)
    draw, random = ImageDraw.Draw(image), np.random.default_rng(0)
    for line in range(lines):
        words = "".join(random.choice(list("etaoin shrdlu 0123456789"), 70))
        draw.text((60, 90 + 2 * letters * line), words, 20, font(letters))
    draw.text((size[0] * 0.7, 40), f"Total 1{digit}4.50", 20, font(letters))
    return image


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


def disc(colour=(200, 20, 40), left=150, ground="white"):
    image = Image.new("RGB", (600, 450), ground)
    ImageDraw.Draw(image).ellipse((left, 100, left + 250, 350), colour)
    return image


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


def test_the_camera_file_is_kept_unless_it_shows_less(examine):
    made = from_camera(photo())
    shown = Image.open(io.BytesIO(made))
    for other in (saved(shown), jpeg(shown, 97), scaled(shown, 2)):
        assert_kept(examine(made), examine(other), "camera")
    for lesser in (scaled(photo(), 0.5), photo().convert("L"), photo().crop((30, 20, 330, 220))):
        assert_kept(examine(photo()), examine(from_camera(lesser)))


def test_the_clean_picture_is_kept_over_a_watermarked_one(examine):
    marked = photo("rocket").copy()
    ImageDraw.Draw(marked).text((30, 30), "SAMPLE", "white", font(30))
    assert_kept(examine(jpeg(photo("rocket"), 80)), examine(saved(marked)), "mark")


def test_a_photo_is_kept_over_a_screenshot_of_it(examine):
    screen = ImageOps.pad(photo(), (400, 860))
    ImageDraw.Draw(screen).text((20, 10), "9:41", "white", font(16))
    original, screen = examine(photo()), examine(saved(screen))
    assert kinds(original, screen) == ("variant", "variant")
    assert_kept(original, screen)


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


def test_depth_and_transparency_are_not_lost(examine):
    grey = photo().convert("L")
    tifffile.imwrite(scan := io.BytesIO(), np.asarray(grey).astype(np.uint16) * 4)
    clear = disc().convert("RGBA")
    clear.putalpha(disc("white", ground="black").convert("L"))
    for rich, poor in ((scan.getvalue(), saved(grey)), (saved(clear), saved(disc()))):
        rich, poor = examine(rich), examine(poor)
        assert kinds(rich, poor) == ("copy", "variant")
        assert_kept(rich, poor)


def test_a_raw_is_kept_over_a_jpeg_of_its_picture(examine):
    linear = (np.asarray(photo()) / 255) ** 2.2 * 65535
    mosaic = linear[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear[::2, ::2, 0], linear[1::2, 1::2, 2]
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    to_camera = 3240, -1537, -499, -969, 1876, 42, 56, -204, 1057
    tags += [(50721, "2i", 9, [part for value in to_camera for part in (value, 1000)])]
    tags += [(50728, "2I", 3, (1,) * 6), (50717, "I", 1, 65535)]
    tifffile.imwrite(file := io.BytesIO(), mosaic.astype("u2"), photometric="cfa", extratags=tags)
    raw, developed = examine(file.getvalue(), ".dng"), examine(from_camera(photo()))
    assert kinds(raw, developed) == ("edit", "variant"), judging.kind(raw, developed)
    assert_kept(raw, developed, "RAW")


def test_an_animation_is_no_copy_of_its_first_frame(examine):
    moving = saved(disc(), "GIF", save_all=True, append_images=[disc(left=9)], duration=2000)
    assert kinds(examine(saved(disc())), examine(moving)) == ("variant", "variant")


def test_sharpness_orders_a_burst_whatever_the_exposure(examine):
    shaken = noisy(photo().filter(ImageFilter.BoxBlur((2, 0))), 3)
    dim = noisy(ImageEnhance.Brightness(photo()).enhance(0.6), 3)
    assert examine(dim).traits.sharpness > examine(shaken).traits.sharpness


def test_traits_and_verdicts_survive_json(examine):
    a, b = examine(from_camera(photo())), examine(saved(photo().rotate(180).quantize(), "GIF"))
    for one in (a.traits, b.traits, judging.kind(a, b)):
        assert type(one)(**json.loads(json.dumps(dataclasses.asdict(one)))) == one
    with pytest.raises(ImageError):
        examine(b"no picture")


def meme(image, ground="white", gap=20):
    made = Image.new("RGB", (image.width, image.height + 70), ground)
    made.paste(image, (0, 70))
    ImageDraw.Draw(made).text((8, 70 - gap), "When the tests pass at last", "grey", font(26), "lb")
    return made


def in_a_feed(image):
    """Bars of several colours lie right against the photo."""
    screen = Image.new("RGB", (image.width + 120, image.height + 260), "white")
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, screen.width, 130), "navy")
    draw.rectangle((0, 200, 60, screen.height), "silver")
    for top, ink in ((20, "white"), (screen.height - 110, "black"), (screen.height - 60, "black")):
        draw.text((70, top), "Liked by Ada and 12 others", ink, font(24))
    screen.paste(image, (60, 100))
    return screen


@pytest.mark.parametrize("subject", ["coffee", "on white"])
@pytest.mark.parametrize("around", [meme, lambda image: meme(image, gap=2), in_a_feed])
def test_a_photo_is_no_crop_of_a_meme_or_a_screenshot(around, subject, examine):
    image = photo() if subject == "coffee" else ImageOps.expand(photo(), 12, "white")
    original, made = examine(image), examine(around(image))
    assert kinds(original, made) == ("variant", "variant")
    assert_kept(original, made, "around it")


def test_a_crop_of_a_page_or_of_a_thing_on_white_is_an_edit(examine):
    thing = ImageOps.expand(photo(), 90, "white")
    for whole in (page(1, (800, 600), lines=14), thing):
        whole, cropped = examine(whole), examine(whole.crop((110, 100, 500, 400)))
        assert judging.kind(whole, cropped) == judging.Verdict("edit", "cropped")
        assert_kept(whole, cropped)


def test_what_a_file_holds_besides_its_picture_is_not_lost(examine):
    still, clip = jpeg(photo(), 90), np.random.default_rng(0).bytes(5000)
    video = b"\0\0\0\x18ftypmp42" + clip
    depth = b"http://ns.adobe.com/xmp/extension/\0" + clip
    stereo = saved(photo(), "MPO", quality=90, save_all=True, append_images=[photo("rocket")])
    in_xmp = still[:2] + b"\xff\xe1" + (len(depth) + 2).to_bytes(2, "big") + depth + still[2:]
    bare = examine(still)
    for made in (still + video, stereo, in_xmp, saved(photo()) + video):
        rich = examine(made)
        assert judging.kind(bare, rich).kind == "variant"
        assert_kept(rich, bare, "also holds")
    moving = examine(still + video)
    assert kinds(moving, examine(still + video[::-1])) == ("variant", "variant")
    assert kinds(moving, examine(jpeg(photo(), 80) + video))[0] == "copy"
    assert kinds(bare, examine(still + bytes(9000))) == ("copy", "copy")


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
