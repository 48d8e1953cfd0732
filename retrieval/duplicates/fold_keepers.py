"""Which file stands for a fold of results: the keeper of the one that scored best.

A fold also holds variants, such as a burst's other shots. They do not take the best one's place.
"""

from collections.abc import Sequence

from nearpix.index.records import FileDetails
from nearpix.retrieval.duplicates.contents import Content, Looks, are_one_shot, listed
from nearpix.retrieval.duplicates.evidence import UNREAD, Evidence
from nearpix.retrieval.duplicates.families import by_bulk
from nearpix.retrieval.duplicates.keepers import Keepers
from nearpix.retrieval.duplicates.memory import Memory
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import StoredImages

# Judging decodes files, so one search does only this much of it: a second or two of a core.
MOST_RIVALS, MOST_JUDGED_PIXELS = 3, 50_000_000


def keepers_first(
    images: StoredImages, ranking: Ranking, folds: Sequence[list[int]]
) -> list[list[int]]:
    """Each fold, of places in `ranking` from the best down, with its keeper moved to the front."""
    paths = {place: images.paths[ranking.files[place]] for fold in folds for place in fold}
    wanted = set(paths.values())
    details = {file.path: file for file in images.catalogue.file_details() if file.path in wanted}
    chooser, found = _Chooser(Evidence(Memory(), Looks([images.catalogue]))), []
    for fold in folds:
        # A running ingest may just have dropped a file.
        places = {paths[place]: place for place in fold if paths[place] in details}
        files = [details[path] for path in places]
        first = places[chooser.keeper(files).path] if len(files) > 1 else fold[0]
        found.append([first, *(place for place in fold if place != first)])
    return found


class _Chooser:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._keepers = evidence, Keepers(evidence, [])
        self._pixels_left = MOST_JUDGED_PIXELS

    def keeper(self, files: Sequence[FileDetails]) -> FileDetails:
        """That of the first of these files."""
        best, *others = listed([files])
        rivals = [one for one in by_bulk(others) if _may_be_its_source(one, best)]
        for rival in rivals[:MOST_RIVALS]:
            if self._replaces(rival, best):
                best = rival
        return self._keepers.files(best)[0]

    def _replaces(self, rival: Content, best: Content) -> bool:
        """Where they are not compared, a file on the disk wins, and then more pixels."""
        if (pixels := rival.bulk[0] + best.bulk[0]) <= self._pixels_left:
            self._pixels_left -= pixels
            if (verdict := self._evidence.verdict(rival, best)) is not UNREAD:
                return verdict.kind != "variant" and self._keepers.contest(rival, best)[0] > 0
        ours, theirs = (
            (self._keepers.standing(self._keepers.files(one)[0]), one.bulk[0])
            for one in (rival, best)
        )
        return ours > theirs


def _may_be_its_source(rival: Content, best: Content) -> bool:
    """Not if it was taken at another time, or if the two are a RAW and its camera's JPEG."""
    times = {rival.first.taken, best.first.taken} - {None}
    return len(times) < 2 and not are_one_shot(rival, best)
