"""How the CPU time of `duplicates` grows: with an archive, in a time-lapse, and on a second run."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar
from unittest import mock

import cv2
import numpy as np
import typer
from PIL import Image, ImageDraw

from nearpix.eval.benchmarks import edits
from nearpix.eval.benchmarks.edits import Random
from nearpix.eval.benchmarks.timing import markdown
from nearpix.index.arrays import Array
from nearpix.index.records import Change, Content, File, Item, Scope
from nearpix.retrieval import Archive, describe
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors import thumbnails
from nearpix.retrieval.descriptors.records import KEYPOINT
from nearpix.retrieval.duplicates import judging
from nearpix.retrieval.duplicates.group import Groups
from nearpix.retrieval.search.caches import DUPLICATES, KEYPOINTS
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.items import READER_VERSION
from nearpix.retrieval.sources.walk import images_in

app = typer.Typer()
Returned = TypeVar("Returned")
PLANTED_SHARE = 0.02
ADDED = 100
_BATCH = 2000
_SIZE = 384, 256
_CHANGES = "half size", "quality 40", "quarter turn", "mirror", "12% cut"


class Filler:
    """Adds images straight to a catalogue, with only the two descriptions that `duplicates` reads.

    Of every hundred, two are real files, described as an ingest would: a collage, and a copy or a
    crop of it. A collage is nine random parts of real photos. The others are empty files. Each
    has a collage of its own for a thumbnail, and as many keypoints as a real photo. Those are drawn
    at random from all the real photos', with a quarter of their signs flipped.
    """

    def __init__(self, photos: Path, folder: Path) -> None:
        self.archive, self.photos = Archive(folder / "index"), folder.resolve() / "photos"
        self.planted: list[tuple[str, Path, Path]] = []
        self._random, self._count = np.random.default_rng(0), 0
        real = [describe(path) for path in images_in(photos)]
        self._pixels = [one.rgb for one in real]
        self._small = [
            cv2.resize(rgb, (144, 96), interpolation=cv2.INTER_AREA) for rgb in self._pixels
        ]
        keypoints = [one["keypoints"] for one in real]
        self._keypoints, self._counts = np.concatenate(keypoints), list(map(len, keypoints))
        self.archive.folder.mkdir(parents=True)
        self.archive.catalogue.create(asdict(Settings.choose("classic", None, None, None, None)))

    def add(self, count: int) -> None:
        """Add so many images, and bring the inverted file up to date, as an ingest would."""
        settings = self.archive.settings
        for start in range(0, count, _BATCH):
            change = Change(scope=Scope([bytes(self.photos)]))
            (album := self.photos / f"album {self._count}").mkdir(parents=True)
            for path, size, stored in self._images(album, min(_BATCH, count - start)):
                number = self._count = self._count + 1
                sha256 = hashlib.sha256(path.read_bytes() or stored["thumbnail"]).hexdigest()
                status = path.stat()
                change.contents.append(Content(number, sha256, READER_VERSION))
                change.items.append(Item(number, number, *size))
                change.files.append(File(bytes(path), status.st_size, status.st_mtime_ns, number))
                for name, data in stored.items():
                    change.descriptions[DESCRIPTORS[name].under(settings)][number] = data
            self.archive.catalogue.commit(change)
        self.archive.galleries.caches.publish(KEYPOINTS)

    def _images(
        self, album: Path, count: int
    ) -> Iterator[tuple[Path, tuple[int, int], dict[str, bytes]]]:
        random, pairs = self._random, round(PLANTED_SHARE * count / 2)
        for number in range(pairs):
            original = Image.fromarray(_collage(self._pixels, _SIZE, random))
            name = _CHANGES[len(self.planted) % len(_CHANGES)]
            paths = album / f"{number}.jpg", album / f"{number} {name}.jpg"
            self.planted.append((name, *paths))
            for path, image in zip(
                paths, (original, edits.COPIES[name](original, random)), strict=True
            ):
                path.write_bytes(edits.jpeg(image))
                seen = describe(path)
                names = "keypoints", "thumbnail"
                yield path, image.size, {one: seen[one].tobytes() for one in names}
        for number in range(count - 2 * pairs):
            (path := album / f"IMG_{number}.jpg").touch()
            drawn = random.integers(len(self._keypoints), size=random.choice(self._counts))
            keypoints = self._keypoints.view(f"V{KEYPOINT.itemsize}").take(drawn).view(KEYPOINT)
            # A level is four bits, and flipping them all changes its sign.
            coins = random.integers(256, size=keypoints["levels"].shape, dtype=np.uint8)
            keypoints["levels"] ^= (coins & coins >> 1 & 0x11) * 15
            jpeg = thumbnails.thumbnail(_collage(self._small, (144, 96), random), *_SIZE)
            yield path, _SIZE, {"keypoints": keypoints.tobytes(), "thumbnail": jpeg.tobytes()}


def _collage(sources: list[Array], size: tuple[int, int], random: Random) -> Array:
    """Three rows of three parts, cut at random places, each from anywhere in one of `sources`."""
    canvas, draws = np.empty((*size[::-1], 3), np.uint8), iter(random.random(35).tolist())

    def cuts(length: int) -> list[slice]:
        a, b = (round(length * (third + 0.24 * next(draws) - 0.12)) for third in (1 / 3, 2 / 3))
        return [slice(0, a), slice(a, b), slice(b, length)]

    for rows in cuts(size[1]):
        for columns in cuts(size[0]):
            source, (height, width) = (
                sources[int(next(draws) * len(sources))],
                canvas[rows, columns].shape[:2],
            )
            top = int(next(draws) * (source.shape[0] - height))
            left = int(next(draws) * (source.shape[1] - width))
            canvas[rows, columns] = source[top : top + height, left : left + width]
    return canvas


def _cpu(work: Callable[[], Returned]) -> tuple[Returned, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def _duplicates(archive: Archive) -> tuple[Groups, str, int]:
    """The groups, the CPU seconds, and how many pairs were judged from their files."""
    judged, kind = 0, judging.kind

    def counting(keeper: judging.Examined, other: judging.Examined) -> judging.Verdict:
        nonlocal judged
        judged += 1
        return kind(keeper, other)

    with mock.patch.object(judging, "kind", counting):
        groups, seconds = _cpu(Archive(archive.folder).duplicates)
    return groups, f"{seconds:.1f}", judged


@app.command()
def growth(
    photos: Path, counts: Annotated[list[int], typer.Argument()], scratch: Path | None = None
) -> None:
    """A first run at each count, and then a second with 100 more. See `Filler` for the images."""

    def rows() -> Iterator[list[object]]:
        for count in counts:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                filler = Filler(photos, Path(folder))
                for name, added in ((f"{count:,}", count), (f"and {ADDED} more", ADDED)):
                    filler.add(added)
                    groups, seconds, judged = _duplicates(filler.archive)
                    found = {frozenset(group.paths) for group in groups}
                    missed = Counter(
                        how for how, *paths in filler.planted if frozenset(paths) not in found
                    )
                    right = len(filler.planted) - missed.total()
                    cache = (filler.archive.galleries.caches.folder / DUPLICATES).iterdir()
                    megabytes = sum(map(os.path.getsize, cache)) / 1e6
                    yield [
                        name,
                        seconds,
                        judged,
                        right,
                        dict(missed),
                        len(found) - right,
                        f"{megabytes:.1f}",
                    ]

    header = "images", "CPU s", "judged", "pairs found", "missed", "other groups", "cache MB"
    markdown(header, rows())


@app.command()
def lapse(photo: Path, frames: int = 5000, scratch: Path | None = None) -> None:
    """One view with fresh noise, a moving disc and a frame number, and three copies of frames."""
    random, ground = np.random.default_rng(0), Image.open(photo).convert("RGB").resize((320, 240))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        (photos := Path(folder).resolve() / "photos").mkdir()
        for number in range(frames):
            noise = 2 * random.standard_normal((240, 320, 3), np.float32)
            frame = Image.fromarray((np.asarray(ground) + noise).clip(0, 255).astype(np.uint8))
            pen, angle = ImageDraw.Draw(frame), number / 37
            pen.circle((160 + 140 * np.cos(angle), 120 + 100 * np.sin(0.71 * angle)), 6, "yellow")
            pen.text((4, 226), f"{number:05}", "white")
            frame.save(photos / f"{number}.jpg", quality=90)
        planted = set()
        for name, number in zip(_CHANGES, random.choice(frames, 3, replace=False), strict=False):
            source, copy = photos / f"{number}.jpg", photos / f"{name}.jpg"
            copy.write_bytes(edits.jpeg(edits.COPIES[name](Image.open(source), random)))
            planted.add(frozenset((source, copy)))
        archive = Archive(Path(folder) / "index")
        archive.ingest(photos, probes="classic")
        rows: list[list[object]] = []
        for name in ("duplicates", "duplicates again"):
            groups, seconds, judged = _duplicates(archive)
            found = {frozenset(group.paths) for group in groups}
            rows.append([name, seconds, judged, len(found & planted), len(found - planted)])
        ranking, took = _cpu(
            lambda: Archive(archive.folder).query(photos / "0.jpg", top=3, fold=True)
        )
        rows.append([f"query --fold --top 3, giving {len(ranking)}", f"{took:.1f}", 0, "", ""])
    markdown([f"{frames:,} frames", "CPU s", "judged", "copies found of 3", "other groups"], rows)


if __name__ == "__main__":
    app()
