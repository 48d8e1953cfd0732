"""Reading a video, with PyAV: which of its frames are decoded, and what it says of itself."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import frames, metadata, places, shots
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError
from nearpix.retrieval.sources.reading import Opener, Reading
from nearpix.retrieval.sources.shots import Glimpse

MAX_FRAME_PIXELS = 8192 * 4608
GLIMPSE_SECONDS = 0.45
# A key frame decodes alone, but any other needs those before it. So the frames that lie this
# close before a key frame are never decoded, which in a phone's video is all the others.
SKIPPED_SECONDS = 2.8
_MOST_WAITING_PACKETS, _MOST_WAITING_BYTES = 1000, 64 << 20
_THREADS = 2
# Frames of this size are reduced so far that the filter which hides their blocks is not missed.
_UNFILTERED_PIXELS = 1920 * 1080
_SHORTFALL_SECONDS = 1.0
# The file is handed over open, and no protocol is allowed by which to open anything else.
_SEALED = {"protocol_whitelist": "none", "max_pixels": str(MAX_FRAME_PIXELS)}
_ISO_6709 = re.compile(r"([+-]\d\d?(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?![\d.])")


def read(opener: Opener, demuxer: str, pixels: int) -> Reading:
    """Its chosen frames. See `shots.choose`."""
    with _opened(opener, demuxer) as video:
        found = _metadata({**video.stream.metadata, **video.container.metadata})
    notes: list[str] = []
    return Reading(found, shots.choose(_glimpses(opener, demuxer, pixels, notes), notes), notes)


def frame_at(opener: Opener, demuxer: str, seconds: float, pixels: int) -> Picture | None:
    """The frame that `read` gave for this moment, found by seeking."""
    # A file with no index of its key frames may land after the one that is needed.
    for lead in (0, 2, 16, seconds):
        with _opened(opener, demuxer) as video:
            if (frame := video.find(seconds, lead)) is not None:
                return frames.picture(frame, video.aspect, pixels)
    return None


def _glimpses(opener: Opener, demuxer: str, pixels: int, notes: list[str]) -> Iterator[Glimpse]:
    with _opened(opener, demuxer) as video:
        last, sketcher = None, frames.Sketcher()
        for frame, after in pairwise(chain(video.skim(), [None])):
            assert frame is not None
            seconds = video.seconds(frame)
            # In a recording of a screen, the last frame of a quick change may then stay for long.
            stays = after is None or video.seconds(after) - seconds >= GLIMPSE_SECONDS
            if last is None or frame.key_frame or stays or abs(seconds - last) >= GLIMPSE_SECONDS:
                last = seconds
                picture = partial(frames.picture, frame, video.aspect, pixels)
                yield Glimpse(max(seconds, 0), sketcher.sketch(frame), picture)
        if last is None:
            raise ImageError("the video is damaged or cut short: none of its frames can be decoded")
        if video.length() - video.reached > _SHORTFALL_SECONDS:
            reached, length = shots.clock(video.reached), shots.clock(video.length())
            notes.append(f"it is cut short: it ends at {reached} of {length}")
        elif video.damaged:
            notes.append("it is damaged or cut short: some of its frames cannot be decoded")


class _Video:
    """A file's main video stream. `reached` and `damaged` tell of what has been read so far."""

    def __init__(self, container: Any) -> None:
        self.container, self.stream = container, _main_stream(container)
        self.aspect = float(self.stream.sample_aspect_ratio or 1)
        self.reached, self.damaged = 0.0, False
        self._start = (container.start_time or 0) / 1e6
        self._tick = float(self.stream.time_base)
        self._decoder = self.stream.codec_context
        self._decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._decoder.thread_type, self._decoder.thread_count = "AUTO", _THREADS
        self._decoder.skip_frame = "NONREF"

    def seconds(self, packet_or_frame: Any) -> float:
        """As a player's clock shows it, to the millisecond."""
        return round(float((packet_or_frame.pts or 0) * self._tick - self._start), 3)

    def length(self) -> float:
        """In seconds, as the header promises it, or else 0."""
        if self.container.format.name == "avi":  # Its duration is scaled to the bytes that remain.
            return float(self.stream.frames * self._tick)
        if self.stream.duration and self.container.format.name.startswith("mov"):
            return float(self.stream.duration * self._tick)
        if clock := re.fullmatch(r"(\d+):(\d+):([\d.]+)", self.stream.metadata.get("DURATION", "")):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) - self._start
        return 0

    def skim(self) -> Iterator[Any]:
        """Frames from all through the video, about `SKIPPED_SECONDS` apart at the most."""
        if self._decoder.width * self._decoder.height >= _UNFILTERED_PIXELS:
            self._decoder.options = {**self._decoder.options, "skip_loop_filter": "nokey"}
        for packet, follows_gap in self._worth_decoding():
            if follows_gap:
                yield from self._decode(None)
                self._decoder.flush_buffers()
            yield from self._decode(packet)
        yield from self._decode(None)

    def _worth_decoding(self) -> Iterator[tuple[Any, bool]]:
        """Each packet waits, in case a key frame comes. With it, whether some were skipped."""
        waiting: deque[Any] = deque()
        size, given_at, key_at, gap = 0, -math.inf, -math.inf, False

        def give() -> tuple[Any, bool]:
            nonlocal size, given_at, gap
            packet, follows_gap = waiting.popleft(), gap
            size, given_at, gap = size - packet.size, self.seconds(packet), False
            return packet, follows_gap

        for packet in self._packets():
            now = self.seconds(packet)
            while waiting and (
                abs(now - self.seconds(waiting[0])) > SKIPPED_SECONDS
                or len(waiting) > _MOST_WAITING_PACKETS
                or size > _MOST_WAITING_BYTES
            ):
                yield give()
            if packet.is_keyframe:
                gap, key_at, size = gap or bool(waiting), now, 0
                waiting.clear()
            elif key_at - SKIPPED_SECONDS < now < key_at:
                continue  # It is shown before its key frame, and may need frames that were skipped.
            waiting.append(packet)
            size += packet.size
            if packet.is_keyframe and abs(now - given_at) >= GLIMPSE_SECONDS:
                yield give()
        while waiting:
            yield give()

    def find(self, seconds: float, lead: float) -> Any:
        """Seek to `lead` seconds before this moment, and decode up to its frame, or else None."""
        import av

        if lead < seconds:
            with suppress(av.FFmpegError):
                place = round((seconds - lead + self._start + 0.0005) / self._tick)
                self.container.seek(place, stream=self.stream)
        started = False
        for packet in self._packets():
            if self.seconds(packet) > seconds + SKIPPED_SECONDS:
                break
            started = started or packet.is_keyframe or lead == seconds
            found = self._decode(packet) if started else []
            if is_last := started and self.seconds(packet) == seconds:
                found += self._decode(None)
            for frame in found:
                if max(self.seconds(frame), 0) == seconds:
                    return frame
            if is_last:
                break
        return None

    def _packets(self) -> Iterator[Any]:
        import av

        try:
            for packet in self.container.demux(self.stream):
                if packet.size:
                    if packet.pts is None:
                        packet.pts = packet.dts
                    if packet.pts is None:
                        packet.pts = round((self.reached + self._start) / self._tick)
                    end = self.seconds(packet) + (packet.duration or 0) * self._tick
                    self.reached = max(self.reached, end)
                    self.damaged |= packet.is_corrupt
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV's error for a stream that appears midway.
            self.damaged = True

    def _decode(self, packet: Any) -> list[Any]:
        """The frames that are ready. With None for a packet, all that the decoder holds."""
        import av

        try:
            return list(self._decoder.decode(packet))
        except av.FFmpegError:
            self.damaged = True
            return []


@contextmanager
def _opened(opener: Opener, demuxer: str) -> Iterator[_Video]:
    try:
        import av
    except ImportError:
        raise MissingExtraError("video", "video") from None
    with opener() as file:
        try:
            container = av.open(file, "r", demuxer, {**_SEALED, "format_whitelist": demuxer})
        except av.FFmpegError as error:
            raise ImageError("the video is damaged or cut short: its header is unusable") from error
        with container:
            yield _Video(container)


def _main_stream(container: Any) -> Any:
    from av.stream import Disposition

    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    moving = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not moving:
        cover = " and cover art" if container.streams.video else ""
        held = f", only sound{cover}" if container.streams.audio else ""
        raise ImageError(f"the file holds no video{held}")
    known = [stream for stream in moving if stream.codec_context is not None]
    if not known:
        raise ImageError("the video is in a codec that FFmpeg cannot decode")
    stream = max(known, key=lambda stream: stream.cctx.width * stream.cctx.height)
    if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
        raise ImageError(f"the video is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels")
    return stream


def _metadata(tags: Mapping[str, str]) -> Metadata:
    # Apple and Android put their own names before a tag's, and Matroska writes it in capitals.
    named = {
        re.sub(r"^com\.(apple\.quicktime|android)\.", "", name.lower()): value
        for name, value in tags.items()
    }
    place = _ISO_6709.match(named.get("location.iso6709") or named.get("location", ""))
    latitude, longitude = metadata.position(*map(float, place.groups())) if place else (None, None)
    local, utc = (metadata.date(named.get(name)) for name in ("creationdate", "creation_time"))
    return Metadata(
        "video",
        taken=local or places.local_time(utc, latitude, longitude),
        camera=metadata.camera(named.get("make") or named.get("manufacturer"), named.get("model")),
        latitude=latitude,
        longitude=longitude,
    )
