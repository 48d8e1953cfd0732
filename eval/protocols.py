"""Protocols: which images are indexed, which are queries, and what is pinned."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearpix.eval.datasets import Dataset
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.search.queries import Options

FOLDS = 5
DRAWS = 10


@dataclass(frozen=True)
class Trial:
    """One index and its queries, as places in the data set."""

    indexed: Array
    queries: Array


@dataclass(frozen=True)
class Protocol:
    trials: Callable[[Dataset, int], Iterator[Trial]]
    counts_query: bool = False
    patch: int | None = None
    threshold: float | None = None
    pinned: tuple[Options, ...] = ()
    marks: int = 0
    """How many first results are marked good or bad, and then left out of the scores."""
    paper: str = ""


def _all_at_once(data: Dataset, seed: int) -> Iterator[Trial]:
    yield Trial(np.arange(len(data.paths)), np.arange(len(data.paths)))


def _held_out(data: Dataset, seed: int) -> Iterator[Trial]:
    """Each image is a query once, against an index of the other folds."""
    random = np.random.default_rng(seed)
    order = np.concatenate([random.permutation(members) for members in data.members()])
    for fold in range(min(FOLDS, len(order))):
        yield Trial(np.setdiff1d(order, order[fold::FOLDS]), np.sort(order[fold::FOLDS]))


def _unbalanced(data: Dataset, seed: int) -> Iterator[Trial]:
    """One class in five keeps 20 images, and the others two or three."""
    random = np.random.default_rng(seed)
    for _ in range(DRAWS):
        sizes = random.integers(2, 4, len(data.classes))
        sizes[random.permutation(len(sizes))[: max(1, len(sizes) // 5)]] = 20
        drawn = [
            random.permutation(m)[:size] for m, size in zip(data.members(), sizes, strict=True)
        ]
        yield Trial(*[np.sort(np.concatenate(drawn))] * 2)


TABLE_2 = {
    "mahalanobis": {
        "buildings": 0.27,
        "buses": 0.24,
        "dinosaurs": 0.84,
        "elephants": 0.19,
        "flowers": 0.31,
        "horses": 0.12,
    },
    "hausdorff": {
        "buildings": 0.77,
        "buses": 0.75,
        "dinosaurs": 0.82,
        "elephants": 0.74,
        "flowers": 0.73,
        "horses": 0.74,
    },
}
"""The chapter's mean nearness of each class to image 420."""


def _dinosaur(data: Dataset, seed: int) -> Iterator[Trial]:
    query = [i for i, path in enumerate(data.paths) if path.stem == "420"]
    if data.layout != "SIMPLIcity" or not query:
        raise NearpixError("table2 needs SIMPLIcity's numbered files, with 420 among them")
    six = np.isin(np.array(data.classes)[data.labels], list(TABLE_2["hausdorff"]))
    yield Trial(np.flatnonzero(six), np.array(query))


def _exactly(measures: str, probes: str, epsilon: float | None = None) -> tuple[Options, ...]:
    return tuple(
        Options(measure=m, probes=probes, epsilon=epsilon, exact=True) for m in measures.split()
    )


PROTOCOLS = {
    "leave-one-out": Protocol(_all_at_once),
    "held-out": Protocol(_held_out),
    "unbalanced": Protocol(_unbalanced),
    "feedback": Protocol(_all_at_once, marks=10),
    "table2": Protocol(
        _dinosaur,
        counts_query=True,
        patch=8,
        threshold=0.6,
        pinned=_exactly("mahalanobis hausdorff", "edge,texture"),
        paper="At 0.6 the chapter has P = 1.0 and R = 0.99 for Mahalanobis, "
        "and P = 0.173 and R = 1.0 for Hausdorff.",
    ),
    "t1": Protocol(
        _all_at_once,
        counts_query=True,
        patch=20,
        pinned=_exactly("tnm tcnm hausdorff", "edge", 0.2),
        paper="By P@100 the chapter puts Hausdorff first, save in one figure, where it is last.",
    ),
    "t2": Protocol(
        _all_at_once,
        counts_query=True,
        patch=20,
        pinned=_exactly("tnm tcnm hausdorff", "grey,rgb,edge,texture", 1.1),
        paper="By P@100 the chapter puts Hausdorff before tNM and tcNM.",
    ),
}


def find(name: str) -> Protocol:
    if (protocol := PROTOCOLS.get(name.lower().replace(".", ""))) is None:
        raise UsageError(f"unknown protocol {name!r}; use one of: {', '.join(PROTOCOLS)}")
    return protocol
