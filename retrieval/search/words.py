"""How well each image fits some words, and how badly it fits the words that are not wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import word_vectors
from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import SIGLIP2
from nearpix.retrieval.search.snapshots import VectorSnapshot

# More than this pushes out what was asked for, where the two subjects often go together.
UNWANTED_WEIGHT = 0.6


@dataclass(frozen=True)
class Words:
    """For each row of a snapshot, its `cosines` with the wanted words, and its `fit` to all."""

    cosines: Array
    fit: Array

    @classmethod
    def scan(cls, snapshot: VectorSnapshot, text: str | None, unwanted: Sequence[str]) -> "Words":
        """The fit is the cosine with `text`, less a part of the highest with any that is unwanted.

        The scan is exact. Words lie far from every image, where a graph of images finds its way
        badly, and their cosines differ too little to survive the projection. Context is left out
        too: it helps a class's name, but costs a caption its one right photo.
        """
        records = snapshot.arrays["words"].view(word_vectors.RECORD)[:, 0]
        cosines, penalty = np.zeros((2, len(records)), np.float32)
        if text is not None:
            cosines = word_vectors.cosines(records, runtime.text_vector(SIGLIP2, text))
        for words in unwanted:
            theirs = word_vectors.cosines(records, runtime.text_vector(SIGLIP2, words))
            # Only a fit above the archive's mean costs, or blank images would gain the most.
            penalty = np.maximum(penalty, theirs - theirs.mean())
        return cls(cosines, cosines - UNWANTED_WEIGHT * penalty)
