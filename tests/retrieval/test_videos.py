"""Which frames of a video or an animation are chosen, and what it says of itself."""

import io
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import BLACK, RATE, again, distance, film, held, panning, read
from PIL import Image, ImageEnhance
from support import drawing

from nearpix.retrieval.sources import admission, animation, items, shots
from nearpix.retrieval.sources.decoding import from_pillow


def moments(source):
    return [item.seconds for item in read(source)[1]]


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


def test_what_a_video_says_of_itself(tmp_path):
    def said(name, tags, **container):
        return read(film(tmp_path / name, held(1, 0.1), tags=tags, **container))[0]

    utc = {"creation_time": "2019-06-01T22:30:00Z"}
    assert said("c.mp4", utc).taken == datetime(2019, 6, 1, 22, 30)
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
    assert android.taken == datetime(2019, 6, 2, 8, 30)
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
