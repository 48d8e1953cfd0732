"""What the width benchmark's tables share: inputs, indexes, and the baseline's costs.

Each is made when a table first asks for it.
"""

import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

from nearpix.eval.benchmarks import baseline, plain, synthetic
from nearpix.eval.benchmarks.race import Cost, Job, each, typical
from nearpix.retrieval import Archive
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.walk import images_in

SAMPLE, CLASSES = 16, 10
WORDS = "a red car in the snow"


@dataclass(frozen=True)
class Model:
    """The baseline's seconds for one input in a batch, and from a cold start to one answer."""

    one: float
    start: float

    def on(self, count: float) -> Cost:
        """The cost of so many inputs."""
        return Cost(count * self.one, self.start + (count - 1) * self.one)


@dataclass
class Bench:
    dataset: Path
    large_photo: Path
    kept_index: Path
    scratch: Path
    files: int

    @property
    def small_photo(self) -> Path:
        return samples.folder() / "rocket.jpg"

    @property
    def counts(self) -> list[int]:
        """Of a small folder and of a large one."""
        return sorted({3 * CLASSES, self.files})

    @cached_property
    def photos(self) -> list[Path]:
        return images_in(self.dataset)

    @cached_property
    def sample(self) -> list[Path]:
        return self.photos[:: len(self.photos) // SAMPLE][:SAMPLE]

    @cached_property
    def large_images(self) -> dict[str, Path]:
        image, png, scan = Image.open(self.large_photo), self.at("large.png"), self.at("scan.tif")
        image.save(png, compress_level=1)
        image.convert("L").resize((2480, 3508)).save(scan, compression="tiff_lzw")
        return {"10 MP JPEG": self.large_photo, "10 MP PNG": png, "grey scan": scan}

    @cached_property
    def model(self) -> Model:
        """DINOv2 alone."""
        return self._baseline(baseline.ONE_MODEL)

    @cached_property
    def both_models(self) -> Model:
        """DINOv2 and SigLIP 2, as a default index has."""
        return self._baseline(baseline.TWO_MODELS)

    @cached_property
    def words(self) -> Model:
        """SigLIP 2's text tower."""
        texts, vectors = [f"{WORDS}, {number}" for number in range(SAMPLE)], self.at("texts.npz")
        one = baseline.run("read", baseline.WORDS_MODEL, vectors, texts) / SAMPLE
        return Model(one, baseline.first_answer(vectors, WORDS))

    @cached_property
    def matching(self) -> float:
        """The seconds to match one pair of images by ORB."""
        known = [plain.features(str(path)) for path in self.sample]
        return each(partial(plain.inliers, known[0]), known[1:])

    @cached_property
    def archives(self) -> dict[str, Archive]:
        """A small index and a copy of the large one, by their sizes."""
        small, albums = Archive(self.at("small index")), self.at("albums")
        for album in range(2):
            synthetic.write_crops(self.dataset, albums / f"album {album}", 5, album)
        small.ingest(albums)
        large = Archive(shutil.copytree(self.kept_index, self.at("large index")))
        return {f"{len(one.paths()):,}": one for one in (small, large)}

    def at(self, name: str) -> Path:
        return self.scratch / name

    def folder(self, count: int) -> Path:
        """So many crops of the data set's photos."""
        if not (folder := self.at(f"{count} crops")).exists():
            synthetic.write_crops(self.dataset, folder, count)
        return folder

    def _baseline(self, models: str) -> Model:
        one = baseline.embed(self.sample, vectors := self.at("vectors.npz"), models) / SAMPLE
        return Model(one, baseline.first_answer(vectors, self.small_photo, models))


def scanning(count: int) -> float:
    """The seconds to find the nearest of so many vectors."""
    vectors = np.random.default_rng(0).random((count, 384), np.float32)
    return typical(partial(plain.nearest, vectors))


def decoding(path: Path) -> float:
    return typical(partial(plain.pixels, str(path)))


def removing(folder: Path) -> Job:
    return partial(shutil.rmtree, folder, ignore_errors=True)
