"""Every job through the library, the HTTP API and its command, beside the plainest alternative.

The alternatives are in `plain.py`, and the baseline stands in wherever a model is needed. Where
one visits every image, its time is scaled up from a sample.
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image
from sklearn.svm import SVC

from nearpix.eval.benchmarks import baseline, plain, race, synthetic
from nearpix.eval.benchmarks.race import Cost, plainly, row, typical
from nearpix.eval.benchmarks.timing import markdown, seconds, timed
from nearpix.retrieval import Archive, compare, describe, fragments
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.measures import MEASURES, probe_sets
from nearpix.retrieval.recognition import Model
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.segmentation import segment
from nearpix.retrieval.segmenters import SEGMENTERS
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.walk import images_in

Rows = Iterator[list[str]]
SAMPLE = 10


def _describe_wholly(path: Path) -> None:
    image = describe(path)
    for name in DESCRIPTORS:
        image[name]


class Bench:
    def __init__(self, dataset: Path, large_photo: Path, scratch: Path, count: int) -> None:
        self.dataset, self.scratch, self.count = dataset.resolve(), scratch.resolve(), count
        self.photos, self.small = images_in(self.dataset), samples.folder() / "rocket.jpg"
        self.inputs = {
            "small JPEG": self.small,
            "10 MP JPEG": large_photo,
            "10 MP PNG": scratch / "large.png",
            "grey scan": scratch / "scan.tif",
        }
        image = Image.open(large_photo)
        image.save(self.inputs["10 MP PNG"], compress_level=1)
        image.convert("L").resize((2480, 3508)).save(
            self.inputs["grey scan"], compression="tiff_lzw"
        )
        self.sample = self.photos[:: len(self.photos) // SAMPLE][:SAMPLE]
        vectors = scratch / "vectors.npz"
        self.embedding = baseline.embed(self.photos[:96], vectors) / 96
        self.model = Cost(self.embedding, baseline.first_answer(vectors, self.small))

    def images(self) -> Rows:
        """Jobs on one image or two."""
        for given, path in self.inputs.items():
            decoding = typical(partial(plain.pixels, str(path)))
            yield row("describe", given, self.model + decoding, partial(_describe_wholly, path))
            yield row(
                "compare, classic",
                given,
                plainly("compare", path, self.small),
                partial(compare, path, self.small, probes="classic"),
                ["compare", path, self.small, "--probes", "classic"],
            )
            yield row(
                "compare",
                given,
                self.model + (self.embedding + decoding),
                partial(compare, path, self.small),
                ["compare", path, self.small],
            )
            yield row(
                "compare --fragments",
                given,
                plainly("fragments", path, self.small),
                partial(fragments, path, self.small),
                ["compare", path, self.small, "--fragments"],
            )
            for method in SEGMENTERS if "JPEG" in given else ["volume"]:
                yield row(
                    f"segment, {method}",
                    given,
                    self.model + decoding
                    if method == "learned"
                    else plainly("segment", path, method),
                    partial(segment, path, method),
                    ["segment", path, "--method", method],
                )

    def folders(self) -> Rows:
        """Jobs that describe a whole folder, each from an empty cache."""
        yield row("demo", "", self.model + 16 * self.embedding, command=["demo"])
        for given, path in list(self.inputs.items())[1:]:
            (folder := self.scratch / given).mkdir()
            for number in range(16):
                (folder / f"{number}{path.suffix}").write_bytes(path.read_bytes() + b"%d" % number)
            theirs = self.model + baseline.embed(images_in(folder), self.scratch / "vectors.npz")
            command = ["ingest", folder, "--index", self.scratch / f"index of {given}"]
            yield row("ingest", f"16 × {given}", theirs, command=command)
        for count in (10, 300):
            theirs = self.model + count * self.embedding
            vectors = np.random.default_rng(0).normal(size=(count, 384))
            fit = seconds(partial(SVC().fit, vectors, np.arange(count) % 2))
            model, index = self.scratch / "model.npz", self.scratch / f"index of {count}"
            for job, extra, options in (
                ("ingest", 0, ["--index", index]),
                ("eval", 0, []),
                ("train", fit, ["--model", model]),
            ):
                folder = self._classes(f"{job} {count}", count)
                yield row(job, f"{count} files", theirs + extra, command=[job, folder, *options])
                shutil.rmtree(Archive.cached(folder, Settings()).folder, ignore_errors=True)
            yield row(
                "classify",
                f"{count} files",
                theirs,
                partial(Model.load(model).scores, images_in(folder)),
                ["classify", folder, "--model", model],
            )

    def searches(self) -> Rows:
        """Each measure with each kind of probes. Only the command's image is not indexed."""
        for given, archive in self._archives():
            count, index = len(archive.paths()), ["--index", archive.folder]
            vectors = np.random.default_rng(0).random((count, 384), np.float32)
            scan = typical(partial(plain.nearest, vectors))
            with race.serving(archive.folder) as (_, address):
                yield row(
                    "query, a new image",
                    given,
                    self.model + scan,
                    partial(archive.query, self.small),
                    ["query", self.small, *index],
                    partial(self._upload_and_search, address),
                )
                for probes in ("learned", "classic", "edge,texture"):
                    chosen = probe_sets.parse(probes, exact=True)
                    parts = [chosen.sets_of(describe(path)).parts[0] for path in self.sample]
                    archive.query(Indexed(5), probes=probes)  # The first builds a cache.
                    start = self.model if probes == "learned" else plainly("probes", self.small)
                    for measure in MEASURES:
                        if (measure, probes) == ("hamming", "learned"):
                            continue
                        each = _each(partial(plain.measure, measure, parts[0]), parts[1:])
                        asked = f"/api/search?image=5&top=10&measure={measure}&probes={probes}"
                        yield row(
                            f"query, {measure}, {probes}",
                            given,
                            Cost(0, start.cold) + count * each,
                            partial(archive.query, Indexed(5), measure=measure, probes=probes),
                            ["query", self.small, "--measure", measure, "--probes", probes, *index],
                            partial(race.ask, address, asked),
                        )

    def archives(self) -> Rows:
        """The other jobs on an index."""
        match = self._matching()
        large = self.inputs["10 MP JPEG"]
        for given, archive in self._archives():
            count, index = len(archive.paths()), ["--index", archive.folder]
            catalogue, out = archive.catalogue.path, self.scratch / "out.parquet"
            archive.galleries.inverted_file()
            with race.serving(archive.folder) as (_, address):
                key = json.loads(race.ask(address, "/api/uploads", large.read_bytes()))["id"]
                yield row(
                    "locate, 10 MP JPEG",
                    given,
                    plainly("features", large) + count * match,
                    partial(archive.locate, large),
                    ["locate", large, *index],
                    partial(race.ask, address, f"/api/locate?image={key}&top=10"),
                )
                one = plainly(
                    "sql", catalogue, "SELECT data FROM descriptions_thumbnail WHERE item = 5"
                )
                page = plainly("sql", catalogue, "SELECT path FROM files ORDER BY 1 LIMIT 100")
                for job, theirs, path in (
                    ("a thumbnail", one, "/api/images/5/thumbnail"),
                    ("a page of images", page, "/api/images"),
                    ("a preview", plainly("preview", large), f"/api/images/{key}/preview"),
                    ("compare", self.model + self.embedding, f"/api/compare?a={key}&b=5"),
                ):
                    yield row(job, given, theirs, request=partial(race.ask, address, path))
            vectors = np.random.default_rng(0).random((count, 384), np.float32)
            pairs = typical(lambda v=vectors: (v[:100] @ v.T).max(axis=1)) * max(1, count / 100)  # type: ignore[misc]
            counting = plainly("sql", catalogue, "SELECT count(*) FROM files")
            yield row("outliers", given, counting + pairs, archive.outliers, ["outliers", *index])
            yield row("info", given, counting, archive.info, ["info", *index])
            reading = plainly(
                "sql",
                catalogue,
                "; ".join(
                    f"SELECT max(hash(data)) FROM descriptions_{name}" for name in DESCRIPTORS
                ),
            )
            yield row("check", given, reading, archive.check, ["check", *index])
            columns = "SELECT path, sha256, size, width, height, data[:1536]"
            tables = "files JOIN images ON image = id JOIN descriptions_learned ON item = id"
            copy = f"COPY ({columns} FROM {tables}) TO '{out}.plain' (FORMAT parquet)"
            theirs, work = plainly("sql", catalogue, copy), partial(archive.export, out)
            yield row("export", given, theirs, work, ["export", out, *index])
            yield from self._changes(given, archive)

    def duplicates(self) -> Rows:
        """A hash misses turned, mirrored and cropped copies, which matching all pairs finds."""
        match = self._matching()
        hashing = _each(plain.perceptual_hash, list(map(str, self.photos[:200])))
        start = plainly("features", self.small)
        for count in (10, 200, 2000):
            archive = Archive(self.scratch / f"copies of {count}")
            archive.ingest(self.dataset, only=self.photos[:count], probes="classic")
            archive.galleries.inverted_file()
            count = len(archive.paths())
            theirs = start + count * (start.warm + match * (count - 1) / 2)
            command = ["duplicates", "--index", archive.folder]
            yield row("duplicates, by ORB", f"{count:,}", theirs, archive.duplicates, command)
        yield row(
            "duplicates, by a hash", f"{count:,}", start + count * hashing, archive.duplicates
        )

    def _changes(self, given: str, archive: Archive) -> Rows:
        """On a copy. The plain way to shed deleted rows is also to write the database again."""
        copy = Archive(shutil.copytree(archive.folder, self.scratch / "copy"))
        index, (old,) = ["--index", copy.folder], archive.info().folders
        script = [sys.executable, "-P", plain.__file__, "sql", copy.catalogue.path]
        draft, new = f"ATTACH '{copy.folder}/plain.duckdb' AS d;", self.scratch / "moved"
        rewriting = Cost(0, timed([*script, f"{draft} COPY FROM DATABASE c TO d"]))
        renaming = Cost(0, timed([*script, f"{draft} UPDATE d.files SET path = 'x'::BLOB || path"]))
        yield row("compact", given, rewriting, command=["compact", *index])
        old.rename(new)
        yield row("relocate", given, renaming, command=["relocate", old, new, *index])
        new.rename(old)
        yield row("forget", given, rewriting, command=["forget", copy.paths()[0].parent, *index])
        shutil.rmtree(copy.folder)

    def _matching(self) -> float:
        """The seconds to match one pair of images by ORB."""
        known = [plain.features(str(path)) for path in self.sample]
        return _each(partial(plain.inliers, known[0]), known[1:])

    def _archives(self) -> Iterator[tuple[str, Archive]]:
        for count in (10, self.count):
            if not (archive := Archive(self.scratch / str(count) / "index")).catalogue.exists():
                if count == 10:
                    archive.ingest(self._classes("ten", 10))
                else:
                    synthetic.Mixer(self.dataset).archive(archive.folder.parent, count).ingest()
            yield f"{count:,}", archive

    def _classes(self, name: str, count: int) -> Path:
        for label in range(2):
            synthetic.write_crops(
                self.dataset, self.scratch / name / f"class {label}", count // 2, label
            )
        return self.scratch / name

    def _upload_and_search(self, address: str) -> None:
        key = json.loads(race.ask(address, "/api/uploads", self.small.read_bytes()))["id"]
        race.ask(address, f"/api/search?image={key}&top=10")


def _each(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    return typical(lambda: list(map(work, items))) / len(items)


def main(
    dataset: Path,
    large_photo: Path,
    count: Annotated[int, typer.Option(help="The size of the large index.")] = 100_000,
    only: Annotated[str, typer.Option(help="A pattern for the tables to make.")] = "",
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(dataset, large_photo, Path(scratch), count)
        for table in (
            bench.images,
            bench.folders,
            bench.searches,
            bench.archives,
            bench.duplicates,
        ):
            if re.search(only, table.__name__):
                markdown(race.HEADER, table())


if __name__ == "__main__":
    typer.run(main)
