"""A learned cleaner, and its file: arrays and JSON in an NPZ, so that loading one runs no code."""

import io
import json
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nearpix.index.errors import NearpixError
from nearpix.retrieval.cleaning import scans, writing
from nearpix.retrieval.cleaning.bitmaps import Bitmap
from nearpix.retrieval.cleaning.operators import Operator, cascade
from nearpix.retrieval.cleaning.scans import Page, Scan

log = logging.getLogger(__name__)

FORMAT = 1
MOST_BYTES = 1 << 20
MOST_OPERATORS = 16
SAME_DPI = 1.25  # Strokes and specks that differ in size by more than this are not those learned.
_HEADER = "nearpix-cleaner"


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Window operators in levels, of which the last gives the cleaned page.

    Attributes:
        levels: An operator reads the scan, and the outputs of the levels before its own.
        dpi: That of the scans that it learned from, if they stated one.
    """

    levels: Sequence[Sequence[Operator]]
    dpi: float | None = None

    def clean(self, scan: Scan) -> Image.Image:
        """A scan of one page, cleaned: upright, in black and white, with its `info["dpi"]`."""
        pages = scans.pages(scan)
        first = next(pages)
        if next(pages, None):
            raise NearpixError(f"{scans.name_of(scan)} has several pages; use clean_file")
        return self._cleaned(first)

    def clean_file(self, scan: Scan, out: str | os.PathLike[str]) -> None:
        """Clean every page of `scan`, into a new PNG or TIFF file at `out`."""
        writing.save_pages(map(self._cleaned, scans.pages(scan)), Path(out))

    def _cleaned(self, page: Page) -> Image.Image:
        if self.dpi and page.dpi and not 1 / SAME_DPI <= page.dpi[0] / self.dpi <= SAME_DPI:
            log.warning(
                f"{page.name} has {page.dpi[0]:.0f} dpi, and the model learned at {self.dpi:.0f}; "
                "check the result"
            )
        cleaned = cascade(self.levels, Bitmap.of(page.ink))[-1]
        white = cleaned.rows if page.negative else ~cleaned.rows
        size, stride = (cleaned.width, len(white)), white.shape[1]
        image = Image.frombytes("1", size, white.tobytes(), "raw", "1", stride)
        if page.dpi:
            image.info["dpi"] = page.dpi
        return image

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, where there must be no file yet."""
        header = {"format": FORMAT, "levels": list(map(len, self.levels)), "dpi": self.dpi}
        arrays = {_HEADER: np.array(json.dumps(header))}
        for depth, level in enumerate(self.levels):
            for place, operator in enumerate(level):
                arrays[f"window-{depth}-{place}"] = operator.window
                arrays[f"tree-{depth}-{place}"] = operator.tree
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        writing.create(Path(path), file.getvalue())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Cleaner":
        """Read what `save` wrote to `path`. Raises NearpixError if it is anything else."""
        with open(path, "rb") as file:
            try:
                with np.load(file, allow_pickle=False) as arrays:
                    return cls._of(arrays, path)
            except NearpixError:
                raise
            except Exception:  # The readers of ZIP and NPY raise every kind of error on damage.
                raise NearpixError(
                    f"{path} is damaged, or is no model for cleaning; "
                    "make one with: nearpix clean --learn"
                ) from None

    @classmethod
    def _of(cls, arrays: Any, path: str | os.PathLike[str]) -> "Cleaner":
        if sum(member.file_size for member in arrays.zip.infolist()) > MOST_BYTES:
            raise NearpixError(
                f"{path} is over the limit of {MOST_BYTES >> 20} MiB for a model for cleaning"
            )
        header = json.loads(arrays[_HEADER].item())
        if header["format"] > FORMAT:
            raise NearpixError(f"{path} has model format {header['format']}; upgrade nearpix")
        counts, dpi = header["levels"], header["dpi"]
        if min(counts) < 1 or counts[-1] != 1 or sum(counts) > MOST_OPERATORS:
            raise ValueError("the levels do not end in one operator, or hold too many")
        if dpi is not None and not 0 < dpi < math.inf:
            raise ValueError("the dpi is no positive number")
        levels = [
            [Operator(arrays[f"window-{d}-{n}"], arrays[f"tree-{d}-{n}"]) for n in range(count)]
            for d, count in enumerate(counts)
        ]
        for depth, level in enumerate(levels):
            for operator in level:
                operator.check(inputs=1 + sum(counts[:depth]))
        return cls(levels, dpi)
