"""Protocols: which images are indexed, which are queries, and what is pinned."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearpix.eval import metrics, topics
from nearpix.eval.datasets import Dataset, Topic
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
    """One index, as rising places in the data set, and its queries."""

    indexed: Array
    topics: list[Topic]

    def file_of(self, image: int | None) -> int | None:
        """The place in this index of an image of the data set, if it is there."""
        file = int(np.searchsorted(self.indexed, -1 if image is None else image))
        return file if file < len(self.indexed) and self.indexed[file] == image else None


@dataclass(frozen=True)
class Figure:
    """What a protocol is known by: its key in JSON, its heading, and one query's value."""

    key: str
    heading: str
    of: Callable[[Array], float]


MAP = Figure("map", "mAP", metrics.average_precision)
TRAPEZOID_MAP = Figure("map", "mAP", metrics.trapezoid_precision)


@dataclass(frozen=True)
class Protocol:
    """One way to run a benchmark.

    Attributes:
        trials: Draws the trials from a data set and a seed.
        rule: Says what it does, in the output.
        counts_query: Whether a query that finds itself has a hit.
        by_class: Whether its classes are few enough to be worth a table.
        patch, threshold: The patch size and the nearness threshold, where a paper fixes them.
        pinned: The rankings to score, where a paper fixes them.
        marks: How many first results are marked good or bad, and then left out of the scores.
    """

    trials: Callable[[Dataset, int], Iterator[Trial]]
    rule: str
    figure: Figure = MAP
    counts_query: bool = False
    by_class: bool = True
    patch: int | None = None
    threshold: float | None = None
    pinned: tuple[Options, ...] = ()
    marks: int = 0

    @property
    def average_precision(self) -> Callable[[Array], float]:
        """In the form that this protocol's papers give."""
        return (self.figure if self.figure.key == MAP.key else MAP).of


def _every_image(data: Dataset, seed: int) -> Iterator[Trial]:
    images = np.arange(len(data.paths))
    yield Trial(images, topics.by_example(data)(images))


def _listed(data: Dataset, seed: int) -> Iterator[Trial]:
    yield Trial(np.arange(len(data.paths)), list(data.topics))


def _holidays(data: Dataset, seed: int) -> Iterator[Trial]:
    queries = (i for i, path in enumerate(data.paths) if path.stem.endswith("00"))
    yield Trial(np.arange(len(data.paths)), topics.by_example(data)(queries))


def _query_gallery(data: Dataset, seed: int) -> Iterator[Trial]:
    for splits in (("gallery", "query"), ("train", "test")):
        indexed, queries = map(data.in_split, splits)
        if len(indexed) and len(queries):
            yield Trial(indexed, topics.by_example(data)(queries))
            return
    raise NearpixError(f"{data.root} needs the splits query and gallery, or test and train")


def _held_out(data: Dataset, seed: int) -> Iterator[Trial]:
    """Each image is a query once, against an index of the other folds."""
    from sklearn.model_selection import StratifiedKFold

    order = np.random.default_rng(seed).permutation(len(data.paths))
    if (largest := int(np.unique(data.labels, return_counts=True)[1].max())) < 2:
        yield from _every_image(data, seed)  # Scoring then says that no query has a right answer.
        return
    # scikit-learn allows no more folds than the largest class has images.
    folds = StratifiedKFold(min(FOLDS, largest))
    with warnings.catch_warnings():
        # A small class gives some folds no query, which is harmless.
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splits = list(folds.split(order, data.labels[order]))
    ask = topics.by_example(data)
    for indexed, queries in splits:
        yield Trial(np.sort(order[indexed]), ask(np.sort(order[queries])))


def _unbalanced(data: Dataset, seed: int) -> Iterator[Trial]:
    """One class in five keeps 20 images, and the others two or three."""
    random, ask = np.random.default_rng(seed), topics.by_example(data)
    for _ in range(DRAWS):
        sizes = random.integers(SMALL_CLASS_LEAST, SMALL_CLASS_MOST + 1, len(data.classes))
        sizes[random.permutation(len(sizes))[: max(1, len(sizes) // LARGE_EVERY)]] = LARGE_CLASS
        drawn = [
            random.permutation(m)[:size] for m, size in zip(data.members(), sizes, strict=True)
        ]
        images = np.unique(np.concatenate(drawn))
        yield Trial(images, ask(images))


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
    yield Trial(np.flatnonzero(listed), topics.by_example(data)(query))


def _exact_options(measures: str, probes: str, epsilon: float | None = None) -> tuple[Options, ...]:
    return tuple(
        Options(measure=m, probes=probes, epsilon=epsilon, exact=True) for m in measures.split()
    )


PROTOCOLS = {
    "leave-one-out": Protocol(_every_image, "Each image is a query against all the others."),
    "held-out": Protocol(_held_out, "Each image is a query against an index of the other folds."),
    "unbalanced": Protocol(_unbalanced, "In each of ten draws, most classes keep few images."),
    "feedback": Protocol(
        _every_image, "The first ten results are marked, and left out of the scores.", marks=10
    ),
    "query-gallery": Protocol(_query_gallery, "The queries are not in the index that they search."),
    "oxford": Protocol(
        _listed,
        "Each query is a box. Junk is left out, and precision is integrated by trapezoids.",
        TRAPEZOID_MAP,
        counts_query=True,
    ),
    "holidays": Protocol(
        _holidays,
        "Each group's first image is a query against all the others. "
        "Precision is integrated by trapezoids.",
        TRAPEZOID_MAP,
        by_class=False,
    ),
    "ukbench": Protocol(
        _every_image,
        "N-S is the mean number of hits in the first four, the query included.",
        Figure("ns_score", "N-S", metrics.ns_score),
        counts_query=True,
        by_class=False,
    ),
    "bulls-eye": Protocol(
        _every_image,
        "The bull's-eye score is recall within twice a class's size, the query included.",
        Figure("bulls_eye", "bull's-eye", metrics.bulls_eye),
        counts_query=True,
    ),
    "captions": Protocol(
        _listed,
        "Each caption is a query in words for its own image.",
        Figure("recall_at_1", "R@1", metrics.first_is_right),
        by_class=False,
    ),
    "table2": Protocol(
        _table_2,
        "At 0.6 the chapter has P = 1.0 and R = 0.99 for Mahalanobis, "
        "and P = 0.173 and R = 1.0 for Hausdorff.",
        counts_query=True,
        patch=8,
        threshold=0.6,
        pinned=_exact_options("mahalanobis hausdorff", "edge,texture"),
    ),
    "t1": Protocol(
        _every_image,
        "By P@100 the chapter puts Hausdorff first, save in one figure, where it is last.",
        counts_query=True,
        patch=20,
        pinned=_exact_options("tnm tcnm hausdorff", "edge", 0.2),
    ),
    "t2": Protocol(
        _every_image,
        "By P@100 the chapter puts Hausdorff before tNM and tcNM.",
        counts_query=True,
        patch=20,
        pinned=_exact_options("tnm tcnm hausdorff", "grey,rgb,edge,texture", 1.1),
    ),
}
_OTHER_NAMES = {"paris": "oxford", "mpeg7": "bulls-eye", "bullseye": "bulls-eye"}


def known(name: str) -> str:
    """The key in `PROTOCOLS` for a name, whatever its case and dots: "T.1" is "t1"."""
    key = name.lower().replace(".", "")
    if (key := _OTHER_NAMES.get(key, key)) not in PROTOCOLS:
        raise UsageError(f"unknown protocol {name!r}; use one of: {', '.join(PROTOCOLS)}")
    return key


def choose(wanted: str | None, data: Dataset) -> str:
    """The protocol that is `wanted`, if it suits the data set, or else the data set's own."""
    wanted = wanted or data.protocol
    if wanted != data.protocol and (data.topics or PROTOCOLS[wanted].trials is _listed):
        raise UsageError(
            f"the protocol {wanted} does not suit {data.root} ({data.layout}); "
            f"leave out --protocol to get {data.protocol}"
        )
    return wanted
