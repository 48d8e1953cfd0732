"""The indexed images that geometry verifies as showing the same object or place as a query.

Candidates come from the inverted file's votes and from the whole-image vector, a batch at a time
for as long as they keep being right. Then links are followed by query expansion: each match lends
the query its own keypoints from the part that matched, which finds views that the query's cannot.
Only the keypoint snapshot is read, never the catalogue or an indexed file.
"""

from collections.abc import Collection, Container
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.descriptors.mops import Keypoints, between_levels
from nearpix.retrieval.matching import verification
from nearpix.retrieval.matching.expansion import expanded
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.matching.verification import Match
from nearpix.retrieval.search.examples import Identified
from nearpix.retrieval.search.snapshots import VectorSnapshot
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.sources.decoding import WORKING_PIXELS

MOST_TESTS = 120  # Of one image against the query, in a default search.
BATCH = 6
LEAST_VOTES = 0.8
DOUBTFUL_BITS = 3
MIRRORED_CANDIDATES = 2
# Votes take time in proportion to the archive. In a larger one, only the vector gives candidates.
MOST_IMAGES_FOR_VOTES = 150_000
EXPANSIONS = 2
# The evidence that an expanded query needs. Its many keypoints make chance matches likelier, but
# where the query is known to recur, an image that the vector also puts near is likely to be right,
# if the inliers are spread over it.
LINKED_EVIDENCE, NEAR_LINKED_EVIDENCE = 8.0, 4.0
LEAST_SPREAD = 0.005
LINK_DISCOUNT = 0.5  # Each expansion multiplies the strength of what it finds by this.


@dataclass(frozen=True)
class Found:
    """A verified match. `links` counts the expansions that it took."""

    match: Match
    strength: float
    links: int


def matches(
    images: StoredImages,
    keypoints: InvertedFile,
    query: Identified,
    nearest: Array,
    allowed: Array | None,
) -> tuple[Array, Array]:
    """The verified rows, without the query's own, and their strengths in (0, 1), strongest first.

    Args:
        images, keypoints: An index, and its inverted file.
        query: If it is indexed, only its stored keypoints are used.
        nearest: The rows that are nearest by the whole-image vector, best first.
        allowed: A mask of the rows that may be tested.
    """
    ours = keypoints_of(query, images.snapshot, keypoints)
    return matches_of(ours, query.example.row, images.snapshot, keypoints, nearest, allowed)


def matches_of(
    ours: Keypoints,
    own_row: int | None,
    snapshot: VectorSnapshot,
    keypoints: InvertedFile,
    nearest: Array,
    allowed: Array | None,
) -> tuple[Array, Array]:
    """`matches`, given the query's keypoints. It needs only snapshots, so any process can do it."""
    search = Search(snapshot, keypoints, allowed, own_row, MOST_TESTS)
    doubtful = DOUBTFUL_BITS if len(snapshot) <= MOST_IMAGES_FOR_VOTES else None
    search.ask(ours, nearest, doubtful)
    search.test(ours.mirrored(), search.open(nearest)[:MIRRORED_CANDIDATES])
    search.follow_links(ours, nearest, doubtful)
    return search.ranked()


def keypoints_of(query: Identified, snapshot: VectorSnapshot, keypoints: InvertedFile) -> Keypoints:
    """The stored ones. A new image has more, at other scales, as a box may be any size."""
    if query.example.row is not None:
        return keypoints.stored(int(snapshot.ids[query.example.row]))
    usual = Keypoints.of_records(query.example.read("keypoints").records)
    grey = query.picture(WORKING_PIXELS).working_grey(WORKING_PIXELS)
    return Keypoints.joined([usual, between_levels(grey)])


def _is_linked(match: Match, is_near: bool) -> bool:
    """Whether an expanded query's match is verified."""
    if match.evidence >= LINKED_EVIDENCE:
        return True
    return is_near and match.evidence >= NEAR_LINKED_EVIDENCE and match.spread >= LEAST_SPREAD


class Search:
    """Tests rows against a query, up to `most_tests` times in all.

    `found` has the rows that were verified, and `doubtful` the best match of each other row.
    """

    def __init__(
        self,
        snapshot: VectorSnapshot,
        keypoints: InvertedFile,
        allowed: Array | None,
        own_row: int | None,
        most_tests: int,
    ) -> None:
        self._snapshot, self._keypoints = snapshot, keypoints
        self._allowed, self._own_row, self._tests_left = allowed, own_row, most_tests
        self._closed: set[int] = set()  # A slanted or expanded query must not overrule these.
        self.found: dict[int, Found] = {}
        self.doubtful: dict[int, Match] = {}

    def ask(
        self,
        query: Keypoints,
        nearest: Array,
        doubtful_bits: int | None,
        batch: int = BATCH,
        least_votes: float = LEAST_VOTES,
        links: int = 0,
    ) -> None:
        """Go down the votes and then `nearest`, each until a whole batch has no match.

        With `doubtful_bits` of None, no votes are taken.
        """
        voted = (
            nearest[:0] if doubtful_bits is None else self._voted(query, doubtful_bits, least_votes)
        )
        tested: set[int] = set()
        for rows in (voted, nearest):
            for some in chunks(self.open(rows, but=tested), batch):
                tested.update(some.tolist())
                if not self.test(query, some, links, nearest):
                    break

    def follow_links(self, query: Keypoints, nearest: Array, doubtful_bits: int | None) -> None:
        """Ask again with `query` expanded by what it has found, while that finds more."""
        for links in range(1, EXPANSIONS + 1):
            found = (self.found[row].match for row in self.ranked()[0].tolist())
            lenders = [match for match in found if match.query is query]
            if self._tests_left <= 0 or (wider := expanded(query, lenders)) is None:
                return
            query = wider
            self.ask(query, nearest, doubtful_bits, 2 * BATCH, links=links)

    def test(
        self, query: Keypoints, rows: Array, links: int = 0, nearest: Container[int] = ()
    ) -> int:
        """Match `query` with each row. Returns how many were verified."""
        before, rows = len(self.found), rows[: max(self._tests_left, 0)]
        self._tests_left -= len(rows)
        for row in rows.tolist():
            image = self._keypoints.stored(int(self._snapshot.ids[row]))
            if (match := verification.match(query, image)) is None:
                continue
            if match.only_frame and match.worths.sum() >= verification.LEAST_EVIDENCE:
                self._closed.add(row)
            if _is_linked(match, row in nearest) if links else match.verified:
                self.found[row] = Found(match, match.strength * LINK_DISCOUNT**links, links)
            elif not links and match.evidence >= self.doubtful.get(row, match).evidence:
                self.doubtful[row] = match
        return len(self.found) - before

    def settle(self, right: Collection[int]) -> None:
        """Take a surer verdict: of the rows that were found or doubtful, just these are right."""
        matched = self.doubtful | {row: one.match for row, one in self.found.items()}
        self._closed |= self.found.keys()
        self.found = {row: Found(matched[row], matched[row].strength, 0) for row in right}
        self.doubtful = {}

    def open(self, rows: Array, but: Collection[int] = ()) -> Array:
        """Those of `rows` that may be results, and are not yet settled."""
        rows = rows if self._allowed is None else rows[self._allowed[rows]]
        done = {*self.found, *self._closed, self._own_row, *but}
        return np.array([row for row in rows.tolist() if row not in done], int)

    def ranked(self) -> tuple[Array, Array]:
        """The rows that were found and their strengths, strongest first."""
        strengths = np.array([one.strength for one in self.found.values()])
        return self._best_first(np.array(list(self.found), int), strengths)

    def _voted(self, query: Keypoints, doubtful_bits: int, least: float) -> Array:
        ids, votes = self._keypoints.vote(query, doubtful_bits, least)
        rows = self._snapshot.rows_of(ids)
        # The last digits of a sum depend on the order of the rows.
        return self._best_first(rows[rows >= 0], votes[rows >= 0].round(6))[0]

    def _best_first(self, rows: Array, scores: Array) -> tuple[Array, Array]:
        """Ties go by content, since the order of rows follows the files' names."""
        order = np.lexsort((self._snapshot.keys[rows], -scores))
        return rows[order], scores[order]
