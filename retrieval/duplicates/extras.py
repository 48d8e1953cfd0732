"""The files that can be deleted with nothing lost. People pipe this list to `rm`."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from nearpix.retrieval.duplicates.groups import Group
from nearpix.retrieval.sources.formats import RAW_SUFFIXES


def extras(groups: Iterable[Group], indexed: Iterable[Path]) -> Iterator[Path]:
    """Copies that equal their keeper byte for byte on the disk right now.

    Left out are links, whatever an `indexed` path leads to or passes through by a link, other
    names for the keeper's own data, and the JPEG that a camera wrote beside a RAW file.
    """
    targets = {real for path in indexed if (real := os.path.realpath(path)) != str(path)}
    raw_stems = cache(_raw_stems)
    for group in groups:
        for path, identical in zip(group.paths[1:], group.identical[1:], strict=True):
            with suppress(OSError):
                real = os.path.realpath(path)
                if (
                    not identical
                    or real != str(path)
                    or real in targets
                    or path.samefile(group.keep)
                ):
                    continue
                if path.suffix.lower() not in RAW_SUFFIXES and path.stem.lower() in raw_stems(
                    path.parent
                ):
                    continue
                filecmp.clear_cache()
                if filecmp.cmp(path, group.keep, shallow=False):
                    yield path


def _raw_stems(folder: Path) -> set[str]:
    """A twin is called IMG_1.JPG, or by some programs IMG_1.NEF.JPG."""
    raws = [path for path in folder.iterdir() if path.suffix.lower() in RAW_SUFFIXES]
    return {name.lower() for path in raws for name in (path.stem, path.name)}
