"""Reading an animated GIF, WebP, PNG or AVIF, with Pillow."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count

from PIL import Image

from nearpix.retrieval.sources import admission, containers, decoding, footprint, formats, shots
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.reading import Reading
from nearpix.retrieval.sources.shots import Glimpse

MAX_FRAMES = 10_000
# A frame of a few bytes may cover the whole canvas, so a file's size does not bound the work.
MAX_TOTAL_PIXELS = 2_000_000_000
_GLIMPSE_MILLISECONDS = 100
_CANVAS_BYTES = 24  # For each pixel: the frame before, what it replaces, and our copies.


def is_animated(data: bytes) -> bool:
    """Whether it has a second frame. Other images are not even opened."""
    may_be = (
        data.startswith(b"GIF8")
        or (data.startswith(b"\x89PNG") and b"acTL" in data[: data.find(b"IDAT")])
        or (data[8:16] == b"WEBPVP8X" and int.from_bytes(data[20:21]) & 2)
        or b"avis" in containers.brands(data)
    )
    if may_be:
        with suppress(Exception), closing(formats.open_image(data, "")) as image:
            return bool(getattr(image, "is_animated", False))
    return False  # If it is damaged, the reader of still images will say how.


def read(data: bytes, still: Reading, pixels: int) -> Reading:
    """Its chosen frames. `still` is the file read as a photo, which gives the first of them."""
    first, notes = next(still.items).picture, list[str]()
    frames = shots.choose(_glimpses(data, first, pixels, notes), notes, keep_first=True)
    return Reading(still.metadata._replace(kind="video"), frames, notes)


def frame_at(data: bytes, seconds: float, pixels: int) -> Picture | None:
    """The frame that starts at this moment, if one does."""
    with closing(formats.open_image(data, "")) as image:
        for start, _ in _frames(image, []):
            if start / 1000 == seconds:
                return decoding.from_pillow(image.copy(), pixels)
    return None


def _glimpses(data: bytes, first: Picture, pixels: int, notes: list[str]) -> Iterator[Glimpse]:
    def glimpse(start: int, picture: Picture) -> Glimpse:
        return Glimpse(start / 1000, shots.sketch(picture), lambda: picture)

    yield glimpse(0, first)
    with closing(formats.open_image(data, "")) as image:
        for start, end in _frames(image, notes):
            if start and end // _GLIMPSE_MILLISECONDS > start // _GLIMPSE_MILLISECONDS:
                yield glimpse(start, decoding.from_pillow(image.copy(), pixels))


def _frames(image: Image.Image, notes: list[str]) -> Iterator[tuple[int, int]]:
    """Load each frame into `image` in turn, and give the milliseconds of its start and its end."""
    area, start = image.width * image.height, 0
    most = min(MAX_FRAMES, MAX_TOTAL_PIXELS // area)
    try:
        with admission.admitted(footprint.decoder_bytes(image, image.size) + _CANVAS_BYTES * area):
            for number in count():
                try:
                    image.seek(number)
                except EOFError:
                    return
                if number == most:
                    notes.append(f"only its first {most:,} frames were read, which is the limit")
                    return
                if image.width * image.height > area:
                    raise ValueError("a frame lies outside the canvas")
                image.load()
                # Browsers show a frame for a tenth of a second if it asks for 10 ms or less.
                duration = round(image.info.get("duration") or 0)
                end = start + (duration if duration > 10 else 100)
                yield start, end
                start = end
    except formats.ImageError as error:
        notes.append(f"only its first frame was read: {error}")
    except MemoryError:
        raise
    except Exception:  # Decoders raise every kind of error on damaged input.
        notes.append(f"it is damaged or cut short after {shots.clock(start / 1000)}")
