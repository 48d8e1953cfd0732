"""Bringing a snapshot, everything that a search reads, up to date with the catalogue."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue, Header, Listing
from nearpix.index.neighbours import Graph
from nearpix.index.paths import PathTable
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.comparison import Probes
from nearpix.retrieval.search import context
from nearpix.retrieval.search.context import Links, Projection

# Raise it when a snapshot's arrays change in layout or meaning. Older ones are then rebuilt.
RECIPE = 1
# Everything is fitted again when the archive is small, or has grown by this factor.
ALWAYS_REFIT_ROWS = 4096
REFIT_GROWTH = 1.05
EXACT_LINKS_ROWS = 20_000
# The description that each kind's default ranking reads, and so has a copy in the snapshot.
_COPIED = {"learned": "learned", "classic": "histograms"}
_SAMPLE_ROWS = 16_384
_CHUNK_ROWS = 4096


def notes_for(header: Header) -> dict[str, Any]:
    return {
        "recipe": RECIPE,
        "settings": header.settings,
        "generation": header.generation,
        "stamp": header.stamp,
    }


def update(
    catalogue: Catalogue, listing: Listing, kind: str, folder: Path, base: Snapshot | None
) -> Snapshot:
    """Publish in `folder` the snapshot of `listing`, keeping what still holds of `base`."""
    if base is not None and not _leads_to(base, listing):
        base = None
    rows, known = len(listing.ids), len(base["ids"]) if base else 0
    fitted = base.notes["fitted"] if base else 0
    draft = Draft(folder, base)
    if base is None or rows > known:
        draft.extend("ids", listing.ids[known:])
        draft.extend("keys", listing.keys[known:])
    if kind == "keypoints":
        from nearpix.retrieval.matching import inverted_file

        inverted_file.extend(draft, catalogue, known)
        return draft.publish({**notes_for(listing.header), "fitted": 0})
    if base is None or rows > known:
        refit = base is None or rows <= ALWAYS_REFIT_ROWS or rows >= REFIT_GROWTH * fitted
        if refit and rows > EXACT_LINKS_ROWS:
            logging.getLogger("nearpix").info("Fitting the search to %s images.", f"{rows:,}")
        for ids in chunks(listing.ids[known:]):
            data = np.frombuffer(b"".join(catalogue.read(_COPIED[kind], ids)), np.uint8)
            draft.extend(_COPIED[kind], data.reshape(len(ids), -1))
        fit(draft, partial(raw_vectors, catalogue, draft, kind), None if refit else base, kind)
        fitted = rows if refit else fitted
    elif base is not None and not base.is_intact("graph"):
        _grown_graph(draft, None)
    PathTable.write(draft, listing.paths, np.searchsorted(listing.ids, listing.owners), rows)
    return draft.publish({**notes_for(listing.header), "fitted": fitted})


def fit(
    draft: Draft, raw: Callable[[Array], Array], base: Snapshot | None, kind: str = "learned"
) -> None:
    """Give vectors, links and context to the rows that `base` lacks, from their `raw` vectors."""
    _project(draft, raw, len(base["ids"]) if base else 0, kind)
    _link(draft, base)


def raw_vectors(catalogue: Catalogue, arrays: Draft | Snapshot, kind: str, rows: Array) -> Array:
    """The images' own vectors, before anything is fitted to them."""
    return Probes.parse(kind).sets(partial(read_rows, catalogue, arrays, rows)).vectors


def read_rows(catalogue: Catalogue, arrays: Draft | Snapshot, rows: Array, column: str) -> Any:
    """A stored description of each row, from the snapshot if it has a copy."""
    if column in arrays.entries:
        return arrays[column][rows]
    return catalogue.read(column, arrays["ids"][rows])


def chunks(rows: Array) -> Iterator[Array]:
    return (rows[start : start + _CHUNK_ROWS] for start in range(0, len(rows), _CHUNK_ROWS))


def _leads_to(base: Snapshot, listing: Listing) -> bool:
    """Whether the catalogue has only gained images since `base`."""
    known = len(base["ids"])
    return (
        base.notes["settings"] == listing.header.settings
        and np.array_equal(base["ids"], listing.ids[:known])
        and np.array_equal(base["keys"], listing.keys[:known])
    )


def _project(draft: Draft, raw: Callable[[Array], Array], start: int, kind: str) -> None:
    """Add the vectors of the rows from `start`. From 0, first fit the projection."""
    keys = draft["keys"]
    if start == 0:
        draft.put("vectors", np.empty((0, context.DIMENSIONS), np.float32))
        if not len(keys):
            return
        sample = np.sort(np.argsort(keys)[:_SAMPLE_ROWS])  # Hashes make a fair sample.
        projection = Projection.fit(np.concatenate([raw(some) for some in chunks(sample)]), kind)
        draft.put("mean", projection.mean)
        draft.put("axes", projection.axes)
    projection = Projection(draft["mean"], draft["axes"])
    for some in chunks(np.arange(start, len(keys))):
        draft.extend("vectors", projection.apply(raw(some)))


def _grown_graph(draft: Draft, base: Snapshot | None) -> Graph:
    graph = (base and Graph.load(base)) or Graph(context.DIMENSIONS)
    graph.grow(draft["vectors"])
    graph.save(draft)
    return graph


def _link(draft: Draft, base: Snapshot | None) -> None:
    """Link the rows that `base` lacks, and work out the context of every row that they touch."""
    vectors = draft["vectors"]
    rows, start = len(vectors), len(base["ids"]) if base else 0
    shape = (rows, context.NEIGHBOURS)
    links = Links(np.empty(shape, np.int32), np.empty(shape, np.float32))
    if base is not None:
        links.rows[:start], links.cosines[:start] = base["links"], base["cosines"]
    touched = np.arange(rows) >= start
    graph = _grown_graph(draft, base)
    search = neighbours.scan if rows <= EXACT_LINKS_ROWS else graph.nearest
    # An old image may count a new one among its nearest when the reverse is not so. Look wider.
    wanted = context.NEIGHBOURS * (4 if start else 1) + 1
    for some in chunks(np.arange(start, rows)):
        found = search(vectors, vectors[some], wanted)
        cosines = np.column_stack([(vectors[them] * vectors[some]).sum(axis=1) for them in found.T])
        cosines[found == some[:, None]] = -1
        best = Links.best_of(found, cosines)
        links.rows[some], links.cosines[some] = best.rows, best.cosines
        for new, place in zip(*np.nonzero(found < start), strict=True):
            touched[found[new, place]] |= _offer(
                links, found[new, place], some[new], cosines[new, place]
            )
    del graph, search

    contexts = np.empty(vectors.shape, np.float16)
    contexts[start:] = vectors[start:]
    if base is not None:
        contexts[:start] = base["contexts"]
        touched |= touched[links.rows].any(axis=1)
    if rows:
        context.diffuse(contexts, np.flatnonzero(touched), vectors, links)
    draft.put("links", links.rows)
    draft.put("cosines", links.cosines)
    draft.put("contexts", contexts)


def _offer(links: Links, row: int, newcomer: int, cosine: float) -> bool:
    """Put `newcomer` among a row's links if it is nearer than the farthest of them."""
    if cosine <= links.cosines[row, -1]:
        return False
    place = np.count_nonzero(links.cosines[row] >= cosine)
    links.rows[row, place:] = [newcomer, *links.rows[row, place:-1]]
    links.cosines[row, place:] = [cosine, *links.cosines[row, place:-1]]
    return True
