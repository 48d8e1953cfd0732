"""The width benchmark's searches, on a small index and on a large one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval.benchmarks import plain, race
from nearpix.eval.benchmarks.race import Cost, Rows, asking, each, plainly, row, typical
from nearpix.eval.benchmarks.width_bench import WORDS, Bench, scanning
from nearpix.retrieval import Archive, describe
from nearpix.retrieval.measures import MEASURES, probe_sets
from nearpix.retrieval.search.queries import Indexed

# Each filter's value, and the same condition in SQL.
FILTERS = {
    "date": ("2010..2012", "year(taken) BETWEEN 2010 AND 2012"),
    "camera": ("Camera 3", "camera ILIKE '%camera 3%'"),
    "place": ("Country 4", "place ILIKE '%country 4'"),
    "near": ("46,10,100", "(latitude - 46)^2 + (0.7 * (longitude - 10))^2 < 0.81"),
    "kind": ("photo", "kind = 'photo'"),
    "where": ("width > height", "width > height"),
}
# A list of probes compares patches, which is slow, so three measures stand for the others.
MEASURED = {
    "learned": [name for name in MEASURES if name != "hamming"],
    "classic": list(MEASURES),
    "edge,texture": ["tnm", "hausdorff", "mahalanobis"],
}


def searches(bench: Bench) -> Rows:
    """The default ranking: by example, by words, by a vector, and in batches."""
    photo, large = bench.small_photo, bench.large_photo
    for given, archive, address in _served(bench):
        count, index = len(archive.paths()), ["--index", archive.folder]
        scan, key = scanning(count), race.upload(address, large)
        yield row(
            "query, a new image",
            given,
            bench.both_models.on(1) + scan,
            partial(archive.query, photo),
            ["query", photo, *index],
            partial(_upload_and_search, address, photo),
        )
        yield row(
            "query, words",
            given,
            bench.words.on(1) + scan,
            partial(archive.query, text=WORDS),
            ["query", "--text", WORDS, *index],
            asking(address, "search", text=WORDS, top=10),
        )
        yield row(
            "query, an image and words",
            given,
            bench.both_models.on(1) + bench.words.one + 2 * scan,
            partial(archive.query, photo, text=WORDS),
            ["query", photo, "--text", WORDS, *index],
            partial(_upload_and_search, address, photo, text=WORDS),
        )
        vector = describe(photo).learned["centres"][0]
        for job in ("query, a vector", "query, a vector, again"):  # The first builds a cache.
            yield row(job, given, Cost(scan, 0), partial(archive.query, vector=vector))
        theirs = bench.both_models.on(len(bench.sample)) + len(bench.sample) * scan
        work = partial(archive.query_many, bench.sample)
        yield row(f"query_many, {len(bench.sample)} new images", given, theirs, work)
        work = partial(archive.query_many, [Indexed(1 + number % 10) for number in range(100)])
        yield row("query_many, 100 indexed images", given, Cost(100 * scan, 0), work)
        archive.galleries.inverted_file()
        yield row(
            "locate, 10 MP JPEG",
            given,
            plainly(plain.features, large) + count * bench.matching,
            partial(archive.locate, large),
            ["locate", large, *index],
            asking(address, "locate", image=key, top=10),
        )


def filters(bench: Bench) -> Rows:
    """Alone, a filter lists files. The alternative asks the catalogue in SQL."""
    for given, archive, address in _served(bench):
        scan, album = scanning(len(archive.paths())), archive.paths()[0].parent
        under = {"under": (str(album), f"path LIKE '%/{album.name}/%'")}
        for name, (value, condition) in (FILTERS | under).items():
            statement = f"SELECT path FROM facts WHERE {condition} ORDER BY taken LIMIT 10"
            theirs = plainly(plain.sql, archive.catalogue.path, statement)
            wanted: dict[str, Any] = {name: value}
            in_api = name != "where"
            yield row(
                f"query --{name}",
                given,
                theirs,
                partial(archive.query, **wanted),
                ["query", f"--{name}", value, "--index", archive.folder],
                asking(address, "images", limit=10, order="date", **wanted) if in_api else None,
            )
            yield row(
                f"query --{name}, an indexed image",
                given,
                theirs + scan,
                partial(archive.query, Indexed(5), **wanted),
                request=asking(address, "search", image=5, top=10, **wanted) if in_api else None,
            )


def measures(bench: Bench) -> Rows:
    """Each measure with each kind of probes. Only the command's image is not indexed."""
    photo, described = bench.small_photo, list(map(describe, bench.sample[:4]))
    classic_start = plainly(plain.probes, photo).cold
    for given, archive, address in _served(bench):
        count, command = len(archive.paths()), ["query", photo, "--index", archive.folder]
        for probes, names in MEASURED.items():
            chosen = probe_sets.parse(probes, exact=True)
            first, *others = (chosen.sets_of(image).parts[0] for image in described)
            archive.query(Indexed(5), probes=probes)  # The first builds a cache.
            start = Cost(0, bench.model.start if probes == "learned" else classic_start)
            for measure in names:
                yield row(
                    f"query, {measure}, {probes}",
                    given,
                    start + count * each(partial(plain.measure, measure, first), others),
                    partial(archive.query, Indexed(5), measure=measure, probes=probes),
                    [*command, "--measure", measure, "--probes", probes],
                    asking(address, "search", image=5, top=10, measure=measure, probes=probes),
                )


def browsing(bench: Bench) -> Rows:
    """What the page asks for, and the overviews of an index."""
    preview = plainly(plain.preview, bench.large_photo)
    for given, archive, address in _served(bench):
        count, index = len(archive.paths()), ["--index", archive.folder]
        sql = partial(plainly, plain.sql, archive.catalogue.path)
        key = race.upload(address, bench.large_photo)
        thumbnail = sql("SELECT data FROM descriptions_thumbnail WHERE item = 5")
        page = sql("SELECT path FROM files ORDER BY 1 LIMIT 100")
        counts = sql("SELECT count(*) FROM facts GROUP BY GROUPING SETS (year(taken), camera)")
        for job, theirs, request in (
            ("a thumbnail", thumbnail, asking(address, "images/5/thumbnail")),
            ("a page of images", page, asking(address, "images")),
            ("counts by year and camera", counts, asking(address, "layout", order="date")),
            ("a preview", preview, asking(address, f"images/{key}/preview")),
            ("compare", bench.model.on(2), asking(address, "compare", a=key, b=5)),
        ):
            yield row(job, given, theirs, request=request)
        pairs = page + _all_pairs(count)
        yield row("outliers", given, pairs, archive.outliers, ["outliers", *index])
        yield row("themes", given, plainly(plain.themes, count), archive.themes, ["themes", *index])


def _served(bench: Bench) -> Iterator[tuple[str, Archive, str]]:
    for given, archive in bench.archives.items():
        with race.serving(archive.folder) as (_, address):
            yield given, archive, address


def _upload_and_search(address: str, image: Path, **parameters: object) -> None:
    asking(address, "search", image=race.upload(address, image), top=10, **parameters)()


def _all_pairs(count: int) -> float:
    """The seconds to find each vector's nearest, scaled up from a hundred."""
    vectors = np.random.default_rng(0).random((count, 384), np.float32)
    return typical(lambda: (vectors[:100] @ vectors.T).max(axis=1)) * max(1, count / 100)
