"""Videos and PDFs that the tests write, and ways to read them."""

import av
import numpy as np
from PIL import Image
from support import drawing

from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.decoding import WORKING_PIXELS

RATE = 10
BLACK = Image.new("RGB", (160, 120))


def held(seed, seconds):
    return [drawing(seed)] * round(seconds * RATE)


def panning(seed, seconds):
    scene = drawing(seed, (320, 240))
    lefts = np.linspace(0, 160, round(seconds * RATE))
    return [scene.crop((left, 60, left + 160, 180)) for left in lefts]


def film(path, images, codec="libx264", options=(), tags=(), prepare=None, ticks=(), **container):
    """`images` are Pillow's or PyAV's. `prepare` may change the stream before the first."""
    with av.open(str(path), "w", **container) as file:
        file.metadata.update(tags)
        stream = file.add_stream(codec, RATE, dict(options))
        stream.cctx.width, stream.cctx.height = images[0].width, images[0].height
        stream.cctx.qmax = {"libx264": 20, "libx265": 20, "libvpx-vp9": 40}.get(codec, 3)
        if prepare:
            prepare(stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image) if isinstance(image, Image.Image) else image
            frame.pts = ticks[number] if ticks else number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def book(path, pages):
    pages[0].save(path, "PDF", save_all=True, append_images=pages[1:], resolution=150, quality=95)
    return path


def written_pdf(*objects, trailer=""):
    """From the text of its objects, numbered from 1. The first is the catalogue."""
    text, table = "%PDF-1.7\n", ""
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{text}xref\n0 {size}\n0000000000 65535 f \n{table}"
        f"trailer\n<</Root 1 0 R /Size {size} {trailer}>>\nstartxref\n{len(text)}\n%%EOF"
    ).encode()


def distance(one, other):
    """The mean difference of two images' values, out of 255."""
    return np.abs(np.asarray(one.resize(other.size), float) - np.asarray(other)).mean()


def read(source, name=""):
    metadata, found, notes = items.read(source, name)
    return metadata, list(found), notes


def again(source, item):
    return items.picture_at(source, "", None, item.seconds, WORKING_PIXELS)
