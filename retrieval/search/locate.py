"""Where an object, a crop or a copy occurs in the archive: a cascade, cheap tests first.

1. Keypoints vote in the inverted file, and the whole-image vector adds its own nearest.
2. Each candidate is verified by its keypoints' geometry and then its pixels: see `sightings`.

If that finds nothing, the query may show its object at a slant, and is tried squeezed four ways.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry, views
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.matching.sightings import Sighting, sightings
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.search import filters, results
from nearpix.retrieval.search.examples import Identified
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.results import Result
from nearpix.retrieval.search.stored import IndexGallery, StoredImages

# How many candidates each source gives at a time.
BY_VOTES = 20
BY_VECTOR = 6
BY_SLANTED_VOTES = 8
SLANTS = np.arange(4) * np.pi / 4
# The next candidates by votes are tested only if this share of the last ones were right.
LEAST_SHARE_VERIFIED = 0.25

Outline = list[tuple[float, float]]


@dataclass(frozen=True)
class Located(Result):
    """Each outline is the corners of a shared part, in the pixels of the upright result."""

    outlines: list[Outline]
    width: int
    height: int


def locate(
    gallery: IndexGallery, keypoints: InvertedFile, query: Identified, options: Options
) -> list[Located]:
    """The files that show what `query` does, the surest first."""
    snapshot, example = gallery.snapshot, query.example
    if not len(snapshot):
        return []
    picture, mask = query.picture(views.QUERY_PIXELS), filters.mask(gallery.source, options)
    cascade = _Cascade(gallery.source, keypoints, mask.rows, example.row)
    with ThreadPoolExecutor(1) as helper:  # The model takes as long as the keypoints do.
        by_vector = helper.submit(gallery.nearest, example, BY_VECTOR, mask.rows)
        if not len((view := View.of(picture)).keypoints):
            return []
        cascade.follow_votes(view, BY_VOTES, options.top)
        cascade.test(view, by_vector.result())
    found = cascade.found
    for angle in SLANTS:
        if not found.keys() - {example.row}:
            cascade.follow_votes(view.squeezed(angle), BY_SLANTED_VOTES, options.top)
    rows, nearness = (
        np.array(list(found), int),
        np.array([s[0].nearness for _, s in found.values()]),
    )
    located = []
    for result in results.best(snapshot, rows, nearness, nearness, mask.files, options, example):
        image, seen = found[gallery.source.row_of(result.image)]
        outlines = [geometry.in_pixels(one.outline, image.width, image.height) for one in seen]
        located.append(
            Located(**vars(result), outlines=outlines, width=image.width, height=image.height)
        )
    return located


class _Cascade:
    """Tests candidates, and keeps in `found` each row that passes, with its view and sightings."""

    def __init__(
        self,
        images: StoredImages,
        keypoints: InvertedFile,
        allowed: Array | None,
        own_row: int | None,
    ) -> None:
        self._images, self._keypoints = images, keypoints
        self._allowed, self._own_row = allowed, own_row
        self._tested: set[tuple[View, int]] = set()
        self.found: dict[int, tuple[View, list[Sighting]]] = {}

    def follow_votes(self, view: View, batch: int, top: int) -> None:
        """Go down the votes for as long as they keep being right."""
        rows = self._images.snapshot.rows_of(self._keypoints.vote(view.keypoints)[0])
        rows = rows[rows >= 0]
        rows = rows if self._allowed is None else rows[self._allowed[rows]]
        for start in range(0, 2 * top + 1, batch):
            if self.test(view, rows[start : start + batch]) < LEAST_SHARE_VERIFIED * batch:
                break

    def test(self, view: View, rows: Array) -> int:
        """Returns how many were newly found."""
        before = len(self.found)
        new = [r for r in rows.tolist() if r not in self.found and (view, r) not in self._tested]
        stored = views.stored(self._images.catalogue, self._images.snapshot.ids[new])
        for row, image in zip(new, stored, strict=True):
            self._tested.add((view, row))
            own = row == self._own_row
            if seen := [Sighting(1, image.frame)] if own else sightings(view, image):
                self.found[row] = image, seen
        return len(self.found) - before
