"""The files that belong with a photo: a Live Photo's video, sidecars, and a RAW twin."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nearpix.retrieval.sources.formats import RAW_SUFFIXES

_VIDEOS = (".mov", ".mp4", ".m4v", ".mp", ".3gp")
_EDITS = (".xmp", ".aae", ".pp3", ".dop", ".on1", ".arp", ".acr")
_NOTES = (".json", ".xml", ".yml", ".yaml", ".txt", ".wav")
COMPANION_SUFFIXES = frozenset((*_VIDEOS, *_EDITS, *_NOTES, *RAW_SUFFIXES))
# Google Takeout cuts a name to this many characters before it adds ".json".
_TAKEOUT_LENGTH = 46


class Companions:
    """Finds companions by name, in any case. Each folder is listed once, when first needed."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def of(self, path: Path) -> list[Path]:
        """The files beside `path` that belong with it, such as IMG_1.MOV or IMG_1.jpg.xmp.

        Args:
            path: A photo. It need not exist.

        Raises:
            OSError: Its folder cannot be listed.
        """
        if path.parent not in self._folders:
            self._folders[path.parent] = _companions_by_stem(path.parent)
        by_stem, name = self._folders[path.parent], comparable(path.name)
        found = {file for stem in _companion_stems(name) for file in by_stem.get(stem, ())}
        for stem in _takeout_stems(name):
            found.update(file for file in by_stem.get(stem, ()) if file.suffix.lower() == ".json")
        return sorted(found - {path})


def comparable(name: str) -> str:
    """Without case, with accents composed, and without what tells a Pixel's RAW from its JPEG."""
    name = unicodedata.normalize("NFC", name.casefold())
    return re.sub(r"\.raw-\d\d(\.mp)?\.(cover|original)\b", "", name)


def _companions_by_stem(folder: Path) -> dict[str, list[Path]]:
    by_stem = defaultdict(list)
    for name in os.listdir(folder):
        stem, suffix = os.path.splitext(comparable(name))
        if suffix in COMPANION_SUFFIXES:
            by_stem[stem].append(folder / name)
    return by_stem


def _companion_stems(name: str) -> Iterator[str]:
    """What a companion of the file `name` may be called, before its own suffix."""
    stem = os.path.splitext(name)[0]
    yield from (name, stem)
    yield f"{name}.out"  # RawTherapee's record of an export.
    yield f"{stem}_hevc"  # A Live Photo's video, as iCloud names it.
    if (inner := os.path.splitext(stem))[1] in COMPANION_SUFFIXES:
        yield inner[0]  # IMG_1.NEF.jpg was made from IMG_1.NEF.
    if apple := re.fullmatch(r"img_e?(\d+)", stem):
        # iOS marks an edited photo with E, and the record of its original with O.
        yield from (f"img_{apple[1]}", f"img_o{apple[1]}")


def _takeout_stems(name: str) -> Iterator[str]:
    """The same for Google Takeout's JSON file.

    That of a(1).jpg is a.jpg.supplemental-metadata(1).json, or has the part before the number cut
    short. An edited photo shares its original's.
    """
    readings = {(name, "")}
    if parts := re.fullmatch(r"(.*?)(?:-edited)?(\(\d+\))?(\.[^.]*)", name, re.DOTALL):
        readings.add((parts[1] + parts[3], parts[2] or ""))
    for title, number in readings:
        whole = f"{title}.supplemental-metadata"
        for length in range(min(len(title), _TAKEOUT_LENGTH), len(whole) + 1):
            yield whole[:length] + number
