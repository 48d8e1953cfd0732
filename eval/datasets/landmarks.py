"""Oxford Buildings and Paris: each query is a box, with lists of good, ok and junk images."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.eval.datasets import text_files
from nearpix.eval.datasets.dataset import Dataset, Topic
from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import Names
from nearpix.retrieval.sources.decoding import Box

OXFORD_IMAGES, PARIS_IMAGES = 5062, 6392  # Paris has 20 more, which are corrupt.
PUBLISHED_QUERIES = 55
_QUERY = "_query.txt"


def read(root: Path, paths: list[Path]) -> Dataset | None:
    """The data set at `root`, if there are NAME_query.txt files in it or in a folder below."""
    patterns = (f"{'*/' * depth}[!.]*{_QUERY}" for depth in range(3))
    if not (files := sorted(file for pattern in patterns for file in root.glob(pattern))):
        return None
    in_paris = any(path.stem.startswith("paris_") for path in paths)
    data = Dataset.unlabelled(root, "Paris" if in_paris else "Oxford Buildings", paths)
    names, places = Names(root, paths), {path: place for place, path in enumerate(data.paths)}
    topics, absent = [], set[str]()

    def listed(file: Path, *kinds: str) -> list[int]:
        lists = (file.with_name(file.name.replace(_QUERY, f"_{kind}.txt")) for kind in kinds)
        wanted = [line for one in lists for _, line in text_files.lines(one)]
        absent.update(name for name in wanted if kinds != ("junk",) and not names.find(name))
        return [places[path] for name in wanted for path in names.find(name)]

    for file in files:
        image, box = _query(file)
        if len(found := names.find(image)) > 1:
            raise NearpixError(f"{file}: {len(found)} images are called {image!r}")
        if found:
            name = file.name.removesuffix(_QUERY)
            right, junk = (np.array(listed(file, *k), int) for k in (("good", "ok"), ("junk",)))
            landmark = re.sub(r"_\d+$", "", name)
            topics.append(
                Topic(name, np.unique(right), (landmark,), places[found[0]], box, None, junk)
            )
    if not topics:
        raise NearpixError(f"none of the images that the files like {files[0]} name is in {root}")
    caveats = [f"It has {len(topics)} of the {PUBLISHED_QUERIES} queries."] * (
        len(topics) < PUBLISHED_QUERIES
    )
    caveats += [f"{len(absent):,} right answers are absent, and do not count."] * bool(absent)
    return replace(
        data,
        topics=tuple(topics),
        protocol="oxford",
        published=PARIS_IMAGES if in_paris else OXFORD_IMAGES,
        caveats=tuple(caveats),
    )


def _query(file: Path) -> tuple[str, Box]:
    """From a line such as `oxc1_all_souls_000013 136.5 34.1 648.5 955.7`."""
    try:
        name, *corners = text_files.read(file).split()
        left, top, right, bottom = map(float, corners)
    except ValueError:
        name, left, top, right, bottom = "", 0, 0, 0, 0
    if not (-math.inf < left < right < math.inf and -math.inf < top < bottom < math.inf):
        raise NearpixError(f"{file} must hold an image's name and its box, as x1 y1 x2 y2")
    return name.removeprefix("oxc1_"), (left, top, right - left, bottom - top)
