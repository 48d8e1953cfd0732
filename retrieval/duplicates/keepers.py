"""Which file to keep, and why."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

from nearpix.index.errors import UsageError
from nearpix.index.paths import lies_in
from nearpix.index.records import FileDetails
from nearpix.retrieval import folders
from nearpix.retrieval.duplicates.contents import Content, is_on_disk
from nearpix.retrieval.duplicates.evidence import Evidence
from nearpix.retrieval.duplicates.judging import GUESSES
from nearpix.retrieval.sources.companions import Companions

# These match whole words, so "Old backup" is such a folder, and "Temple" and "Old Town" are not.
_UNFILED_FOLDER = re.compile(
    r"(?<![^\W\d_])(downloads?|te?mp|back-?ups?|bak|desktop|trash(es)?|recycler?|recycled|cache"
    r"|unsorted|to ?sort|inbox|duplicates|dupes|copy|copies|recovered|lost\+found)(?![^\W\d_])"
    r"|^_?old$"
)
_SPARE_NAME = re.compile(
    r"^copy (\(\d+\) )?of |[ _(-](copy|kopie|copie|copia)( ?\(?\d+\)?)?\)?$|\(\d{1,3}\)$"
)
_RESTYLED = re.compile("toned|turned")
_FEWEST_WITNESSES = 3

Merit = tuple[int, str]
"""+1 if the first of two is the one to keep, −1 if the second is, or 0, and the reason."""


def preferred(
    prefer: Sequence[str | os.PathLike[str]], contents: Sequence[Content]
) -> list[list[bytes]]:
    """The spellings of each folder. One that holds none of these contents is refused."""
    found = []
    for folder in prefer:
        found.append(spellings := folders.spellings(folder) if os.fspath(folder) else [])
        paths = (file.path for content in contents for file in content.files)
        if not any(lies_in(path, spelling) for path in paths for spelling in spellings):
            raise UsageError(
                f"cannot prefer '{os.fspath(folder)}': no file that could be kept is indexed there"
            )
    return found


class Keepers:
    """Ranks files and contents. `prefer` is from `preferred`."""

    def __init__(self, evidence: Evidence, prefer: list[list[bytes]]) -> None:
        self._evidence, self._prefer, self._companions = evidence, prefer, Companions()
        # Each is asked once, so that the order holds while the disk changes.
        self.standing, self._filing = cache(self._standing), cache(self._find_filing)
        self.files = cache(self._files)

    def best(self, contents: Sequence[Content]) -> Content:
        """The winner, as each in turn meets the best so far."""
        return reduce(lambda a, b: a if self.contest(a, b)[0] > 0 else b, contents)

    def most_repeated(self, brood: Sequence[Content]) -> Content:
        """The first, unless it won by a guess, and most others are not toned or turned like it.

        The others are its copies and edits.
        """

        def steps(keeper: Content, other: Content) -> float:
            verdict = self._evidence.verdict(keeper, other)
            return math.nan if verdict.kind == "variant" else len(_RESTYLED.findall(verdict.how))

        first, *others = brood
        restyled = [one for one in others if steps(first, one) > 0]
        if len(restyled) <= _FEWEST_WITNESSES:
            return first
        rival = self.best(restyled)
        if self.contest(first, rival)[1] not in GUESSES or math.isnan(steps(rival, first)):
            return first
        gains = [steps(first, one) - steps(rival, one) for one in others if one is not rival]
        lead = sum(gain > 0 for gain in gains) - sum(gain < 0 for gain in gains)
        return rival if lead >= _FEWEST_WITNESSES else first

    def sharpest(self, contents: Sequence[Content]) -> Content:
        """The best of so many that no two can be compared."""

        def merit(content: Content) -> tuple[object, ...]:
            traits = self._evidence.traits(content)
            quality = (not traits.cut_short, traits.sharpness) if traits else (False, 0.0)
            return self.standing(self.files(content)[0]), quality, content.bulk, content.key

        return max(contents, key=merit)

    def may_beat(self, rival: Content, keeper: Content) -> bool:
        """Not if their files are of one make, and it is no better placed. It compares no pixels."""
        makes = [
            traits
            and replace(
                traits, bytes=0, sharpness=0.0, shot="", embedded=traits.embedded and "some"
            )
            for traits in map(self._evidence.traits, (rival, keeper))
        ]
        ours, theirs = (
            (self.standing(file), self._filing(file))
            for file in (self.files(rival)[0], self.files(keeper)[0])
        )
        return makes[0] != makes[1] or ours > theirs

    def contest(self, a: Content, b: Content) -> Merit:
        """Which of two contents to keep. They never tie."""
        return next(merit for merit in self._merits(a, b) if merit[0])

    def why(self, keeper: Content, runner_up: Content) -> str:
        """One sentence. If the two are one content, it tells the first two files apart."""
        if keeper is runner_up:
            a, b = self.files(keeper)[:2]
            merits = (*self._by_standing(a, b), *self._by_filing(a, b), _by_path(a, b))
            reason = next(reason for sign, reason in merits if sign)
        elif (found := self.contest(keeper, runner_up))[0] > 0:
            reason = found[1]
        else:  # Merits can run in a circle.
            reason = "it did best among all of them"
        return f"{reason[0].upper()}{reason[1:]}."

    def _files(self, content: Content) -> list[FileDetails]:
        """The best first."""
        if len(content.files) == 1:
            return content.files
        by_path = sorted(content.files, key=lambda file: (len(file.path), file.path))
        return sorted(by_path, key=lambda f: (self.standing(f), self._filing(f)), reverse=True)

    def _merits(self, a: Content, b: Content) -> Iterator[Merit]:
        ours, theirs = self.files(a)[0], self.files(b)[0]
        yield from self._by_standing(ours, theirs)
        bulk = _compared(a.bulk, b.bulk, ("it has more pixels", "it is the larger file"))
        judged = self._evidence.better(a, b)
        yield from bulk if judged is None else [judged]
        x, y = map(self._evidence.traits, (a, b)) if judged else (None, None)
        if x and y and self._evidence.verdict(a, b).kind == "variant":
            yield from _compared([x.sharpness], [y.sharpness], ["it is sharper"])
        yield from self._by_filing(ours, theirs)
        yield from bulk
        yield _by_path(ours, theirs)

    def _by_standing(self, a: FileDetails, b: FileDetails) -> list[Merit]:
        reasons = "it is in a preferred folder", "it is on the disk, and the other is not"
        return _compared(self.standing(a), self.standing(b), reasons)

    def _by_filing(self, a: FileDetails, b: FileDetails) -> list[Merit]:
        reasons = (
            "it has a video, a sidecar or a RAW beside it",
            "it has the better rating",
            "it is filed, and the other is in a folder for downloads, backups or the like",
            "the other is named as a copy",
            "the other is a link",
        )
        return _compared(self._filing(a), self._filing(b), reasons)

    def _standing(self, file: FileDetails) -> tuple[int, bool]:
        """What overrules the picture's own merits. Greater is better."""
        inside = [any(lies_in(file.path, one) for one in folder) for folder in self._prefer]
        return -[*inside, True].index(True), is_on_disk(file)

    def _find_filing(self, file: FileDetails) -> tuple[int, ...]:
        """What tells equal pictures apart. Greater is better."""
        path = Path(os.fsdecode(file.path))
        try:
            accompanied = bool(self._companions.of(path))
        except OSError:
            accompanied = False
        # They are counted, so the folders that two paths have in common cancel out.
        unfiled = sum(bool(_UNFILED_FOLDER.search(one.casefold())) for one in path.parent.parts)
        spare = bool(_SPARE_NAME.search(path.stem.casefold()))
        return accompanied, file.rating or 0, -unfiled, -spare, -os.path.islink(path)


def _compared(
    ours: Sequence[float], theirs: Sequence[float], reasons: Sequence[str]
) -> list[Merit]:
    return [((a > b) - (a < b), why) for a, b, why in zip(ours, theirs, reasons, strict=True)]


def _by_path(a: FileDetails, b: FileDetails) -> Merit:
    sign = 1 if (len(a.path), a.path) < (len(b.path), b.path) else -1
    how = "comes first" if len(a.path) == len(b.path) else "is shorter"
    return sign, f"nothing tells them apart, and its path {how}"
