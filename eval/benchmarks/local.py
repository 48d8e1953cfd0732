"""`locate` and shared fragments.

DATA holds the folders simplicity, caltech101, covers, oxford and affine. The first two, less
Caltech's `Faces_easy`, are in every index as distractors.
"""

import shutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageOps

from nearpix.eval.benchmarks import edits
from nearpix.eval.benchmarks.synthetic import write_crops
from nearpix.eval.benchmarks.timing import markdown, seconds
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive, folders, fragments
from nearpix.retrieval.matching import geometry, views
from nearpix.retrieval.matching.sightings import sightings
from nearpix.retrieval.sources.items import load
from nearpix.retrieval.sources.walk import images_in

app = typer.Typer()


def distractors(data: Path, scratch: str) -> Archive:
    """A copy, to add to, of an index that is kept between runs."""
    kept = Archive(folders.cached_index("distractors", data.resolve()))
    kept.ingest(data / "simplicity", data / "caltech101", exclude=["Faces_easy"], words=False)
    return Archive(shutil.copytree(kept.folder, Path(scratch, "index")))


def _dinosaurs(data: Path) -> list[Path]:
    """A hundred different drawings on one backdrop."""
    return [path for path in images_in(data / "simplicity") if int(path.stem) // 100 == 4]


def _rgb(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def _polygon(outline: Sequence[tuple[float, float]]) -> Array:
    return np.asarray(np.array(outline) @ np.array([1, 1j]))


@app.command()
def locate(data: Path, crops: int = 300, seed: int = 0) -> None:
    """Covers, crops, outlines, and speed against matching every image."""
    data, random = data.resolve(), np.random.default_rng(seed)
    photos = images_in(data / "covers/queries")

    def rows(archive: Archive) -> Iterator[tuple[str, str]]:
        false = np.mean([bool(archive.locate(photo)) for photo in photos])
        yield "covers absent: queries that return anything", f"{false:.3f}"
        dinosaurs = _dinosaurs(data)
        false = np.mean(
            [
                any(r.path in dinosaurs for r in archive.locate(p, include_self=False))
                for p in dinosaurs
            ]
        )
        yield "SIMPLIcity's dinosaurs that return another of them", f"{false:.3f}"
        originals = random.choice(np.array(archive.paths()), crops, replace=False)
        archive.ingest(data / "covers/references")
        right = [
            [r.path.parent.name for r in archive.locate(p, top=1)] == [p.parent.name]
            for p in photos
        ]
        yield "covers: top-1", f"{np.mean(right):.3f}"
        mirrored = [
            [r.path.parent.name for r in archive.locate(ImageOps.mirror(_rgb(p)), top=1)]
            == [p.parent.name]
            for p in photos[::4]
        ]
        yield "covers, mirrored: top-1", f"{np.mean(mirrored):.3f}"
        right = []
        for path in originals:
            found = archive.locate(edits.jpeg(edits.turned_crop(_rgb(path), random)))
            right.append(any(r.path == path and r.image == found[0].image for r in found))
        yield "crops: original first", f"{np.mean(right):.3f}"
        archive.ingest(data / "affine")
        overlaps = list(_affine_overlaps(archive, data / "affine"))
        yield "affine: least and mean IoU", f"{min(overlaps):.3f}, {np.mean(overlaps):.3f}"
        warm = statistics.median(seconds(partial(archive.locate, photo)) for photo in photos[::4])
        everything = views.stored(archive.catalogue, archive.images().snapshot.ids)
        view = views.View.of(load(photos[0], None, views.QUERY_PIXELS))
        scan = seconds(lambda: [sightings(view, image) for image in everything])
        yield (
            "KB an image, with every cache",
            f"{archive.info().bytes / len(everything) / 1000:.1f}",
        )
        yield (
            f"warm ms, and times faster than matching {len(everything):,}",
            f"{1000 * warm:.0f}, {scan / warm:.0f}",
        )

    with tempfile.TemporaryDirectory() as scratch:
        markdown(["locate", ""], rows(distractors(data, scratch)))


@app.command()
def small(data: Path, share: float = 0.25, seed: int = 0) -> None:
    """Covers pasted at a `share` of the height of 4 MP mosaics, and screenshots of one app.

    The mosaics are of the photos in DATA/oxford, and only every other cover is pasted, twice.
    """
    data, random = data.resolve(), np.random.default_rng(seed)
    covers, grounds = images_in(data / "covers/references"), images_in(data / "oxford")
    present, absent = covers[seed % 2 :: 2], covers[1 - seed % 2 :: 2]
    with tempfile.TemporaryDirectory() as scratch:
        archive, folder = distractors(data, scratch), Path(scratch).resolve() / "made"
        folder.mkdir()
        scenes = {folder / f"scene {n}.jpg": cover for n, cover in enumerate(present * 2)}
        for path, cover in scenes.items():
            thing = edits.without_margin(_rgb(cover))
            scene = edits.pasted(edits.mosaic(grounds, random), thing, share, random)
            path.write_bytes(edits.jpeg(scene))
        shown = images_in(data / "simplicity")[::50]
        screens = {folder / f"screen {n}.png": photo for n, photo in enumerate(shown)}
        for path, photo in screens.items():
            edits.in_an_app(_rgb(photo), random).save(path)
        archive.ingest(folder)

        def found(image: Path) -> set[Path]:
            return {result.path for result in archive.locate(image, include_self=False)}

        rows = {
            "the cover finds its scene": [path in found(c) for path, c in scenes.items()],
            "an absent cover finds anything": [bool(found(cover)) for cover in absent],
            "a screenshot finds another": [bool(found(path) & screens.keys()) for path in screens],
            "a screenshot finds its photo": [p in found(path) for path, p in screens.items()],
        }
        archive.ingest(data / "covers/references")
        rows["the scene finds its cover"] = [c in found(path) for path, c in scenes.items()]
    markdown(["locate", "of", "share"], [[k, len(v), f"{np.mean(v):.3f}"] for k, v in rows.items()])


def _affine_overlaps(archive: Archive, folder: Path) -> Iterator[float]:
    """Image 1 of each sequence is the query, and the truth is its frame within images 2 and 3."""
    for first in sorted(folder.glob("*/img1.*")):
        found = {result.path: result for result in archive.locate(first)}
        for number in (2, 3):
            other = first.with_stem(f"img{number}")
            ours, theirs = (
                geometry.frame(*s) * np.hypot(*s) for s in (_rgb(first).size, _rgb(other).size)
            )
            truth = geometry.overlap(np.loadtxt(first.with_name(f"H1to{number}p")), ours, theirs)
            yield geometry.iou(_polygon(found[other].outlines[0]), truth) if other in found else 0


@app.command()
def growth(data: Path, count: int = 30_000) -> None:
    """A warm `locate` of the covers, before and after crops of the distractors are added."""
    photos, rows = images_in(data / "covers/queries")[::4], []
    with tempfile.TemporaryDirectory() as scratch:
        archive = Archive(Path(scratch, "index"))
        archive.ingest(
            data / "simplicity",
            data / "caltech101",
            data / "covers/references",
            probes="classic",
            exclude=["Faces_easy"],
        )
        for _ in range(2):
            right = [
                [r.path.parent.name for r in archive.locate(p, top=1)] == [p.parent.name]
                for p in photos
            ]
            warm = statistics.median(seconds(partial(archive.locate, photo)) for photo in photos)
            rows.append(
                [f"{len(archive.paths()):,}", f"{1000 * warm:.0f}", f"{np.mean(right):.3f}"]
            )
            if len(archive.paths()) < count:
                write_crops(
                    data / "caltech101", Path(scratch, "crops"), count - len(archive.paths())
                )
                archive.ingest(Path(scratch, "crops"))
    markdown(["images", "warm ms", "top-1"], rows)


@app.command()
def shared(data: Path, pairs: int = 200, seed: int = 0) -> None:
    """A fragment is right if half of it lies on one object in both images, once for each object."""
    random = np.random.default_rng(seed)
    grounds = images_in(data / "simplicity")
    things = [path for path in images_in(data / "caltech101") if path.parent.name != "Faces_easy"]
    reported = right = present = 0
    for _ in range(pairs):
        objects = [
            _rgb(things[i]) for i in random.choice(len(things), random.integers(2, 4), False)
        ]
        (a, in_a), (b, in_b) = (
            edits.composite(_rgb(grounds[i]), objects, random)
            for i in random.choice(len(grounds), 2, False)
        )
        hit = set()
        for fragment in fragments(*(edits.jpeg(Image.fromarray(image)) for image in (a, b))):
            outlines = _polygon(fragment.outline_a), _polygon(fragment.outline_b)
            for number, truths in enumerate(zip(in_a, in_b, strict=True)):
                if all(
                    geometry.shared_area(o, t) >= geometry.area(o) / 2
                    for o, t in zip(outlines, truths, strict=True)
                ):
                    hit.add(number)
            reported += 1
        right, present = right + len(hit), present + len(objects)
    markdown(
        ["pairs", "object precision", "object recall"],
        [[pairs, f"{right / reported:.3f}", f"{right / present:.3f}"]],
    )


if __name__ == "__main__":
    app()
