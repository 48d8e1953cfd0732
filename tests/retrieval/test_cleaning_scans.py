"""Reading the scans that people have as ink and paper, and writing the cleaned pages."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scanned_pages import SIZE, UNCHANGED, page
from skimage.data import page as page_photo
from skimage.filters import threshold_otsu

from nearpix.retrieval import NearpixError, UsageError
from nearpix.retrieval.cleaning import scans, thresholding, writing
from nearpix.retrieval.cleaning.examples import examples_of


def test_otsus_threshold_is_scikit_images():
    values = np.random.default_rng(0).normal([90, 170, 170], 22, (9000, 3)).clip(0, 255).astype(int)
    assert thresholding._otsu(np.bincount(values.ravel(), minlength=256)) == (
        threshold_otsu(values) + 0.5
    )


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_yellowed_paper_in_uneven_light(tmp_path, name, negative):
    text = page(0)[1]
    colours = np.where(text[..., None], (230, 210, 160), (90, 70, 50))
    lit = colours * np.linspace(0.55, 1, SIZE[0])[:, None]
    lit = (lit + np.random.default_rng(0).normal(0, 4, lit.shape)).astype(np.uint8)
    Image.fromarray(~lit if negative else lit).save(tmp_path / name)
    assert np.not_equal(UNCHANGED.clean(tmp_path / name), text ^ negative).mean() < 0.001


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "CMYK", "LA", "I;16", "F"])
def test_every_mode(tmp_path, mode):
    text = page(0)[1]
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
def test_a_tiff_in_which_zero_is_white(tmp_path, kind):
    ink = np.where(page(0)[1], kind(0), ~kind(0))
    tifffile.imwrite(tmp_path / "a.tif", ink, photometric="miniswhite")
    assert np.array_equal(UNCHANGED.clean(tmp_path / "a.tif"), page(0)[1])


def test_a_rare_tiff_is_not_called_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((9, 9, 3)), photometric="rgb")
    with pytest.raises(NearpixError, match="this kind of TIFF"):
        UNCHANGED.clean(tmp_path / "a.tif")


def test_text_in_a_deep_shadow_is_not_blacked_out():
    corner = np.asarray(UNCHANGED.clean(page_photo()))[-70:, :50]
    assert 0.02 < np.mean(~corner) < 0.25


def test_blank_paper_has_no_ink_and_a_wide_black_border_is_no_negative():
    grain = np.random.default_rng(0).normal(200, 6, (300, 300)).astype(np.uint8)
    assert np.all(UNCHANGED.clean(grain))
    framed = np.pad(page(0)[1], 300)
    ink, negative = thresholding.ink_of(np.where(framed, 220, 20).astype(np.uint8))
    assert not negative
    assert np.array_equal(ink, ~framed)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
def test_a_turned_scan_comes_out_upright_with_its_dpi(tmp_path, name, orientation):
    stored = Image.fromarray(page(0)[1][:150, :200]).convert("L")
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


def test_each_page_of_a_tiff_keeps_its_size_and_dpi(tmp_path):
    sheets, path = [page(0)[1], page(1)[1][:300], page(2)[1][:, :333]], tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as file:
        for sheet, dpi in zip(sheets, (300, 200, None), strict=True):
            file.write(255 * sheet.astype(np.uint8), resolution=dpi and (dpi, dpi), metadata=None)
            file.write(np.zeros((8, 8), np.uint8), subfiletype=1, metadata=None)
    UNCHANGED.clean_file(path, tmp_path / "out.tif")
    found = list(scans.pages(tmp_path / "out.tif"))
    assert [one.dpi for one in found] == [(300, 300), (200, 200), None]
    assert all(np.array_equal(~one.ink, sheet) for one, sheet in zip(found, sheets, strict=True))
    assert len(examples_of([(path, tmp_path / "out.tif")])) == 3
    with pytest.raises(NearpixError, match="same number of pages"):
        examples_of([(path, sheets[0])])
    with pytest.raises(NearpixError, match="several pages"):
        UNCHANGED.clean(path)
    with pytest.raises(UsageError, match="several pages"):
        UNCHANGED.clean_file(path, tmp_path / "out.png")
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_scan_that_is_cut_short_is_refused(tmp_path, name):
    image, path = Image.fromarray(page(0)[0]).convert("L"), tmp_path / name
    image.save(path, **({"append_images": [image]} if name == "a.tif" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(NearpixError, match="damaged"):
        UNCHANGED.clean_file(path, tmp_path / "out.tif")
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def cleaned():
        (tmp_path / "out.png").write_text("mine")
        yield Image.new("1", (8, 8))

    with pytest.raises(NearpixError, match="replaces no file"):
        writing.save_pages(cleaned(), tmp_path / "out.png")
    assert (tmp_path / "out.png").read_text() == "mine"
