"""Videos that are damaged, too large, or that point to other files."""

import socket
import struct
import sys

import av
import numpy as np
import pytest
from media import distance, film, held, panning, read
from support import drawing

from nearpix.retrieval.sources import items, video
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError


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
