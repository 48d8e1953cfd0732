"""Writing cleaned pages and models. Every file is a new one."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from nearpix.index import files
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.folders import check_parent

TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (".png", *TIFF_SUFFIXES)


def check_new(path: Path) -> None:
    """Refuse, before the work is done, a path that `create` would refuse after it."""
    if os.path.lexists(path):
        raise NearpixError(f"{path} exists, and clean replaces no file; choose another name")
    check_parent(path)


def create(path: Path, data: bytes) -> None:
    """Write `data` as a new file. No reader ever finds a part of it."""
    check_new(path)
    path.touch(exist_ok=False)  # Takes the name, or fails if another program has just taken it.
    try:
        with files.replacing(path) as draft:
            draft.write_bytes(data)
    except BaseException:
        path.unlink()
        raise


def save_pages(pages: Iterable[Image.Image], path: Path) -> None:
    """Write 1-bit `pages`, each with its own dpi, in the format that the suffix of `path` names."""
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"cleaned scans are written as PNG or TIFF; end {path} in .png or .tif")
    check_new(path)
    file = io.BytesIO()
    if path.suffix.lower() in TIFF_SUFFIXES:
        from PIL.TiffImagePlugin import AppendingTiffWriter

        # Unlike `save_all`, this holds one page at a time.
        with AppendingTiffWriter(file) as tiff:
            for page in pages:
                page.save(tiff, "TIFF", compression="group4", dpi=page.info.get("dpi"))
                tiff.newFrame()
    else:
        for page in pages:
            if file.tell():
                raise UsageError(f"the scan has several pages, and a PNG one; end {path} in .tif")
            page.save(file, "PNG", compress_level=3, dpi=page.info.get("dpi"))
    create(path, file.getvalue())
