"""Protocols: which images are indexed, which are queries, and what is pinned."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearpix.eval.datasets import Dataset
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.search.queries import Options

FOLDS = 5
DRAWS = 10
# In the unbalanced protocol, one class in `LARGE_EVERY` is large.
LARGE_EVERY, LARGE_CLASS = 5, 20
SMALL_CLASS_LEAST, SMALL_CLASS_MOST = 2, 3
TABLE_2_QUERY = "420"  # A dinosaur.


@dataclass(frozen=True)
class Trial:
    """One index and its queries, as places in the data set."""

    indexed: Array
    queries: Array


@dataclass(frozen=True)
class Protocol:
    """One way to run a benchmark.

    Attributes:
        trials: Draws the trials from a data set and a seed.
        counts_query: Whether a query that finds itself has a hit, as in Ramanna's chapter 8.
        patch, threshold: The patch size and the nearness threshold, where a paper fixes them.
        pinned: The rankings to score, where a paper fixes them.
        marks: How many first results are marked good or bad, and then left out of the scores.
        paper: What the paper found, for the report.
    """

    trials: Callable[[Dataset, int], Iterator[Trial]]
    counts_query: bool = False
    patch: int | None = None
    threshold: float | None = None
    pinned: tuple[Options, ...] = ()
    marks: int = 0
    paper: str = ""


def _every_image(data: Dataset, seed: int) -> Iterator[Trial]:
    yield Trial(np.arange(len(data.paths)), np.arange(len(data.paths)))


def _held_out(data: Dataset, seed: int) -> Iterator[Trial]:
    """Each image is a query once, against an index of the other folds."""
    from sklearn.model_selection import StratifiedKFold

    order = np.random.default_rng(seed).permutation(len(data.paths))
    if (largest := int(np.bincount(data.labels).max())) < 2:
        yield from _every_image(data, seed)  # Scoring then says that no query has a right answer.
        return
    # scikit-learn allows no more folds than the largest class has images.
    folds = StratifiedKFold(min(FOLDS, largest))
    with warnings.catch_warnings():
        # A small class gives some folds no query, which is harmless.
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splits = list(folds.split(order, data.labels[order]))
    for indexed, queries in splits:
        yield Trial(np.sort(order[indexed]), np.sort(order[queries]))


def _unbalanced(data: Dataset, seed: int) -> Iterator[Trial]:
    """One class in five keeps 20 images, and the others two or three."""
    random = np.random.default_rng(seed)
    for _ in range(DRAWS):
        sizes = random.integers(SMALL_CLASS_LEAST, SMALL_CLASS_MOST + 1, len(data.classes))
        sizes[random.permutation(len(sizes))[: max(1, len(sizes) // LARGE_EVERY)]] = LARGE_CLASS
        drawn = [
            random.permutation(m)[:size] for m, size in zip(data.members(), sizes, strict=True)
        ]
        images = np.sort(np.concatenate(drawn))
        yield Trial(images, images)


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


def _table_2(data: Dataset, seed: int) -> Iterator[Trial]:
    """One query against the six classes of chapter 8's Table 2."""
    query = [i for i, path in enumerate(data.paths) if path.stem == TABLE_2_QUERY]
    if data.layout != "SIMPLIcity" or not query:
        raise NearpixError("table2 needs SIMPLIcity's numbered files, with 420 among them")
    listed = np.isin(np.array(data.classes)[data.labels], list(TABLE_2["hausdorff"]))
    yield Trial(np.flatnonzero(listed), np.array(query))


def _exact_options(measures: str, probes: str, epsilon: float | None = None) -> tuple[Options, ...]:
    return tuple(
        Options(measure=m, probes=probes, epsilon=epsilon, exact=True) for m in measures.split()
    )


PROTOCOLS = {
    "leave-one-out": Protocol(_every_image),
    "held-out": Protocol(_held_out),
    "unbalanced": Protocol(_unbalanced),
    "feedback": Protocol(_every_image, marks=10),
    "table2": Protocol(
        _table_2,
        counts_query=True,
        patch=8,
        threshold=0.6,
        pinned=_exact_options("mahalanobis hausdorff", "edge,texture"),
        paper="At 0.6 the chapter has P = 1.0 and R = 0.99 for Mahalanobis, "
        "and P = 0.173 and R = 1.0 for Hausdorff.",
    ),
    "t1": Protocol(
        _every_image,
        counts_query=True,
        patch=20,
        pinned=_exact_options("tnm tcnm hausdorff", "edge", 0.2),
        paper="By P@100 the chapter puts Hausdorff first, save in one figure, where it is last.",
    ),
    "t2": Protocol(
        _every_image,
        counts_query=True,
        patch=20,
        pinned=_exact_options("tnm tcnm hausdorff", "grey,rgb,edge,texture", 1.1),
        paper="By P@100 the chapter puts Hausdorff before tNM and tcNM.",
    ),
}


def find(name: str) -> Protocol:
    """The protocol called `name`, whatever its case and dots: "T.1" is "t1"."""
    if (protocol := PROTOCOLS.get(name.lower().replace(".", ""))) is None:
        raise UsageError(f"unknown protocol {name!r}; use one of: {', '.join(PROTOCOLS)}")
    return protocol
