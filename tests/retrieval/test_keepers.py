"""Which file of a group is kept."""

import os

import pytest
from copy_files import indexed, kinds, put, with_half
from PIL import Image, ImageDraw, ImageOps
from support import PHOTOS, draw_files, photo

from nearpix.index.errors import UsageError
from nearpix.retrieval.duplicates import judging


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
