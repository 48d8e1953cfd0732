"""MOPS against OpenCV's ORB and SIFT, with as many stored keypoints each."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import typer
from PIL import Image

from nearpix.eval.benchmarks import edits
from nearpix.eval.benchmarks.timing import markdown, seconds
from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import geometry, views
from nearpix.retrieval.sources import decoding
from nearpix.retrieval.sources.items import Source, load
from nearpix.retrieval.sources.walk import images_in
from nearpix.retrieval.vectors import unit

Extractor = Callable[[Array], Keypoints]


def _opencv(detector: Any, vectors: Callable[[Array], Array], grey: Array) -> Keypoints:
    points, raw = detector.detectAndCompute(grey, None)
    if not points:
        return mops.for_index(np.zeros_like(grey))
    places = np.array([complex(*point.pt) for point in points])
    frames = np.array([point.size / 2 * np.exp(1j * np.radians(point.angle)) for point in points])
    # `align` compares the first half of each vector, which here must be the whole descriptor.
    doubled, diagonal = unit(np.tile(vectors(raw), 2)), np.hypot(*grey.shape)
    return Keypoints(places / diagonal, frames / diagonal, doubled, np.zeros(len(raw), bool))


def _bits(raw: Array) -> Array:
    # The constant lifts a match of 64 differing bits to the cosine that `align` asks for.
    return np.column_stack([np.unpackbits(raw, axis=1) - 0.5, np.full(len(raw), 5.2)])


def _contenders() -> dict[str, tuple[int, Extractor, Extractor]]:
    """Bytes a descriptor, and the extractors for a stored image and for a query."""
    orb = [
        partial(_opencv, cv2.ORB.create(n, edgeThreshold=15, fastThreshold=10), _bits)
        for n in (mops.STORED, 2000)
    ]
    sift = [partial(_opencv, cv2.SIFT.create(n), np.sqrt) for n in (mops.STORED, 2000)]
    return {
        "MOPS": (
            32,
            lambda grey: Keypoints.unpack(mops.for_index(grey).packed().tobytes()),
            mops.for_query,
        ),
        "ORB": (32, orb[0], orb[1]),
        "SIFT": (128, sift[0], sift[1]),
    }


def _grey(image: Source, pixels: int) -> Array:
    return load(image, None, pixels).working_grey(pixels)


def main(data: Path) -> None:
    """Each query is aligned with all 40 references, and the one with most inliers wins."""
    cv2.setNumThreads(1)
    random, references = np.random.default_rng(0), images_in(data / "covers/references")
    covers = [
        (p, [r.parent.name for r in references].index(p.parent.name))
        for p in images_in(data / "covers/queries")
    ]
    photos = images_in(data / "simplicity")[::25]
    crops = [
        (edits.turned_crop(Image.open(photos[i % 40]).convert("RGB"), random), i % 40)
        for i in range(120)
    ]

    def rows() -> Iterator[list[object]]:
        for name, (size, stored, asked) in _contenders().items():
            shares = []
            for originals, queries in ((references, covers), (photos, crops)):
                greys = [_grey(path, decoding.WORKING_PIXELS) for path in originals]
                known, right = list(map(stored, greys)), []
                for query, truth in queries:
                    keypoints = asked(_grey(query, views.QUERY_PIXELS))
                    counts = [
                        len(fit.theirs) if (fit := geometry.align(keypoints, k)) else 0
                        for k in known
                    ]
                    right.append(counts[truth] > max(np.delete(counts, truth)))
                shares.append(f"{np.mean(right):.3f}")
            cost = np.median([seconds(partial(stored, grey)) for grey in greys])
            yield [name, f"{1000 * cost:.1f}", size, *shares]

    markdown(["descriptor", "ms an image", "bytes", "covers", "turned crops"], rows())


if __name__ == "__main__":
    typer.run(main)
