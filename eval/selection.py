"""`eval --task probes`: which classic probes tell the classes apart (Deng, chapter 10).

A probe's value for an image is its histogram over the patches. Information gain and mRMR need
symbols, so each probe's histograms are first clustered into a few.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import mutual_info_score

from nearpix.eval import datasets
from nearpix.eval.described import Work, described, reader
from nearpix.eval.tasks import Outcome
from nearpix.index.arrays import Array, chunks
from nearpix.index.errors import NearpixError
from nearpix.retrieval.descriptors.probes import CLASSIC
from nearpix.retrieval.measures.sets.taxicab import ClassicSets
from nearpix.retrieval.settings import Settings

SYMBOLS, NEIGHBOURS, SAMPLED, SUBSET = 8, 10, 500, 6


def evaluate(
    place: Path, patch: int | None, per_class: int | None, seed: int, work: Work
) -> Outcome:
    """Rank the probes on the data set at `place`."""
    data = datasets.load(place).sample(per_class, seed)
    if data.several is not None or data.topics:
        raise NearpixError(f"--task probes needs one class an image, which {data.root} has not")
    archive, readable = described(data.root, data.paths, Settings.choose("classic", patch), work)
    data = data.keep(readable)
    batches = (
        reader(archive, [data.paths[i] for i in some])
        for some in chunks(np.arange(len(data.paths)))
    )
    histograms = np.concatenate(
        [ClassicSets(read, CLASSIC, True).probe_histograms for read in batches]
    )
    histograms = histograms.reshape(len(data.paths), len(CLASSIC), -1)
    symbols = [_symbols(one, seed) for one in histograms.swapaxes(0, 1)]
    gains, order = [information(one, data.labels) for one in symbols], mrmr(symbols, data.labels)
    reliefs = relief_f(histograms, data.labels, seed).tolist()
    subset = ",".join(CLASSIC[probe] for probe in order[:SUBSET])
    rows = [
        [CLASSIC[probe], gains[probe], reliefs[probe], rank] for rank, probe in enumerate(order, 1)
    ]
    keys = ("probe", "information_gain", "relieff", "mrmr_rank")
    line = {"probes": [dict(zip(keys, row, strict=True)) for row in rows], "subset": subset}
    table = ["probe", "information gain, bits", "ReliefF", "mRMR rank"], rows
    record = {"dataset": data.root, "patch": patch, "per_class": per_class, "seed": seed}
    return Outcome(
        f"Probes on {data.root.name}",
        [line],
        table,
        data.labelled(),
        record,
        f"mRMR's first six: --probes {subset}",
    )


def information(a: Array, b: Array) -> float:
    """Mutual information in bits."""
    return float(mutual_info_score(a, b) / np.log(2))


def mrmr(symbols: list[Array], labels: Array) -> list[int]:
    """Each next feature has the most relevance, less its mean redundancy with those before it."""
    relevance, redundancy = (
        np.array([information(one, labels) for one in symbols]),
        np.zeros(len(symbols)),
    )
    order: list[int] = []
    while len(order) < len(symbols):
        merit = relevance - redundancy / max(1, len(order))
        merit[order] = -np.inf
        order.append(int(merit.argmax()))
        redundancy += [information(one, symbols[order[-1]]) for one in symbols]
    return order


def relief_f(values: Array, labels: Array, seed: int) -> Array:
    """How much more a feature differs from near misses than from near hits.

    `values` is (images, features, bins). Two images differ in a feature by the L1 distance of its
    bins, over the greatest such distance.
    """
    sample = np.random.default_rng(seed).permutation(len(labels))[:SAMPLED]
    gaps = np.array(
        [cdist(one[sample], one, "cityblock") for one in values.swapaxes(0, 1)], np.float32
    )
    gaps /= np.maximum(gaps.max(axis=(1, 2), keepdims=True), 1e-9)
    priors, weights = np.bincount(labels) / len(labels), np.zeros(len(gaps))
    for place, image in enumerate(sample):
        order = np.argsort(gaps[:, place].sum(axis=0), kind="stable")
        order = order[order != image]
        for label in np.unique(labels[order]):
            mean = gaps[:, place, order[labels[order] == label][:NEIGHBOURS]].mean(axis=1)
            weights += (
                -mean
                if label == labels[image]
                else mean * priors[label] / (1 - priors[labels[image]])
            )
    return weights / len(sample)


def _symbols(histograms: Array, seed: int) -> Array:
    count = min(SYMBOLS, len(np.unique(histograms, axis=0)))
    return np.asarray(KMeans(count, n_init=3, random_state=seed).fit_predict(np.sqrt(histograms)))
