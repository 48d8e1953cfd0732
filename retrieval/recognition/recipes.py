"""Recipes: how an image's stored descriptions become one vector for a classifier."""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.descriptors.records import Batch, Reader
from nearpix.retrieval.measures.sets.euclidean import learned_sets
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.vectors import unit

RECIPES = ("learned", "thesis", "texture")
COLOURS = ("hsi", "opponent")
CODES = ("one-vs-one", "sparse")
_VOCABULARY_SAMPLE = 30_000

Fitted = dict[str, Array]
"""What a recipe has learnt from the training images."""


@dataclass(frozen=True)
class Recipe:
    """`c` and `gamma` come from cross-validation unless they are given."""

    name: str = "learned"
    method: str = "volume"
    colour: str = "hsi"
    words: int = 24
    codes: str | None = None
    c: float | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        for what, value, known in (
            ("recipe", self.name, RECIPES),
            ("colour", self.colour, COLOURS),
            ("code", self.codes or CODES[0], CODES),
        ):
            if value not in known:
                raise UsageError(f"unknown {what} {value!r}; use one of: {', '.join(known)}")
        if not 2 <= self.words <= 5000:
            raise UsageError(f"a vocabulary has 2 to 5,000 words, not {self.words}")
        if not all(0 < value < np.inf for value in (self.c, self.gamma) if value is not None):
            raise UsageError("C and gamma must be greater than 0")
        if self.name == "learned" and (self.method, self.colour, self.words) != (
            "volume",
            "hsi",
            24,
        ):
            raise UsageError("--method, --colour and --words belong to --recipe thesis or texture")
        self.settings()

    def settings(self) -> Settings:
        modelled = "learned" in (self.name, self.method)
        return Settings.choose(
            "learned" if modelled else "classic", method=self.method, words=False
        )

    def suits(self, index: Settings) -> bool:
        """Whether an index stores what this recipe reads, made as it expects."""
        ours = self.settings()
        if self.name == "learned":
            return (index.probes, index.detail) == (ours.probes, ours.detail)
        return index.method == ours.method and (self.name == "thesis" or index.patch == ours.patch)

    def __str__(self) -> str:
        return (
            self.name
            if self.name == "learned"
            else f"{self.name}, {self.method}, {self.colour}, {self.words} words"
        )

    def fit(self, read: Reader) -> Fitted:
        """The vocabulary and the scales (Zeimpekos, section 4.2)."""
        if self.name == "learned":
            return {}
        from sklearn.cluster import KMeans

        points = np.concatenate(self._regions(read("regions")))
        fitted = {"low": points.min(axis=0), "span": np.maximum(np.ptp(points, axis=0), 1e-9)}
        sample = np.random.default_rng(0).permutation(points)[:_VOCABULARY_SAMPLE]
        distinct, counts = np.unique(
            (sample - fitted["low"]) / fitted["span"], axis=0, return_counts=True
        )
        clusters = KMeans(min(self.words, len(distinct)), n_init=1, max_iter=50, random_state=0)
        fitted["words"] = clusters.fit(distinct, sample_weight=counts).cluster_centers_
        fitted["most"] = np.maximum(self._counts(read, fitted).max(axis=0), 1)
        return fitted

    def vectors(self, read: Reader, fitted: Fitted) -> Array:
        if self.name == "learned":
            sets = learned_sets(read)
            # Salience favours the main subject. The plain mean keeps what lies behind it.
            return np.hstack([sets.vectors, unit(sets.parts.mean(axis=1))])
        counts = self._counts(read, fitted)
        if self.name == "thesis":
            return np.asarray(counts / fitted["most"], np.float32)
        histograms = read("histograms").stacked()
        return np.hstack([unit(np.sqrt(counts)), histograms / np.float32(255)])

    def _counts(self, read: Reader, fitted: Fitted) -> Array:
        from scipy.cluster.vq import vq

        words = fitted["words"]
        scaled = (
            (points - fitted["low"]) / fitted["span"] for points in self._regions(read("regions"))
        )
        return np.array(
            [np.bincount(vq(points, words)[0], minlength=len(words)) for points in scaled]
        )

    def _regions(self, batch: Batch) -> list[Array]:
        """Each image's regions: colour without intensity (eqs. 2.14 and 2.15), and any texture."""
        images = []
        for regions in batch.each():
            red, green, blue = regions["rgb"].T.astype(float)
            first, second = (red - green) / 2**0.5, (red + green - 2 * blue) / 6**0.5
            colour = (
                (first, second)
                if self.colour == "opponent"
                else (np.arctan2(first, second), np.hypot(first, second))
            )
            images.append(
                np.column_stack([*colour, *[regions["texture"]] * (self.name == "texture")])
            )
        return images
