"""Seeded videos and documents made from real photos, with the truth about each."""

import io
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from nearpix.eval.benchmarks.edits import Random
from nearpix.index.arrays import Array

RATE = 30
PHONE = "keyint=30:scenecut=0:bframes=0"  # A key frame each second, whatever is shown.
X264 = "keyint=250"  # A key frame at each cut that it notices, and B-frames.


def shot(photo: Path, frames: int, size: tuple[int, int], random: Random) -> Iterator[Array]:
    """A hand-held camera pans, zooms and rolls over a photo. Its sensor adds noise."""
    width, height = size
    scene = ImageOps.fit(Image.open(photo).convert("RGB"), (2 * width, 3 * width // 2))
    planes = cv2.split(cv2.convertScaleAbs(np.asarray(scene.convert("YCbCr")), None, 7 / 8, 16))
    noise = random.normal(0, 2, (height + 64, width)).astype(np.int8)
    zooms, rolls = random.uniform(1.0, 1.5, 2), random.uniform(-0.06, 0.06, 2)
    ends = random.uniform(-1, 1, (2, 2)) * (width, 1.5 * width) * (1 - zooms[:, None] / 1.8) * 0.9
    shake = cv2.GaussianBlur(random.normal(0, width / 80, (frames, 2)), (1, 21), 0)
    for number, along in enumerate(np.linspace(0, 1, frames)):
        mix = np.array([1 - along, along])
        turn = (mix @ zooms) * np.exp(1j * (mix @ rolls))
        linear = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]])
        shift = np.array(scene.size) / 2 + mix @ ends + shake[number] - linear @ size / 2
        luma, blue, red = (
            cv2.warpAffine(
                plane,
                np.c_[linear * step, shift],
                (width // step, height // step),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT,
            )
            for plane, step in zip(planes, (1, 2, 2), strict=True)
        )
        luma = cv2.add(luma, noise[random.integers(64) :][:height], dtype=cv2.CV_8U)
        yield np.concatenate([luma, blue, red], axis=None).reshape(-1, width)


def film(
    out: Path, shots: Sequence[Iterator[Array]], size: tuple[int, int], style: str, bits: int
) -> None:
    """Encode shots one after another as H.264, at `bits` a second."""
    draft = out.with_suffix(".part")
    with av.open(draft, "w", "mp4") as file:
        options = {"preset": "superfast", "x264-params": style, "threads": "1"}
        stream: Any = file.add_stream("libx264", RATE, options)
        (stream.cctx.width, stream.cctx.height), stream.cctx.bit_rate = size, bits
        stream.cctx.colorspace = 6  # BT.601, which Pillow's conversion follows.
        for planes in (planes for one in shots for planes in one):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        file.mux(stream.encode())
    draft.rename(out)


def join(out: Path, clips: Sequence[Path]) -> float:
    """Copy the packets of clips that were encoded alike into one video. Returns its seconds."""
    start = Fraction()
    with av.open(out, "w") as file, av.open(clips[0]) as first:
        stream = file.add_stream_from_template(first.streams.video[0])
        for clip in clips:
            with av.open(clip) as part:
                source: Any = part.streams.video[0]
                ticks, frames = round(start / source.time_base), source.frames
                for packet in part.demux(source):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                        packet.stream = stream
                        file.mux(packet)
            start += Fraction(frames, RATE)
    return float(start)


def page(photo: Path | None, random: Random) -> Image.Image:
    """A4 at 100 dpi: a heading and paragraphs of made-up words, around a photo if there is one."""
    sheet, font = Image.new("RGB", (827, 1169), "white"), ImageFont.load_default(15)
    draw, letters = ImageDraw.Draw(sheet), list("eeetttaaooiinnsshrdlcumwfgypb      ")
    draw.text((80, 60), "".join(random.choice(letters, 24)), "black", font_size=30)
    for top in range(130, 1080, 22):
        if random.random() > 0.12:
            count = 86 if random.random() > 0.2 else random.integers(10, 80)
            draw.text((80, top), "".join(random.choice(letters, count)), "black", font)
    if photo:
        shown = ImageOps.contain(Image.open(photo), (667, 420))
        top = int(random.integers(130, 640))
        draw.rectangle((0, top - 12, 827, top + shown.height + 12), "white")
        sheet.paste(shown, ((827 - shown.width) // 2, top))
    return sheet


def dicom(slices: Sequence[Image.Image]) -> bytes:
    """Grey images of one size as one file of 12-bit frames."""
    import pydicom

    series: Any = pydicom.Dataset()
    series.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    series.Modality, series.WindowCenter, series.WindowWidth = "OT", 2048, 4096
    series.set_pixel_data(np.array(slices, np.uint16) * 16, "MONOCHROME2", 12)
    series.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
