"""The width benchmark's jobs that read a whole folder."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto
from PIL import Image

from nearpix.eval.benchmarks import footage, plain, plain_regions, race
from nearpix.eval.benchmarks.race import Cost, Rows, each, plainly, row, scripted, typical
from nearpix.eval.benchmarks.timing import seconds
from nearpix.eval.benchmarks.width_bench import Bench, decoding, removing, scanning
from nearpix.retrieval import Archive, NearpixError, compare
from nearpix.retrieval.duplicates import extras, moving
from nearpix.retrieval.encoders.graph import Graph
from nearpix.retrieval.sources.walk import images_in

FRAME, SHOT_FRAMES, BITS = (640, 360), 3 * footage.RATE, 1_000_000
LARGE_FILES = 8


def ingests(bench: Bench) -> Rows:
    """Into a new index."""
    yield row("demo", "", bench.model.on(24), command=["demo"])
    for given, path in bench.large_images.items():
        (folder := bench.at(given)).mkdir()
        for number in range(LARGE_FILES):
            (folder / f"{number}{path.suffix}").write_bytes(path.read_bytes() + b"%d" % number)
        theirs = bench.both_models.on(LARGE_FILES) + LARGE_FILES * decoding(path)
        yield _ingest(bench, "ingest", f"{LARGE_FILES} × {given}", theirs, folder)
    for count in bench.counts:
        given, folder = f"{count:,} files", bench.folder(count)
        yield _ingest(bench, "ingest", given, bench.both_models.on(count), folder)
        theirs = bench.model.on(count)
        yield _ingest(bench, "ingest --no-words", given, theirs, folder, "--no-words", words=False)


def videos(bench: Bench) -> Rows:
    """Videos and PDFs. The alternative describes one frame of each shot, and each page."""
    random = np.random.default_rng(0)
    for count in (bench.files // 150 + 1, bench.files // 10):
        photos = [bench.photos[i] for i in random.choice(len(bench.photos), count, replace=False)]
        (video := bench.at(f"{count} shots") / "video.mp4").parent.mkdir()
        shots = [footage.shot(photo, SHOT_FRAMES, FRAME, random) for photo in photos]
        footage.film(video, shots, FRAME, footage.PHONE, BITS)
        theirs = bench.both_models.on(count) + typical(
            partial(plain.frames, str(video), str(SHOT_FRAMES))
        )
        yield _ingest(bench, "ingest, a video", f"{3 * count} s", theirs, video.parent)
        (document := bench.at(f"{count} pages") / "document.pdf").parent.mkdir()
        first, *others = (footage.page(photo, random) for photo in photos)
        first.save(document, save_all=True, append_images=others, resolution=100)
        theirs = bench.both_models.on(count) + typical(partial(plain.pages, str(document)))
        yield _ingest(bench, "ingest, a PDF", f"{count} pages", theirs, document.parent)


def encoders(bench: Bench) -> Rows:
    """A user's own ONNX file, in an index that runs no other model."""
    (model := bench.at("mine.onnx")).write_bytes(_convolutions())
    archive, photo = Archive(bench.at("new index")), bench.small_photo
    for count in bench.counts:
        given, folder = f"{count:,} files", bench.folder(count)
        theirs, flags = plainly(plain.encode, model, folder), ("--probes=classic", "--encoder")
        options = {"probes": "classic", "encoders": model}
        yield _ingest(bench, "ingest --encoder", given, theirs, folder, *flags, model, **options)
        yield row(
            "query, by that encoder",
            given,
            plainly(plain.encode, model, photo) + scanning(count),
            partial(archive.query, photo, probes="mine"),
            ["query", photo, "--probes", "mine", "--index", archive.folder],
        )


def shapes(bench: Bench) -> Rows:
    """Searching drawn silhouettes by their outlines."""
    for count in (bench.counts[0], 10 * bench.files):
        folder, archive = bench.at(f"{count} shapes"), Archive(bench.at(f"index of {count} shapes"))
        paths = _silhouettes(folder, count)
        archive.ingest(folder, probes="classic")
        tracing = plainly(plain_regions.outline, paths[0])
        first, *others = (plain_regions.outline(str(path)) for path in paths[:20])
        matching = count * each(partial(plain_regions.match_outlines, first), others)
        command = ["query", paths[0], "--probes", "shape", "--index", archive.folder]
        theirs = tracing + matching + count * tracing.warm
        yield row("query, shape, the first", f"{count:,}", theirs, command=command)
        with race.serving(archive.folder) as (_, address):
            yield row(
                "query, shape",
                f"{count:,}",
                tracing + matching,
                partial(archive.query, paths[0], probes="shape"),
                command,
                race.asking(address, "search", image=5, top=10, probes="shape"),
            )
    yield row(
        "compare, shape",
        "two",
        plainly(plain_regions.compare_outlines, *paths[:2]),
        partial(compare, *paths[:2], probes="shape"),
        ["compare", *paths[:2], "--probes", "shape"],
    )


def duplicates(bench: Bench) -> Rows:
    """A hash misses turned, mirrored and cropped copies, which matching all pairs finds."""
    hashing = each(plain.perceptual_hash, list(map(str, bench.sample)))
    start = plainly(plain.features, bench.small_photo)
    for originals in (bench.counts[0], 10 * bench.files):
        folder, spare = bench.at(f"{originals} and copies"), bench.at(f"spare of {originals}")
        count = _with_copies(bench.photos[:originals], folder)
        archive, given = Archive(bench.at(f"index of {originals} and copies")), f"{count:,}"
        archive.ingest(folder, probes="classic")
        archive.galleries.inverted_file()
        command = ["duplicates", "--index", archive.folder]
        theirs = start + count * (start.warm + bench.matching * (count - 1) / 2)
        unjudged = removing(archive.folder / "search-cache" / "duplicates")
        yield row("duplicates, by ORB", given, theirs, archive.duplicates, command, reset=unjudged)
        by_hash = start + count * hashing
        yield row("duplicates again, by a hash", given, by_hash, archive.duplicates, command)
        spare.mkdir()
        there = seconds(partial(plain.move_twins, str(folder), str(spare)))
        back = seconds(partial(plain.move_back, str(spare), str(folder)))
        script_there = scripted(plain.move_twins, folder, spare)
        script_back = scripted(plain.move_back, spare, folder)
        going = extras.spare(archive.duplicates(), ["identical", "copy"])
        move = partial(moving.move, going, archive.paths(), spare)
        yield row(
            "duplicates --move-to",
            given,
            Cost(there, script_there),
            move,
            [*command, "--move-to", spare],
            reset=partial(_restore_any, spare),
        )
        yield row(
            "restore",
            given,
            Cost(back, script_back),
            partial(moving.restore, spare),
            ["restore", spare, "--index", archive.folder],
            reset=move,
        )


def _ingest(
    bench: Bench, job: str, given: str, theirs: Cost, folder: Path, *flags: object, **options: Any
) -> list[str]:
    def ingest() -> None:
        if (report := Archive(index).ingest(folder, **options)).added != files:
            raise RuntimeError(f"not every file was indexed: {report}")

    index, files = bench.at("new index"), len(list(folder.iterdir()))
    command = ["ingest", folder, "--index", index, *flags]
    return row(job, given, theirs, ingest, command, reset=removing(index))


def _restore_any(spare: Path) -> None:
    with suppress(NearpixError):  # Nothing has been moved yet.
        moving.restore(spare)


def _convolutions() -> bytes:
    """A small network with random weights."""
    graph, random, x, width = Graph(), np.random.default_rng(0), "input", 3
    for wider in (32, 64, 128, 256, 512):
        weights = random.normal(0, (9 * width) ** -0.5, (wider, width, 3, 3))
        x, width = graph("Relu", graph("Conv", x, weights, strides=[2, 2])), wider
    vector = graph("Flatten", graph("GlobalAveragePool", x))
    return graph.finish("input", TensorProto.FLOAT, (1, 3, 224, 224), {"vector": vector})


def _silhouettes(folder: Path, count: int) -> list[Path]:
    folder.mkdir()
    random, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 200)
    for number in range(count):
        sizes, phases = random.uniform(0, (15, 2 * np.pi), (6, 2)).T
        radii = 100 + sizes @ np.sin(np.arange(2, 8)[:, None] * turns + phases[:, None])
        corners = 200 + radii[:, None] * np.c_[np.cos(turns), np.sin(turns)]
        paper = cv2.fillPoly(np.full((400, 400), 255, np.uint8), [corners.astype(np.int32)], (0,))
        Image.fromarray(paper).save(folder / f"{number}.png", compress_level=1)
    return images_in(folder)


def _with_copies(photos: list[Path], folder: Path) -> int:
    """Every tenth photo gets a twin and a smaller copy. Returns how many files there are."""
    folder.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"{number}{photo.suffix}")
        if number % 10 == 0:
            shutil.copy(photo, folder / f"twin {number}{photo.suffix}")
            Image.open(photo).reduce(2).save(folder / f"small {number}.jpg")
    return len(images_in(folder))
