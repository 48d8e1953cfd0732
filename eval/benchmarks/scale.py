"""How nearpix behaves as an archive grows. Each command takes a folder of real photos."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import typer

from nearpix.eval import datasets, protocols, systems
from nearpix.eval.benchmarks import synthetic
from nearpix.eval.benchmarks.timing import NEARPIX, markdown, median_seconds, seconds, timed
from nearpix.eval.described import Work, described
from nearpix.eval.scoring import Scores, score
from nearpix.index.arrays import chunks
from nearpix.retrieval import Archive, Description, describe
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors import word_vectors
from nearpix.retrieval.encoders.models import SIGLIP2
from nearpix.retrieval.encoders.runtime import text_vector
from nearpix.retrieval.measures.spaces import JOINED
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.examples import identify
from nearpix.retrieval.search.gallery import Gallery, RowSource
from nearpix.retrieval.search.queries import Indexed, Options
from nearpix.retrieval.search.ranking import CANDIDATES
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot
from nearpix.retrieval.settings import Settings

app = typer.Typer()
FULL_UP_TO = 100_000
# With the share of the synthetic images that each lets pass.
FILTERS: list[dict[str, Any]] = [
    {"kind": "photo"},  # All.
    {"date": "2005..2014"},  # A half.
    {"camera": "camera 3"},  # A tenth.
    {"date": "2019"},  # A twentieth.
    {"near": "47,10,200"},  # A thirtieth.
    {"place": "Town 7"},  # A thousandth.
]


@app.command()
def search(photos: Path, size: Annotated[list[int] | None, typer.Option()] = None) -> None:
    """Refreshing, growing and searching indexes of mixed descriptions."""
    mixer, columns = synthetic.Mixer(photos), {}
    for count in size or (1000, 10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            stored = list(DESCRIPTORS) if count <= FULL_UP_TO else ["learned", "words"]
            archive = mixer.archive(Path(scratch), count, stored)
            columns[f"{count:,}"] = fitting_figures(archive) | using_figures(archive, mixer, photos)
    names = next(iter(columns.values()))
    markdown(["", *columns], ([n, *(f"{c[n]:.4g}" for c in columns.values())] for n in names))


def fitting_figures(archive: Archive) -> dict[str, float]:
    """Of the ingest that first fits the search to a synthetic index."""
    took, peak = _watched([NEARPIX, "ingest", "--index", archive.folder])
    info = archive.info()
    return {
        "KB an image, with every cache": info.bytes / info.images / 1000,
        "Fitting the search, s": took,
        "Its peak GB, mapped files aside": peak,
    }


def using_figures(archive: Archive, mixer: synthetic.Mixer, photos: Path) -> dict[str, float]:
    """Of a synthetic index, which gains 100 crops of `photos`."""
    (root,), index = archive.info().folders, ["--index", archive.folder]
    queries = [describe(path) for path in mixer.queries]
    for query in queries:
        query["learned"], query["words"], query["keypoints"]
    texts = sorted({path.parent.name.replace("_", " ") for path in mixer.queries})[:12]

    def cold(*asked: object) -> float:
        return median_seconds(partial(timed, [NEARPIX, "query", *asked, *index]), 5)

    figures = {
        "A bare walk with `stat`, s": median_seconds(partial(_bare_walk, root), 3),
        "An ingest that finds nothing new, s": median_seconds(archive.ingest, 3),
        "Cold query by image, s": cold(mixer.queries[0]),
        "Cold query by words, s": cold("--text", texts[0]),
        **_warm_search(archive, queries),
        **_warm_words(archive, texts),
        "The most that one of six filters adds, ms": max(_filter_costs(archive, queries)),
    }
    synthetic.write_crops(photos, root / "new", 100)
    return figures | {"The command that adds 100 photos, s": timed([NEARPIX, "ingest", *index])}


@app.command()
def ingest(photos: Path) -> None:
    """Time for each image, and peak memory, on real files with two workers."""

    def rows() -> Iterator[list[str]]:
        for count in (1000, 10_000):
            with tempfile.TemporaryDirectory() as scratch:
                synthetic.write_crops(photos, Path(scratch, "photos"), count)
                index = Path(scratch, "index")
                took, peak = _watched(
                    [NEARPIX, "ingest", f"{scratch}/photos", "--index", index, "--workers", "2"]
                )
                kilobytes = Archive(index).info().bytes / count / 1000
                yield [
                    f"{count:,}",
                    f"{1000 * took / count:.1f}",
                    f"{peak:.2f}",
                    f"{kilobytes:.1f}",
                ]

    markdown(["files", "ms an image", "peak GB", "KB an image"], rows())


@app.command()
def steps(dataset: Path) -> None:
    """mAP of an index that gained its last classes without a refit, and of one built at once."""
    data = datasets.load(dataset)
    archive, _ = described(data.root, data.paths, Settings(), Work())
    system = systems.ours(archive, data)(Options())
    everything = np.arange(len(data.paths))
    first = int(len(everything) / (1 + fitting.REFIT_SHARE)) + 1
    fitting.ALWAYS_REFIT_ROWS = 0  # As for a large archive.
    with tempfile.TemporaryDirectory() as scratch:
        snapshot, space = None, JOINED
        _, whole, _ = archive.catalogue.listing(space.descriptors)
        for count in np.linspace(first, len(everything), 10).astype(int):
            listing = whole.of_files(set(map(bytes, data.paths[:count])))
            snapshot = fitting.update(
                Path(scratch), snapshot, listing, Origin(), space, archive.catalogue.read
            )
        assert snapshot is not None and Origin.read(snapshot).fitted <= first
        gallery = Gallery(RowSource(VectorSnapshot(snapshot)), space)
        grown = replace(system, index=lambda _: gallery)
        protocol = protocols.PROTOCOLS["leave-one-out"]
        trials = list(protocol.trials(data, 0))
        maps = [
            score(Scores(s, data, protocol, 0.6, 0), trials, lambda: None).summary()["map"]
            for s in (grown, system)
        ]
    markdown(["mAP in ten steps", "mAP at once"], [[f"{value:.4f}" for value in maps]])


def _bare_walk(root: Path) -> None:
    for folder, _, names in os.walk(root):
        for name in names:
            os.stat(os.path.join(folder, name))


def _warm_search(archive: Archive, queries: list[Description]) -> dict[str, float]:
    """One missed neighbour can change a query's context, and so its final top 20."""
    for query in queries * 2:  # Loads the graph, and brings the mapped files into memory.
        archive.query(query, top=20)
    warm = statistics.median(seconds(partial(archive.query, query, top=20)) for query in queries)
    gallery = archive.galleries.current()
    some = map(Indexed, gallery.snapshot.ids[:: len(gallery.snapshot) // 100].tolist())
    indexed = statistics.median(seconds(partial(archive.query, one, top=20)) for one in some)
    vectors = np.array(gallery.snapshot.vectors())
    scan = median_seconds(lambda: np.argpartition(vectors @ vectors[0], -20)[-20:], 21)
    recalls, overlaps = [], []
    for query in queries:
        asked = identify(gallery.source, query).example
        recalls.append(
            np.isin(
                gallery.nearest(asked, 20, None, False), gallery.nearest(asked, CANDIDATES, None)
            )
        )
        found, truth = (
            archive.query(query, top=20, use_graph=graph).files for graph in (None, False)
        )
        overlaps.append(np.isin(truth, found))
    return {
        "A bare NumPy scan of the vectors, ms": 1000 * scan,
        "Warm search, from a described image, ms": 1000 * warm,
        "Warm search, from an indexed image, ms": 1000 * indexed,
        "Share of the 20 nearest vectors among its candidates": float(np.mean(recalls)),
        "Share of a scan's top 20": float(np.mean(overlaps)),
    }


def _filter_costs(archive: Archive, queries: list[Description]) -> list[float]:
    """The ms that each of `FILTERS` adds to a warm search."""
    medians = [
        statistics.median(seconds(partial(archive.query, q, top=20, **one)) for q in queries[:30])
        for one in [{}, *FILTERS]
    ]
    return [1000 * (median - medians[0]) for median in medians[1:]]


def _warm_words(archive: Archive, texts: list[str]) -> dict[str, float]:
    warm = statistics.median(seconds(partial(archive.query, text=t, top=20)) for t in texts)
    images, asked = archive.images(), np.array([text_vector(SIGLIP2, text) for text in texts])
    parts = (images.read(rows, "words").records for rows in chunks(np.arange(len(images.snapshot))))
    cosines = np.hstack([asked @ word_vectors.unpacked(part).T for part in parts])
    truths = images.snapshot.ids[np.argpartition(cosines, -20)[:, -20:]]
    found = (archive.query(text=text, top=20).images for text in texts)
    share = float(np.mean([np.isin(*pair) for pair in zip(truths, found, strict=True)]))
    return {"Warm search by words, ms": 1000 * warm, "Its share of a float32 scan's top 20": share}


def _watched(command: Sequence[str | Path]) -> tuple[float, float]:
    """A command's seconds, and the peak GB of all its processes, without mapped files."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                sizes = [process.memory_info() for process in (run, *run.children(recursive=True))]
                peak = max(peak, sum(size.rss - getattr(size, "shared", 0) for size in sizes))
            time.sleep(0.1)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    return time.perf_counter() - start, peak / 1e9


if __name__ == "__main__":
    app()
