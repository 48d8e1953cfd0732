"""Where an object, a crop or a copy occurs in the archive: a cascade, cheap tests first.

1. Keypoints find candidates and verify them, as for the default ranking: see `verified`. Here the
   query has many more keypoints, and is also tried mirrored.
2. The pixels decide the doubtful matches, and sharpen the outlines: see `sightings`.

If that finds nothing, the query may show its object at a slant, and is tried squeezed four ways.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry, verification, views
from nearpix.retrieval.matching.inverted_file import DOUBTFUL_BITS, InvertedFile
from nearpix.retrieval.matching.sightings import Sighting, sightings
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.search import filters, results
from nearpix.retrieval.search.examples import Identified
from nearpix.retrieval.search.gallery import Example
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.ranking import VERIFIED_SCORE
from nearpix.retrieval.search.results import Result
from nearpix.retrieval.search.stored import IndexGallery, StoredImages
from nearpix.retrieval.search.verified import Search

# How many candidates are tested at a time: for the query itself, and mirrored or at a slant.
BATCH, ALTERED_BATCH = 20, 8
BY_VECTOR = 50
SLANTS = np.arange(4) * np.pi / 4
# Keypoints are matched so many times, and pixels compared so many, and more for each result.
MOST_TESTS, TESTS_PER_RESULT = 300, 4
MOST_COMPARED, COMPARED_PER_RESULT = 20, 2
# What is found only through links keeps this share of its strength.
LINKED_SHARE = 0.4
LEAST_KEYPOINTS = 30  # A query with fewer has too little detail to be sure of a match.

Outline = list[tuple[float, float]]
_Seen = dict[int, tuple[View, list[Sighting]]]


@dataclass(frozen=True)
class Located(Result):
    """Each outline is the corners of a shared part, in the pixels of the upright result."""

    outlines: list[Outline]


def locate(
    gallery: IndexGallery, keypoints: InvertedFile, query: Identified, options: Options
) -> list[Located]:
    """The files that show what `query` does, the surest first."""
    snapshot, example = gallery.snapshot, query.example
    if not len(snapshot):
        return []
    picture, mask = query.picture(views.QUERY_PIXELS), filters.mask(gallery.source, options)
    most_tests = MOST_TESTS + TESTS_PER_RESULT * options.top
    new_search = partial(Search, snapshot, keypoints, mask.rows, example.row, most_tests)
    with ThreadPoolExecutor(1) as helper:  # The model takes as long as the keypoints do.
        by_vector = helper.submit(_nearest, gallery, example, mask.rows)
        view = View.of(picture)
    found = _sighted(gallery.source, new_search, view, by_vector.result(), options.top)
    if not found and len(view.keypoints) < LEAST_KEYPOINTS:
        logging.getLogger("nearpix").warning(
            "The image has too little detail to locate: %d keypoints. Try: nearpix query",
            len(view.keypoints),
        )
    if example.row is not None and len(view.keypoints):
        (own,) = views.stored(gallery.source.catalogue, snapshot.ids[[example.row]])
        found[example.row] = own, [Sighting(1, own.frame)]
    if not found:
        return []
    rows = np.array(list(found))
    strengths = np.array([seen[0].strength for _, seen in found.values()])
    # Both numbers are on the scales of `query`, so a threshold means the same in either.
    nearness = _nearness(gallery, example, rows, options)
    scores = VERIFIED_SCORE + (1 - VERIFIED_SCORE) * strengths
    located = []
    for result in results.best(snapshot, rows, nearness, scores, mask.files, options, example):
        image, seen = found[gallery.source.row_of(result.image)]
        outlines = [geometry.in_pixels(one.outline, image.width, image.height) for one in seen]
        located.append(Located(**vars(result), outlines=outlines))
    return located


def _nearness(gallery: IndexGallery, example: Example, rows: Array, options: Options) -> Array:
    is_classic = gallery.space is spaces.CLASSIC
    comparison = options.comparison(spaces.CLASSIC.name) if is_classic else options.comparison()
    nearness = gallery.nearness(example.sets(comparison.probes), rows, comparison)
    return np.where(rows == example.row, 1, nearness)


def _nearest(gallery: IndexGallery, example: Example, allowed: Array | None) -> Array:
    vector = gallery.vector(example)
    rows = gallery.candidates.nearest(vector, BY_VECTOR, allowed, None)
    cosines = gallery.snapshot.vectors(rows) @ vector
    return np.asarray(rows[np.lexsort((gallery.snapshot.keys[rows], -cosines))])


def _sighted(
    images: StoredImages, new_search: Callable[[], Search], view: View, nearest: Array, top: int
) -> _Seen:
    """Each row that shows the query, other than its own."""

    def look(search: Search, one: View, candidates: Array, batch: int) -> _Seen:
        search.ask(one.keypoints, candidates, DOUBTFUL_BITS, batch, least_votes=0)
        seen = _compared(images, search, one, view, top)
        search.follow_links(one.keypoints, nearest, DOUBTFUL_BITS)
        linked = [row for row in search.ranked()[0].tolist() if search.found[row].links]
        for row, image in _views(images, linked, top):
            found = search.found[row]
            seen[row] = image, [Sighting(LINKED_SHARE * found.strength, found.match.outline)]
        return seen

    seen = look(upright := new_search(), view, nearest, BATCH)
    # A search of its own, as a symmetrical part of a mirrored thing also matches the wrong way.
    for row, other in look(new_search(), view.mirrored(), nearest, ALTERED_BATCH).items():
        if row not in seen or other[1][0].strength > seen[row][1][0].strength:
            seen[row] = other
    for angle in SLANTS:
        seen = seen or look(upright, view.squeezed(angle), nearest[:0], ALTERED_BATCH)
    return seen


def _compared(images: StoredImages, search: Search, view: View, upright: View, top: int) -> _Seen:
    """The sightings of `view` in the search's best rows. It forgets the matches that give none.

    A mirrored or slanted view counts only where it matches better than the `upright` one.
    """
    doubtful = sorted(search.doubtful, key=lambda row: -search.doubtful[row].fit.evidence)
    rows, seen = list(dict.fromkeys([*search.ranked()[0].tolist(), *doubtful])), _Seen()
    for row, image in _views(images, rows, top):
        is_best = view is upright or _worth(view, image) > _worth(upright, image)
        if is_best and (found := sightings(view, image)):
            seen[row] = image, found
    search.settle(seen)
    return seen


def _worth(query: View, image: View) -> float:
    match = verification.match(query.keypoints, image.keypoints)
    return float(match.worths.sum()) if match else 0


def _views(images: StoredImages, rows: list[int], top: int) -> Iterator[tuple[int, View]]:
    """The first of `rows`, as many as `top` results call for."""
    if rows := rows[: MOST_COMPARED + COMPARED_PER_RESULT * top]:
        yield from zip(rows, views.stored(images.catalogue, images.snapshot.ids[rows]), strict=True)
