"""Large archives made from small ones: indexes of mixed descriptions, and folders of crops."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import PIL.Image

from nearpix.index.arrays import Array
from nearpix.index.records import Change, Content, File, Item, Metadata, Scope
from nearpix.retrieval import Archive
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors import learned_classes, word_vectors
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.items import READER_VERSION
from nearpix.retrieval.sources.walk import images_in
from nearpix.retrieval.vectors import unit

NOISE = 0.3
_BATCH = 2048


class Mixer:
    """Made-up images from the real ones of a folder, less the `queries` that are kept out.

    A learned summary is w·a + (1 − w)·b for two real ones, with w uniform in [0.5, 1], plus a
    Gaussian offset of length `NOISE`. So is the vector for words. The rest is a's, but
    its keypoints change places among themselves, or all the images made of a would be one object.
    """

    def __init__(self, folder: Path, queries: int = 100) -> None:
        archive = Archive.cached(folder, Settings())
        archive.ingest(folder)
        images, self._random = archive.images(), np.random.default_rng(0)
        files = self._random.permutation(len(images.paths))
        self.queries = list(map(images.paths.path, files[:queries]))
        rows = np.setdiff1d(images.paths.rows, images.paths.rows[files[:queries]])
        ids = images.snapshot.ids[rows]
        self._real = {column: archive.catalogue.read(column, ids) for column in DESCRIPTORS}
        self._summaries = np.frombuffer(b"".join(self._real["learned"]), learned_classes.SUMMARY)
        self._words = word_vectors.unpacked(DESCRIPTORS["words"].read(self._real["words"]).records)

    def archive(
        self, folder: Path, count: int, columns: Sequence[str] = tuple(DESCRIPTORS)
    ) -> Archive:
        """An index in `folder`, of `count` files that exist, empty, in its folder `photos`."""
        archive, photos = Archive(folder / "index"), folder.resolve() / "photos"
        archive.folder.mkdir(parents=True)
        archive.catalogue.create(asdict(Settings()))
        for start in range(0, count, _BATCH):
            change, album = Change(scope=Scope([bytes(photos)])), photos / f"album {start}"
            album.mkdir(parents=True)
            mixed = zip(*self._mix(min(_BATCH, count - start)), strict=True)
            for number, (source, summary, words) in enumerate(mixed, start + 1):
                (path := album / f"IMG_{number:07}.jpg").touch()
                stored = {column: self._real[column][source] for column in columns}
                stored["learned"] = summary.tobytes()
                stored["words"] = word_vectors.packed(words).tobytes()
                stored["keypoints"] = self.scattered(stored.get("keypoints", b""))
                sha256 = hashlib.sha256(stored["learned"]).hexdigest()
                change.contents.append(Content(number, sha256, READER_VERSION, self._metadata()))
                change.items.append(Item(number, number, 384, 256))
                for name, descriptor in DESCRIPTORS.items():
                    # What is left out is stored empty, or an ingest would try to fill it in.
                    change.descriptions[descriptor.under(Settings())][number] = stored.get(
                        name, b""
                    )
                change.files.append(File(os.fsencode(path), 0, path.stat().st_mtime_ns, number))
            archive.catalogue.commit(change)
        return archive

    def scattered(self, keypoints: bytes) -> bytes:
        records = np.frombuffer(keypoints, DESCRIPTORS["keypoints"].record).copy()
        records["place"] = self._random.permutation(records["place"])
        return records.tobytes()

    def _metadata(self) -> Metadata:
        """A moment in twenty years, one of ten cameras, and one of a thousand places in Europe."""
        days, camera, town = self._random.integers((7305, 10, 1000)).tolist()
        return Metadata(
            taken=datetime(2005, 1, 1) + timedelta(days),
            camera=f"Camera {camera}",
            latitude=40 + town // 50 * 0.75,
            longitude=town % 50 * 0.5,
            place=f"Town {town}, Country {town // 50}",
        )

    def _mix(self, count: int) -> tuple[Array, Array, Array]:
        a, b = self._random.integers(len(self._summaries), size=(2, count))
        share = self._random.uniform(0.5, 1, (count, 1, 1)).astype(np.float32)
        centres, mixed = self._summaries["centres"], self._summaries[a]
        offsets = NOISE * unit(self._random.normal(size=(count, 1, centres.shape[2])))
        parts = unit(unit(share * centres[a] + (1 - share) * centres[b]) + offsets)
        mixed["centres"] = np.rint(parts * learned_classes.STEPS).clip(-127, 127)
        words = unit(share[:, 0] * self._words[a] + (1 - share[:, 0]) * self._words[b])
        return a, mixed, unit(words + NOISE * unit(self._random.normal(size=words.shape)))


def write_crops(source: Path, folder: Path, count: int, seed: int = 0) -> None:
    """Distinct JPEG files, each most of one of the photos in `source`."""
    paths, random = images_in(source), np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for number in range(count):
        image = PIL.Image.open(paths[random.integers(len(paths))]).convert("RGB")
        left, top, right, bottom = random.uniform(0, 0.15, 4) * (image.size * 2)
        part = image.crop((left, top, image.width - right, image.height - bottom))
        part.save(folder / f"{number}.jpg", quality=90, comment=f"{seed} {number}")
