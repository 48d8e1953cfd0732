"""Decodes stay within their budget of memory."""

import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pyjpegxl
import pytest
import still_files
import tifffile
from PIL import Image
from support import drawing, saved

from nearpix.retrieval.sources import admission
from nearpix.retrieval.sources.admission import BUDGET_BYTES, admitted
from nearpix.retrieval.sources.decoding import decode
from nearpix.retrieval.sources.formats import ImageError


def flat_webp(side):
    """One colour takes the same few bytes at any size."""
    data = saved(Image.new("RGB", (8, 8)), "WEBP", lossless=True)
    return data[:21] + struct.pack("<I", (side - 1) << 14 | side - 1) + data[25:]


def is_kept_waiting(work, holder):
    """Whether `work` waits while `holder` lasts. It must finish afterwards."""
    with ThreadPoolExecutor(1) as pool:
        with holder:
            future = pool.submit(work)
            waited = not wait([future], 0.5).done
        future.result(30)
    return waited


def reserve(needed):
    with admitted(needed):
        pass


@contextmanager
def another_process(needed):
    """It holds memory until it is killed."""
    script = f"""
from nearpix.retrieval.sources.admission import admitted
with admitted({needed}):
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline()
        yield
        process.kill()


@pytest.mark.parametrize("side", [12_000, 16_383])
def test_a_tiny_file_that_needs_too_much_is_refused(side):
    assert decode(flat_webp(500)).width == 500
    with pytest.raises(ImageError, match="memory to decode"):
        decode(flat_webp(side))


def test_a_tile_larger_than_its_image_counts():
    pixels = np.zeros((8, 8, 3), np.uint8)
    tifffile.imwrite(file := io.BytesIO(), pixels, tile=(16, 16), compression="zlib")
    data = file.getvalue()
    for tag in (322, 323):
        data = data.replace(*(struct.pack("<HHII", tag, 4, 1, side) for side in (16, 32_768)))
    with pytest.raises(ImageError, match="limit of 2 GiB"):
        decode(data)


def test_300_megapixels_of_jpeg_or_png_are_admitted(monkeypatch):
    jpeg = saved(drawing(0), "JPEG", progressive=True, subsampling=0)
    jpeg = jpeg.replace(struct.pack(">HH", 120, 160), struct.pack(">HH", 15_000, 20_000), 1)
    png = saved(drawing(0).convert("RGBA"), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 15_000) + png[24:29]
    png = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    asked = []

    def stop_before_decoding(needed):
        asked.append(needed)
        raise ImageError

    monkeypatch.setattr(admission, "admitted", stop_before_decoding)
    for data in (jpeg, png):
        with pytest.raises(ImageError):
            decode(data)
    assert [BUDGET_BYTES / 2 < needed <= BUDGET_BYTES for needed in asked] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
        ("RGBA", "PNG", {"compress_level": 1}),
        ("RGB", "WEBP", {"method": 0}),
        ("RGB", "JPEG2000", {}),
        ("F", "TIFF", {}),
    ],
)
def test_the_estimate_covers_the_real_peak(mode, kind, options):
    estimate, real = peaks(saved(drawing(0, (2000, 1500)).convert(mode), kind, **options))
    assert real < estimate < 4 * real


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("kind", ["tiff", "psd", "jxl", "raw", "dicom"])
def test_the_estimates_for_other_libraries_cover_their_peaks(kind):
    rgb = np.asarray(drawing(0, (2000, 1500)))
    deep = rgb.astype(np.uint16) * 257
    make = {
        "tiff": lambda: still_files.tiff(
            rgb / 255, photometric="rgb", compression="zlib", rowsperstrip=1500
        ),
        "psd": lambda: still_files.psd(deep),
        "jxl": lambda: pyjpegxl.encode_from_numpy(rgb, speed=pyjpegxl.EncoderSpeed.Falcon),
        "raw": lambda: still_files.dng(rgb),
        "dicom": lambda: still_files.dicom(deep[..., 0], RescaleSlope=2, RescaleIntercept=1),
    }
    libraries = "tifffile, imagecodecs, psd_tools, pyjpegxl, rawpy, pydicom"
    estimate, real = peaks(make[kind](), libraries)
    assert real < estimate < 8 * real  # A header does not tell the costliest coding from others.


def peaks(data, libraries="PIL"):
    """The bytes that a decode asks for, and those that it takes."""
    script = (
        f"import {libraries}"
        + """
import re, sys
from pathlib import Path
from PIL import Image
from nearpix.retrieval.sources import admission, decoding

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

Image.init()
admitted, admission.admitted = admission.admitted, lambda needed: print(needed) or admitted(needed)
data, before = sys.stdin.buffer.read(), peak()
decoding.decode(data)
print(peak() - before)
"""
    )
    return map(int, subprocess.check_output([sys.executable, "-c", script], input=data).split())


def test_threads_wait_only_while_the_budget_is_spent():
    data = saved(drawing(0), "JPEG")
    assert is_kept_waiting(lambda: decode(data), admitted(BUDGET_BYTES))
    assert not is_kept_waiting(lambda: decode(data), admitted(BUDGET_BYTES // 2))


@pytest.mark.parametrize(("eighths", "waits"), [(1, False), (2, False), (3, True)])
def test_processes_share_the_budget_and_a_dead_one_gives_back(eighths, waits):
    holder = another_process(BUDGET_BYTES * 6 // 8)
    assert is_kept_waiting(lambda: reserve(BUDGET_BYTES * eighths // 8), holder) == waits


def test_a_failed_decode_gives_back():
    with pytest.raises(ImageError, match="damaged"):
        decode(saved(drawing(0), "PNG")[:200])
    assert not is_kept_waiting(lambda: reserve(BUDGET_BYTES), admitted(0))


def test_threads_still_take_turns_without_a_cache_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "file"))
    assert is_kept_waiting(lambda: reserve(BUDGET_BYTES), admitted(BUDGET_BYTES))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_threads_that_take_turns_need_the_memory_of_one():
    script = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from nearpix.retrieval.sources import admission, decoding

admission.BUDGET_BYTES = 600 << 20
list(ThreadPoolExecutor(8).map(decoding.decode, [sys.stdin.buffer.read()] * 8))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    peak_kib = subprocess.check_output([sys.executable, "-c", script], input=flat_webp(5000))
    assert int(peak_kib) < 600 << 10
