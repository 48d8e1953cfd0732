"""Which frames of a video or an animation are chosen, and how they are read."""

import io
import socket
import struct
import sys
from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import RATE, distance, film, held, panning
from PIL import Image, ImageEnhance, ImageOps
from support import drawing

from nearpix.retrieval.sources import admission, animation, items, shots, video
from nearpix.retrieval.sources.decoding import WORKING_PIXELS, from_pillow
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError

BLACK = Image.new("RGB", (160, 120))


def read(source, name=""):
    metadata, found, notes = items.read(source, name)
    return metadata, list(found), notes


def moments(source):
    return [item.seconds for item in read(source)[1]]


def again(source, item):
    return items.picture_at(source, "", None, item.seconds, WORKING_PIXELS)


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        ("mp4", "libx264", {}),
        ("mp4", "libx264", {"x264-params": "keyint=10:scenecut=0:bframes=0"}),
        ("mp4", "libx264", {"x264-params": "keyint=33:scenecut=0:open-gop=1"}),
        ("mov", "libx265", {"x265-params": "keyint=33:log-level=none"}),
        ("mkv", "libx264", {"g": "1"}),
        ("m2ts", "libx264", {"g": "40"}),
        ("webm", "libvpx-vp9", {"deadline": "realtime"}),
        ("avi", "mpeg4", {"bf": "2"}),
        ("mpg", "mpeg2video", {"bf": "2"}),
        ("wmv", "wmv2", {}),
        ("flv", "flv", {}),
    ],
)
def test_each_shot_has_frames_that_can_be_found_again(tmp_path, suffix, codec, options):
    images = held(1, 4) + panning(2, 12) + held(3, 4)
    file = film(tmp_path / f"a.{suffix}", images, codec, options)
    metadata, found, notes = read(file)
    times = [item.seconds for item in found]
    assert (metadata.kind, notes) == ("video", [])
    assert (sum(t < 4 for t in times), sum(t >= 16 for t in times)) == (1, 1)
    assert 3 <= len(times) - 2 <= 8
    assert np.diff(times[1:]).max() <= shots.EVERY_SECONDS + 0.4  # Three B-frames are skipped.
    for item in found:
        # AVI stores no times of showing, so its frames may be named a little early or late.
        near = images[max(round(item.seconds * RATE) - 3, 0) :][:7] if suffix == "avi" else []
        shown = near or [images[round(item.seconds * RATE)]]
        assert min(distance(item.picture.image, image) for image in shown) < 8
        assert distance(again(file, item).image, item.picture.image) < 1


def test_black_fades_and_repeats_are_passed_over(tmp_path):
    fade = [ImageEnhance.Brightness(drawing(1)).enhance(n / 20) for n in range(20)]
    images = [BLACK] * 10 + fade + held(1, 9) + fade[::-1] + held(2, 5) + held(1, 5) + [BLACK] * 40
    *first, second = read(film(tmp_path / "a.mp4", images))[1]
    assert len(first) in (1, 2)  # The end of the fade, and then perhaps the full light.
    assert max(distance(item.picture.image, drawing(1)) for item in first) < 12
    assert (second.seconds, distance(second.picture.image, drawing(2)) < 8) == (14, True)
    assert moments(film(tmp_path / "black.mp4", [BLACK] * 80)) == [0]


def test_a_screen_that_changes_in_bursts(tmp_path):
    images = [drawing(seed) for seed in (1, 2, 3, 4)]
    options = {"x264-params": "keyint=3:scenecut=0:bframes=0"}
    file = film(tmp_path / "a.mp4", images, options=options, ticks=[0, 100, 101, 200])
    assert {0, 10.1, 20} <= set(moments(file))


def test_tags_in_an_old_encoding_cost_nothing(tmp_path):
    data = film(tmp_path / "a.avi", held(1, 1), "mpeg4", tags={"title": "cafe"}).read_bytes()
    assert moments(data.replace(b"cafe", b"caf\xe9")) == [0]


def glimpses(images, step):
    for number, image in enumerate(images):
        picture = from_pillow(image)
        yield shots.Glimpse(number * step, shots.sketch(picture), lambda p=picture: p)


def test_a_still_and_noisy_hour_is_one_item():
    noise = np.random.default_rng(0).normal(0, 5, (360, 120, 160, 3))
    images = map(Image.fromarray, (np.asarray(drawing(1)) + noise).clip(0, 255).astype(np.uint8))
    assert len(list(shots.choose(glimpses(images, 10), []))) == 1


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(4, 12)), min_size=1, max_size=6))
def test_each_distinct_shot_is_chosen_once(cuts):
    images = [drawing(seed) for seed, length in cuts for _ in range(length)]
    chosen = [item.picture.image.tobytes() for item in shots.choose(glimpses(images, 1), [])]
    assert chosen == list(dict.fromkeys(image.tobytes() for image in images))


@pytest.mark.parametrize(("limit", "value"), [("MAX_ITEMS", 2), ("MAX_SECONDS", 7)])
def test_what_a_limit_cuts_is_noted(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(shots, limit, value)
    _, found, (note,) = read(film(tmp_path / "a.mp4", held(1, 4) + held(2, 4) + held(3, 4)))
    assert (len(found), "only its first 0:00:0" in note) == (2, True)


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


def test_what_a_video_says_of_itself(tmp_path):
    def said(name, tags, **container):
        return read(film(tmp_path / name, held(1, 0.1), tags=tags, **container))[0]

    utc = {"creation_time": "2019-06-01T22:30:00Z"}
    apple = {
        "creationdate": "2019-06-02T00:30:00+0200",
        "location.ISO6709": "+48.8577-002.2950+035.000/",
        "make": "Apple",
        "model": "iPhone 8",
    }
    tags = utc | {f"com.apple.quicktime.{name}": value for name, value in apple.items()}
    local = said("a.mov", tags, container_options={"movflags": "use_metadata_tags"})
    assert local[:6] == (
        "video", datetime(2019, 6, 2, 0, 30), "Apple iPhone 8", None, 48.8577, -2.295
    )  # fmt: skip
    android = said("a.mp4", utc | {"location": "-33.8500+151.2000/"})
    assert android.taken == datetime(2019, 6, 1, 22, 30)
    assert (android.latitude, android.longitude) == pytest.approx((-33.85, 151.2), abs=1e-3)
    assert set(said("b.mp4", {"location": "+00.0000+000.0000/"})[1:]) == {None}


def test_the_content_decides_and_not_the_name(tmp_path):
    import pillow_heif

    assert read(film(tmp_path / "a.jpg", held(1, 1), format="mp4"), "a.jpg")[0].kind == "video"
    pillow_heif.from_pillow(drawing(1)).save(tmp_path / "HEIC.mov")
    for kind in ("JPEG", "AVIF", "GIF", "WEBP", "PNG"):
        drawing(1).save(tmp_path / f"{kind}.mov", kind)
    for file in tmp_path.glob("*.mov"):
        metadata, (item,), _ = read(items.fetch(file), file.name)
        assert (metadata.kind, item.seconds) == ("photo", None)


@pytest.mark.parametrize("cover", [False, True])
def test_sound_alone_is_refused(tmp_path, cover):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        sound = file.add_stream("aac", 8000)
        if cover:
            art = file.add_stream("png")
            art.cctx.width, art.cctx.height, art.cctx.pix_fmt = 160, 120, "rgb24"
            art.disposition = av.stream.Disposition.attached_pic
            file.mux(art.encode(av.VideoFrame.from_image(drawing(1))) + art.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        file.mux(sound.encode(silence) + sound.encode())
    with pytest.raises(ImageError, match=f"no video, only sound{' and cover art' * cover}$"):
        read(tmp_path / "a.mp4")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_that_is_cut_short_gives_what_it_has(tmp_path, suffix):
    options = {"container_options": {"movflags": "faststart"}} if suffix == "mp4" else {}
    data = film(tmp_path / f"a.{suffix}", panning(1, 12), "mpeg4", **options).read_bytes()
    _, found, (note,) = read(data[: len(data) // 2])
    assert found
    assert "cut short: it ends at 0:00:0" in note
    assert note.endswith("of 0:00:12")


def test_a_video_without_its_header_is_refused(tmp_path):
    data = film(tmp_path / "a.mp4", panning(1, 3)).read_bytes()
    with pytest.raises(ImageError, match="damaged or cut short"):
        read(data[: data.index(b"moov") - 4])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "m2ts"])
def test_damage_raises_nothing_but_an_image_error(tmp_path, suffix):
    data = np.fromfile(film(tmp_path / f"a.{suffix}", panning(1, 2)), np.uint8)
    random, readable = np.random.default_rng(0), 0
    for _ in range(40):
        damaged = data.copy()
        damaged[random.integers(16, len(data), 12)] = random.integers(0, 256, 12)
        try:
            readable += bool(read(damaged.tobytes())[1])
        except ImageError:
            continue
    assert readable


def test_frames_over_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 10_000)
    with pytest.raises(ImageError, match="over the limit"):
        read(film(tmp_path / "a.mp4", held(1, 1)))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    file = film(tmp_path / "a.mp4", held(1, 1))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match=r"\[video\]"):
        read(file)


def referring_movie(data, name):
    """A QuickTime movie whose frames are said to lie in the file `name`, in the same folder."""
    path = b"disk:" + name + b"\0" * ((len(name) + 1) % 2)
    alias = bytes(10) + b"\4disk".ljust(28, b"\0") + bytes(12)
    alias += (bytes([len(name)]) + name).ljust(64, b"\0") + bytes(16) + b"\0\1\0\1" + bytes(16)
    alias += struct.pack(">HH", 2, len(path)) + path + b"\xff\xff\0\0"
    start = data.index(b"dref") + 12
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    movie = bytearray(data[:start] + entry + data[start + 12 :])
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = movie.index(box) - 4
        movie[at : at + 4] = (int.from_bytes(movie[at : at + 4]) + len(alias)).to_bytes(4)
    frames = slice(movie.index(b"mdat") + 4, movie.index(b"moov") - 4)
    movie[frames] = bytes(len(movie[frames]))
    return bytes(movie)


def test_no_other_file_and_no_address_is_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "other.ts", held(1, 1))
    other = film(tmp_path / "other.mov", held(1, 1), "mpeg4")
    drawing(1).save("frame1.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n".format
        texts = {
            "local.m3u8": playlist("other.ts"),
            "remote.m3u8": playlist(address),
            "list.mp4": "ffconcat version 1.0\nfile other.ts\n",
            "frame%d.png": "the name alone is a pattern",
            "dash.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period>'
            '<AdaptationSet mimeType="video/mp4"><Representation id="1">'
            f"<BaseURL>{address}</BaseURL></Representation></AdaptationSet></Period></MPD>",
            "call.sdp": f"v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 32\n",
        }
        files = {name: text.encode() for name, text in texts.items()}
        files |= {f"masked-{name}": b"\0\0\0\x08free" + data for name, data in files.items()}
        files["reference.mov"] = referring_movie(other.read_bytes(), b"other.mov")
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
            with pytest.raises(ImageError):
                items.load(tmp_path / name)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    # FFmpeg itself does follow these, so they are fair trials.
    for name, options in (("list.mp4", {}), ("reference.mov", {"enable_drefs": "1"})):
        with av.open(str(tmp_path / name), options=options) as unguarded:
            assert distance(next(unguarded.decode(video=0)).to_image(), drawing(1)) < 6


def animated(kind, images, durations):
    file = io.BytesIO()
    images[0].save(file, kind, save_all=True, append_images=images[1:], duration=durations)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "AVIF"])
def test_an_animation_is_read_as_a_video(kind):
    images = [BLACK, drawing(1), drawing(2), drawing(1), drawing(3)]
    data = animated(kind, images, [200, 500, 4000, 300, 300])
    metadata, found, notes = read(data)
    assert (metadata.kind, notes) == ("video", [])
    assert [item.seconds for item in found] == [0, 0.2, 0.7, 5]
    for item, number in zip(found, (0, 1, 2, 4), strict=True):
        assert distance(item.picture.image, images[number]) < 8
        assert again(data, item).image.tobytes() == item.picture.image.tobytes()


def test_what_is_left_out_of_an_animation_is_noted(monkeypatch):
    data = animated("GIF", [drawing(seed) for seed in range(4)], 4000)
    _, found, (note,) = read(data[:-300])
    assert (len(found), "cut short" in note) == (3, True)
    monkeypatch.setattr(animation, "MAX_FRAMES", 2)
    _, found, (note,) = read(data)
    assert (len(found), "first 2 frames" in note) == (2, True)
    monkeypatch.setattr(animation, "_CANVAS_BYTES", admission.BUDGET_BYTES)
    _, found, (note,) = read(data)
    assert (len(found), "memory" in note) == (1, True)
