"""The themes of an index: its files in groups by subject, each file in exactly one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import SIGLIP2
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.search import filters
from nearpix.retrieval.search.galleries import Galleries
from nearpix.retrieval.search.projection import Projection
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.search.stored import IndexGallery
from nearpix.retrieval.themes import clustering, naming
from nearpix.retrieval.vectors import unit

# This many pictures are enough to fit a projection, and to find what a theme is about.
_FITTED_ON, _NAMED_BY = 8192, 256


@dataclass(frozen=True)
class Theme:
    """Files with one subject. The three lists run side by side, the most typical file first.

    Attributes:
        theme: A title that no other theme has: its name, as "dogs" or "dogs (2)", or "theme 7".
        name: The candidate that fits it, or None.
        paths: The files.
        typicality: Each one's cosine with the theme's centre.
        images: The id of the picture that stands for each file, as `Indexed` takes it.
    """

    theme: str
    name: str | None
    paths: list[Path]
    typicality: list[float] = field(repr=False)
    images: list[int] = field(repr=False)


def themes(galleries: Galleries, wanted: Filter, text: str | Sequence[str] = ()) -> list[Theme]:
    """Group the files that pass a filter. The theme with the most distinct pictures comes first.

    Args:
        galleries: Those of the index.
        wanted: Which files to group. The others have no say in the outcome.
        text: Candidate names. They change no group, and need an index with words.
    """
    candidates = [text] if isinstance(text, str) else list(text)
    gallery = galleries.current(spaces.JOINED if candidates else None)
    meanings = np.array([runtime.text_vector(SIGLIP2, words) for words in candidates])
    snapshot, mask = gallery.snapshot, filters.mask(gallery.source, wanted)
    rows = np.arange(len(snapshot)) if mask.rows is None else np.flatnonzero(mask.rows)
    if not len(rows):
        return []
    # Rows follow file names. Hashes do not, and their first few thousand are a fair sample.
    rows = rows[np.argsort(snapshot.keys[rows], kind="stable")]
    vectors = snapshot.vectors()[rows] if len(rows) == len(snapshot) else _refitted(gallery, rows)
    standing = _one_for_each_content(gallery, rows, vectors)
    rows, vectors = rows[standing], vectors[standing]

    labels = clustering.clusters(vectors)
    typicality = np.einsum("ij,ij->i", vectors, clustering.centres(vectors, labels)[labels])
    groups = _members(labels)
    names: list[str | None] = [None] * len(groups)
    if candidates:
        centres = np.array([_word_centre(gallery, rows[group]) for group in groups])
        names = [None if c is None else candidates[c] for c in naming.choose(centres @ meanings.T)]

    found, paths = [], snapshot.paths.every()
    for group, name, title in zip(groups, names, _titles(names), strict=True):
        # The two pictures of a pair are equally typical, and rounding errors must not order them.
        group = group[np.argsort(-typicality[group].round(4), kind="stable")]
        files, places = snapshot.paths.files_of(rows[group])
        passing = slice(None) if mask.files is None else mask.files[files]
        files, shown = files[passing].tolist(), group[places[passing]]
        lists = typicality[shown].tolist(), snapshot.ids[rows[shown]].tolist()
        found.append(Theme(title, name, [paths[file] for file in files], *lists))
    return found


def _refitted(gallery: IndexGallery, rows: Array) -> Array:
    """The projected vectors that an index of just these rows would have.

    In the whole archive's projection, what they all share would hide what sets them apart.
    """

    def own(some: Array) -> Array:
        return gallery.space.vectors(partial(gallery.source.read, some))

    sample = np.concatenate([own(some) for some in chunks(rows[:_FITTED_ON])])
    projection = Projection.fit(sample, gallery.space)
    return np.concatenate([projection.apply(own(some)) for some in chunks(rows)])


def _one_for_each_content(gallery: IndexGallery, rows: Array, vectors: Array) -> Array:
    """Rising places in `rows`. A video or a document is stood for by its most typical item."""
    paths = gallery.snapshot.paths
    files, places = paths.files_of(rows)
    contents = np.empty(len(rows), int)
    contents[places] = paths.rows[files]
    typicality = np.einsum("ij,ij->i", vectors, clustering.centres(vectors, contents)[contents])
    order = np.argsort(-typicality.round(4), kind="stable")
    return np.sort(order[np.unique(contents[order], return_index=True)[1]])


def _members(labels: Array) -> list[Array]:
    """Each cluster's rising places, the largest cluster first."""
    groups = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    return sorted(groups, key=lambda group: (-len(group), group[0]))


def _word_centre(gallery: IndexGallery, rows: Array) -> Array:
    return unit(spaces.WORDS.vectors(partial(gallery.source.read, rows[:_NAMED_BY])).sum(axis=0))


def _titles(names: Sequence[str | None]) -> Iterator[str]:
    taken: set[str] = set()
    for number, name in enumerate(names, 1):
        title = stem = name or f"theme {number}"
        repeats = count(2)
        while title in taken:
            title = f"{stem} ({next(repeats)})"
        taken.add(title)
        yield title
