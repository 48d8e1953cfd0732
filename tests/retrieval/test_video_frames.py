"""How a video's frames are turned, stretched and coloured."""

from fractions import Fraction

import av
import numpy as np
import pytest
from media import distance, film, held
from PIL import ImageOps
from support import drawing

from nearpix.retrieval.sources import items


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_frame_is_upright(tmp_path, degrees, mirrored):
    file = film(
        tmp_path / "a.mov", held(1, 1), prepare=lambda s: s.set_display_rotation(degrees, mirrored)
    )
    expected = drawing(1).rotate(degrees, expand=True)
    picture = items.load(file)
    assert (picture.width, picture.height) == expected.size
    assert distance(picture.image, ImageOps.mirror(expected) if mirrored else expected) < 5


def test_wide_pixels_are_stretched(tmp_path):
    def widen(stream):
        stream.cctx.sample_aspect_ratio = Fraction(3, 2)

    picture = items.load(film(tmp_path / "a.mp4", held(1, 1), prepare=widen))
    assert picture.image.size == (picture.width, picture.height) == (240, 120)


def flat_film(path, signal, weights, full=False, size=(64, 64), **tags):
    """One colour, whose R'G'B' `signal` is coded in 10 bits by the standards' formulas."""
    luma = np.dot(signal, [weights[0], 1 - sum(weights), weights[1]])
    blue, red = (signal[2] - luma) / (2 - 2 * weights[1]), (signal[0] - luma) / (2 - 2 * weights[0])
    scales, black = ((1023, 1023, 1023), 0) if full else ((876, 896, 896), 64)
    frame = av.VideoFrame(*size, "yuv420p10le")
    codes = np.rint(np.multiply((luma, blue, red), scales) + np.array([black, 512, 512]))
    for plane, code in zip(frame.planes, codes, strict=True):
        plane.update(np.full(plane.buffer_size // 2, code, "<u2").tobytes())

    def tag(stream):
        stream.cctx.pix_fmt = "yuv420p10le"
        for name, value in {"color_range": 1 + full, **tags}.items():
            setattr(stream.cctx, name, value)
            setattr(frame, name, value)

    return np.array(items.load(film(path, [frame], prepare=tag)).image.getpixel((9, 9)))


BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("weights", "matrix", "size"),
    [
        (BT601, 6, (1280, 720)),
        (BT709, 1, (64, 64)),
        (BT2020, 9, (64, 64)),
        (BT601, 2, (64, 64)),
        (BT709, 2, (1280, 720)),
    ],
)
def test_colours_follow_the_range_and_the_matrix(tmp_path, full, weights, matrix, size):
    colour = np.array([220, 40, 90])
    shown = flat_film(tmp_path / "a.mp4", colour / 255, weights, full, size, colorspace=matrix)
    assert shown == pytest.approx(colour, abs=3)


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    luminance = np.dot(nits / 1000, [0.2627, 0.6780, 0.0593])
    scene = nits / 1000 / luminance ** (0.2 / 1.2)
    return np.where(
        scene <= 1 / 12,
        np.sqrt(3 * scene),
        0.17883277 * np.log(np.abs(12 * scene - 0.28466892)) + 0.55991073,
    )


@pytest.mark.parametrize(("transfer", "encode"), [(16, pq), (18, hlg)])
def test_hdr_is_not_washed_out(tmp_path, transfer, encode):
    colour = np.array([180, 60, 90])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * np.dot(to_bt2020, ((colour / 255 + 0.055) / 1.055) ** 2.4)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    shown = flat_film(tmp_path / "a.mp4", encode(nits), BT2020, **tags)
    assert shown == pytest.approx(colour, abs=6)
