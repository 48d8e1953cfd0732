"""Wrong labels in a data set, where an image may have copies, and several labels or none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from nearpix.eval.audit import doubts
from nearpix.eval.audit.findings import Finding
from nearpix.eval.datasets import Dataset
from nearpix.eval.datasets.dataset import ABSENT, NO_CLASS, SHOWN
from nearpix.index.arrays import Array
from nearpix.retrieval.search.context import Links

LEAST_CHANCE = 0.5  # That a label is wrong, for it to be named.
_TRUST_IN_ABSENCE = 0.3  # A whole image's vector may miss a small thing that is really there.
_UNTOLD = "the images are too few or too alike to tell the classes apart"


def originals_of(paths: Sequence[Path], repeated: Sequence[Finding]) -> Array:
    """For each image, a number that it shares with its copies."""
    places = {path: place for place, path in enumerate(paths)}
    pairs = [(one.path, one.other) for one in repeated]
    ends = np.array([(places[a], places[b]) for a, b in pairs if a in places and b in places], int)
    graph = coo_array((np.ones(len(ends)), ends.reshape(-1, 2).T), shape=(len(paths),) * 2)
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def links_within(links: Links, rows: Array, originals: Array) -> Links:
    """The archive's links between these `rows`, by place. A link to an image's copy is emptied."""
    places = np.full(len(links.rows), -1)
    places[rows] = np.arange(len(rows))
    others = places[links.rows[rows]]
    stays = (others >= 0) & (originals[others] != originals[:, None])
    return Links(others.clip(min=0), np.where(stays, links.cosines[rows], np.float32(-1)))


def wrong_labels(
    data: Dataset, vectors: Array, links: Links, originals: Array, notes: list[str]
) -> list[Finding]:
    """A finding for each image whose label is likelier wrong than right.

    What cannot be judged is said in `notes`.
    """
    judge = _wrong_classes if data.several is None else _wrong_label_sets
    return list(judge(data, vectors, links, originals, notes))


def _doubts(
    vectors: Array, links: Links, given: Array, originals: Array, rate: float
) -> doubts.Doubts:
    """Copies with one label count once, so that they cannot vouch for each other."""
    both = originals.astype(int) * (given.max() + 2) + given
    _, firsts, places = np.unique(both, return_index=True, return_inverse=True)
    among = Links(places[links.rows[firsts]], links.cosines[firsts])
    found = doubts.judge(vectors[firsts], among, given[firsts], rate)
    return doubts.Doubts(found.chance[places], found.likelier[places])


def _wrong_classes(
    data: Dataset, vectors: Array, links: Links, originals: Array, notes: list[str]
) -> Iterator[Finding]:
    found = _doubts(vectors, links, data.labels, originals, doubts.SLIP_RATE)
    if data.classes and (found.likelier < 0).all():
        notes.append(f"Labels were not checked: {_UNTOLD}.")
    for image in np.flatnonzero(found.chance > LEAST_CHANCE):
        given, likelier = data.classes[data.labels[image]], data.classes[found.likelier[image]]
        why, chance = f"labelled {given}, but more like {likelier}", float(found.chance[image])
        yield Finding(data.paths[image], "label", chance, why, likelier=likelier)


def _wrong_label_sets(
    data: Dataset, vectors: Array, links: Links, originals: Array, notes: list[str]
) -> Iterator[Finding]:
    """Each class is a question of yes or no. An image is named for its most doubtful answer."""
    chances, untold = np.zeros(data.truth.shape, np.float32), []
    for label, column in enumerate(data.truth.T):
        given = np.select([column == SHOWN, column == ABSENT], [1, 0], NO_CLASS)
        rate = doubts.SLIP_RATE / len(data.classes)
        found = _doubts(vectors, links, given, originals, rate)
        chances[:, label] = found.chance
        if (found.likelier < 0).all():
            untold.append(data.classes[label])
    if untold:
        notes.append(f"These labels were not checked, as {_UNTOLD}: {', '.join(untold)}.")
    for image in np.flatnonzero(chances.max(axis=1) > LEAST_CHANCE).tolist():
        name, shown = data.classes[chances[image].argmax()], set(data.classes_of(image))
        why = f"seems {'not ' if name in shown else ''}to show {name}"
        likelier, chance = "|".join(sorted(shown ^ {name})), float(chances[image].max())
        if name in shown:
            chance = LEAST_CHANCE + _TRUST_IN_ABSENCE * (chance - LEAST_CHANCE)
        yield Finding(data.paths[image], "label", chance, why, likelier=likelier)
