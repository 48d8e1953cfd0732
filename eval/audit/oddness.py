"""Odd images. `outliers` always names some; this keeps those that really stand apart."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.eval.audit.findings import Finding
from nearpix.index.arrays import Array, chunks
from nearpix.retrieval import Archive
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.vectors import unit

MOST_ODD = 200
FEWEST_IMAGES = 30  # Fewer do not say what is usual.
LEAST_DEVIATIONS = 2.5
NEIGHBOURS = 3  # More than one, so that a pair of strays cannot vouch for each other.
_SAMPLE = 2000
_QUARTILE = 0.6745  # Of a normal distribution, in standard deviations.
_LEAST_DEVIATION = 0.01  # Among frames of one scene, a trifle would stand out.


def odd(archive: Archive, paths: Sequence[Path], rows: Array, links: Links) -> Iterator[Finding]:
    """The outliers that lie much farther from their neighbours than is usual here.

    `rows` are the images' in the archive, and `links` join places in `paths`.
    """
    if len(paths) < FEWEST_IMAGES:
        return
    outlying = archive.images().snapshot.rows_of(archive.outliers(top=MOST_ODD).images)
    suspects = np.flatnonzero(np.isin(rows, outlying))
    sample = np.arange(len(rows))[:: 1 + len(rows) // _SAMPLE]
    median, upper = np.percentile(_distances(archive, sample, rows, links), [50, 75])
    deviation = max((upper - median) / _QUARTILE, _LEAST_DEVIATION)
    excesses = (_distances(archive, suspects, rows, links) - median) / deviation
    for image, excess in zip(suspects.tolist(), excesses.tolist(), strict=True):
        if excess > LEAST_DEVIATIONS:
            why = f"{excess:.1f} deviations farther from its neighbours than is usual"
            yield Finding(paths[image], "odd", 1 - LEAST_DEVIATIONS / excess / 2, why)


def _distances(archive: Archive, images: Array, rows: Array, links: Links) -> Array:
    """The mean cosine distance of each of `images` to its nearest few.

    It is between whole vectors, as the projected ones lack just what only a stray image has.
    """
    gallery, found = archive.galleries.current(), [np.empty(0)]
    for some in chunks(images, 256):
        around = rows[np.column_stack([some, links.rows[some]])]
        distinct, places = np.unique(around, return_inverse=True)
        vectors = unit(gallery.space.vectors(partial(gallery.source.read, distinct)))[places]
        distances = 1 - np.einsum("id,ijd->ij", vectors[:, 0], vectors[:, 1:])
        is_linked = links.cosines[some] > -1
        nearest = np.sort(np.where(is_linked, distances, np.inf), axis=1)[:, :NEIGHBOURS]
        # An image with no links left has only its own copies near it, and is not lonely.
        found.append(np.ma.masked_invalid(nearest).mean(axis=1).filled(0))
    return np.concatenate(found)
