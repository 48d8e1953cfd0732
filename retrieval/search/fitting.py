"""Making a `VectorSnapshot` of a listing, and keeping what still holds of the last one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array, chunks
from nearpix.index.facts import FactTable
from nearpix.index.neighbours import Graph
from nearpix.index.paths import PathTable
from nearpix.index.records import Listing
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search import linking, projection
from nearpix.retrieval.search.projection import Projection
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot, read_copy

# Everything is fitted afresh while the archive is this small, and whenever this share of it has
# come or gone. In between, the projection stays, and only the links near a change are redone.
ALWAYS_REFIT_ROWS = 4096
REFIT_SHARE = 0.05
_SAMPLE_ROWS = 16_384

Blobs = Callable[[str, Array], Sequence[bytes]]
"""Gives a descriptor's stored bytes for each of some ids."""


def update(
    folder: Path,
    base: Snapshot | None,
    listing: Listing,
    origin: Origin,
    space: Space,
    blobs: Blobs,
) -> Snapshot:
    """Publish in `folder` the snapshot of `listing`. Rows that `base` has keep their order."""
    draft, old = Draft(folder, base), VectorSnapshot(base) if base else None
    kept = np.flatnonzero(np.isin(old.ids, listing.ids)) if old else np.empty(0, int)
    new = np.flatnonzero(old.rows_of(listing.ids) < 0) if old else np.arange(len(listing.ids))
    gone = len(old) - len(kept) if old else 0
    fitted, changed = (old.origin.fitted, old.origin.changed) if old else (0, 0)
    if not old or gone or len(new):
        if old and gone:
            _keep_rows(
                draft, old, kept, ("ids", "keys", "vectors", *space.descriptors), space.chunk_rows
            )
        _add_rows(draft, listing.ids[new], listing.keys[new], space, blobs)
        changed += gone + len(new)
        # Links by sets are too slow to redo for every change.
        is_quick = len(listing.ids) <= ALWAYS_REFIT_ROWS and space.linking.sets is None
        if is_quick or changed >= REFIT_SHARE * fitted:
            old, kept, fitted, changed = None, kept[:0], len(listing.ids), 0
        _project(draft, space, len(kept))
        _link(draft, space, old, kept)
    rows = draft["rows_by_id"]
    first_rows = np.empty(len(listing.ids), np.int32)
    first_rows[rows[listing.ids]] = rows[listing.contents]
    PathTable.write(draft, listing.paths, rows[listing.file_contents], first_rows)
    by_row = np.argsort(rows[listing.ids])
    of_rows = {name: values[by_row] for name, values in listing.item_facts.items()}
    FactTable.write(draft, {**listing.file_facts, **of_rows})
    return replace(origin, fitted=fitted, changed=changed).publish(draft)


def _keep_rows(
    draft: Draft, old: VectorSnapshot, kept: Array, names: Sequence[str], at_once: int
) -> None:
    for name in names:
        draft.put(name, old.arrays.take(name, kept[:0]))
        for some in chunks(kept, at_once):
            draft.extend(name, old.arrays.take(name, some))


def _add_rows(draft: Draft, ids: Array, keys: Array, space: Space, blobs: Blobs) -> None:
    draft.extend("ids", ids)
    draft.extend("keys", keys)
    draft.put("rows_by_id", neighbours.rows_by_id(draft["ids"]))
    for name in space.descriptors:
        for some in chunks(ids, space.chunk_rows):
            data = np.frombuffer(b"".join(blobs(name, some)), np.uint8)
            draft.extend(name, data.reshape(len(some), -1))


def _project(draft: Draft, space: Space, start: int) -> None:
    """Add the vectors of the rows from `start`. From 0, first fit the projection."""

    def own_vectors(rows: Array) -> Array:
        return space.vectors(partial(read_copy, draft, rows))

    keys = draft["keys"]
    if start == 0:
        draft.put("vectors", np.empty((0, projection.DIMENSIONS), np.float32))
        if not len(keys):
            return
        if len(keys) > neighbours.SCAN_ROWS:
            logging.getLogger("nearpix").info("Fitting the search to %s images.", f"{len(keys):,}")
        sample = np.sort(np.argsort(keys)[:_SAMPLE_ROWS])  # Hashes make a fair sample.
        vectors = np.concatenate([own_vectors(some) for some in chunks(sample, space.chunk_rows)])
        fitted = Projection.fit(vectors, space)
        draft.put("mean", fitted.mean)
        draft.put("axes", fitted.axes)
    fitted = Projection(draft["mean"], draft["axes"])
    for some in chunks(np.arange(start, len(keys)), space.chunk_rows):
        draft.extend("vectors", fitted.apply(own_vectors(some)))


def _link(draft: Draft, space: Space, old: VectorSnapshot | None, kept: Array) -> None:
    """Write the graph, the links and the contexts. The first rows are `old`'s `kept` ones."""
    vectors = draft["vectors"]
    graph = Graph(vectors, draft["ids"], old.arrays if old else None)
    if old:
        graph.remove(np.delete(old.ids, kept))
    graph.add(len(kept))
    graph.save(draft)
    links, changed = linking.link(
        vectors,
        linking.kept_links(old.links, kept) if old else None,
        partial(neighbours.scan, vectors)
        if len(vectors) <= neighbours.SCAN_ROWS
        else graph.nearest,
        space.linking,
        partial(read_copy, Snapshot(draft.folder, {}, draft.entries)),
    )
    del graph  # Diffusion needs its memory.
    draft.put("links", links.rows)
    draft.put("cosines", links.cosines)
    old_contexts = old.contexts(kept) if old else None
    draft.put("contexts", linking.contexts(vectors, links, changed, old_contexts))
