"""Pairs of files: which is kept, so that nothing is lost."""

import io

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
from still_files import dng, tiff
from support import saved

from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval.duplicates import judging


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


def test_depth_and_transparency_are_not_lost(examine):
    grey = photo().convert("L")
    scan = tiff(np.asarray(grey).astype(np.uint16) * 4)
    clear = disc().convert("RGBA")
    clear.putalpha(disc("white", ground="black").convert("L"))
    for rich, poor in ((scan, saved(grey)), (saved(clear), saved(disc()))):
        rich, poor = examine(rich), examine(poor)
        assert kinds(rich, poor) == ("copy", "variant")
        assert_kept(rich, poor)


def test_a_raw_is_kept_over_a_jpeg_of_its_picture(examine):
    raw, developed = examine(dng(np.asarray(photo())), ".dng"), examine(from_camera(photo()))
    assert kinds(raw, developed) == ("edit", "variant"), judging.kind(raw, developed)
    assert_kept(raw, developed, "RAW")


def test_sharpness_orders_a_burst_whatever_the_exposure(examine):
    shaken = noisy(photo().filter(ImageFilter.BoxBlur((2, 0))), 3)
    dim = noisy(ImageEnhance.Brightness(photo()).enhance(0.6), 3)
    assert examine(dim).traits.sharpness > examine(shaken).traits.sharpness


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
