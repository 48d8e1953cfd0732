"""Finding frames, pages and slices, and the time and memory that videos take to index.

    python -m nearpix.eval.benchmarks.inside find SCENES WORK --among PHOTOS --real FOLDER...
    python -m nearpix.eval.benchmarks.inside speed SCENES WORK
    python -m nearpix.eval.benchmarks.inside large SCENES WORK

SCENES is a folder of 200 or more photos to film and print. What is made stays in WORK.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
import pypdfium2
from PIL import Image, ImageOps

from nearpix.eval.benchmarks import footage
from nearpix.eval.benchmarks.edits import Random, jpeg
from nearpix.eval.benchmarks.timing import NEARPIX, markdown, seconds
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.walk import images_in

RIGHT_SECONDS = 3.0
STYLES = {"phone": (footage.PHONE, 16_000_000), "x264": (footage.X264, 8_000_000)}
# These play for so long that, on a second showing, no frame is remembered and so skipped.
CLIPS, CLIP_SHOTS = 6, (3, 5, 8)


class Wanted(NamedTuple):
    """A query, and the file and the range of pages or seconds that count as finding it."""

    kind: str
    image: Image.Image
    file: Path
    first: float
    last: float


def _frames(kind: str, file: Path, cuts: Sequence[float], random: Random) -> Iterator[Wanted]:
    """At random moments. The place must be in the same shot, and within `RIGHT_SECONDS`."""
    with av.open(file) as video:
        chosen = random.choice(video.streams.video[0].frames, 20 if cuts else 5, replace=False)
        for number, frame in enumerate(video.decode(video=0)):
            if number in chosen:
                at = round(frame.time or 0, 3)
                first = max([at - RIGHT_SECONDS, *(cut for cut in cuts if cut <= at)])
                last = min([at + RIGHT_SECONDS, *(cut - 0.001 for cut in cuts if cut > at)])
                image = frame.to_image().rotate(frame.rotation, expand=True)
                yield Wanted(kind, image, file, first, last)


def _pages(kind: str, file: Path) -> Iterator[Wanted]:
    with pypdfium2.PdfDocument(file) as document:
        for number, page in enumerate(document, 1):
            yield Wanted(kind, page.render(scale=96 / 72).to_pil(), file, number, number)


def _made(scenes: Iterator[Path], folder: Path) -> Iterator[Wanted]:
    """Write videos and documents into `folder`, and give queries for them."""
    for seed, name in enumerate(4 * list(STYLES)):
        file, random, size = folder / f"{name}{seed}.mp4", np.random.default_rng(seed), (640, 360)
        lengths = random.integers(footage.RATE, 10 * footage.RATE, 8)
        shots = [footage.shot(next(scenes), n, size, random.spawn(1)[0]) for n in lengths]
        if not file.exists():
            footage.film(file, shots, size, STYLES[name][0], 1_000_000)
        cuts = (np.cumsum([0, *lengths]) / footage.RATE).round(3).tolist()
        yield from _frames(f"frame, {name}", file, cuts, random)
    random = np.random.default_rng(0)
    for name in ("illustrated.pdf", "text.pdf", "illustrated.tif"):
        pages = [footage.page(None if "text" in name else next(scenes), random) for _ in range(30)]
        if not (file := folder / name).exists():
            pages[0].save(file, save_all=True, append_images=pages[1:], resolution=100)
        if file.suffix == ".pdf":
            yield from _pages(f"PDF page, {file.stem}", file)
        else:
            yield from (Wanted("TIFF page", p, file, n, n) for n, p in enumerate(pages, 1))
    # Neighbouring slices are alike: each is one step in a blend from one photo to the next.
    ends = [ImageOps.fit(Image.open(next(scenes)).convert("L"), (384, 384)) for _ in range(7)]
    slices = [Image.blend(ends[n // 5], ends[n // 5 + 1], n % 5 / 5) for n in range(30)]
    if not (file := folder / "series.dcm").exists():
        file.write_bytes(footage.dicom(slices))
    yield from (Wanted("DICOM slice", one, file, n, n) for n, one in enumerate(slices, 1))


def find(scenes: list[Path], work: Path, among: Path, real: list[Path]) -> None:
    (folder := work / "files").mkdir(exist_ok=True)
    wanted = list(_made(iter(scenes), folder))
    for file in (file for one in real for file in sorted(one.iterdir())):
        if file.suffix == ".pdf":
            wanted += _pages("page of a real PDF", file)
        else:
            wanted += _frames("frame of a real video", file, (), np.random.default_rng(0))
    if not (work / "index").exists():
        (photos := Archive.cached(among, Settings())).ingest(among)
        shutil.copytree(photos.folder, work / "index")
    (archive := Archive(work / "index")).ingest(folder, *real)
    print(f"{len(archive.paths())} files, {len(archive.images().snapshot.ids)} items")
    hits = defaultdict(list)
    for one in wanted:
        best = archive.query(jpeg(one.image.convert("RGB"), 85))[0]
        item = archive.images().item(archive.images().row_of(best.image))
        place = item.page or item.seconds or 0
        hit = best.path == one.file, best.path == one.file and one.first <= place <= one.last
        hits[one.kind].append(hit)
        if not hit[1]:
            print(f"{one.file.name} {one.first:g}..{one.last:g}: found {best.path.name} {place}")
    hits["all"] = [hit for some in hits.values() for hit in some]
    markdown(
        ["Query", "Queries", "File first", "File and place first"],
        ([kind, len(some), *np.sum(some, axis=0)] for kind, some in hits.items()),
    )


def _clips(scenes: list[Path], work: Path, style: str) -> list[Path]:
    clips, size = [work / f"{style}-{number}.mp4" for number in range(CLIPS)], (1920, 1080)
    for number, clip in enumerate(clips):
        random, photos = np.random.default_rng(number), scenes[len(CLIP_SHOTS) * number :]
        shots = [
            footage.shot(photo, length * footage.RATE, size, random)
            for photo, length in zip(photos, CLIP_SHOTS, strict=False)
        ]
        if not clip.exists():
            footage.film(clip, shots, size, *STYLES[style])
    return clips


def _ingested(clips: list[Path], work: Path, *options: str) -> list[object]:
    """Join the clips, index the video with a whole command, and measure that."""
    with tempfile.TemporaryDirectory(dir=work) as name:
        (folder := Path(name, "videos")).mkdir()
        length, index = footage.join(folder / "video.mp4", clips), Path(name, "index")
        start, before, peak = time.perf_counter(), _children_seconds(), 0
        command = [NEARPIX, "ingest", folder, "--index", index, *options]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    family = [parent := psutil.Process(run.pid), *parent.children(recursive=True)]
                    peak = max(peak, sum(one.memory_info().rss for one in family))
                time.sleep(0.2)
        wall, cpu = time.perf_counter() - start, _children_seconds() - before
        archive = Archive(index)
        ids = archive.images().snapshot.ids.tolist()
        previews = [seconds(partial(archive.picture, Indexed(i))) for i in ids[-8:]]
        return [
            f"{length:.0f} s",
            f"{(folder / 'video.mp4').stat().st_size / 2**30:.2f} GiB",
            len(ids),
            f"{wall:.1f} s",
            f"{length / wall:.1f}",
            f"{cpu:.1f} s",
            f"{peak >> 20} MiB",
            f"{1000 * np.median(previews):.0f} ms",
        ]


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


_COLUMNS = ["Video", "Length", "Size", "Items", "Time", "× playing", "CPU", "Memory", "Preview"]


def speed(scenes: list[Path], work: Path, styles: list[str], repeats: list[int]) -> None:
    clips = {style: _clips(scenes, work, style) for style in styles}
    markdown(_COLUMNS, ([s, *_ingested(n * clips[s], work)] for s in styles for n in repeats))


def large(scenes: list[Path], work: Path) -> None:
    """A video of over 2 GiB, with classic probes. One clip is shown again and again."""
    from distributed import LocalCluster

    first, *_, last = _clips(scenes, work, "phone")
    clips = [first] * (2**31 // first.stat().st_size + 1) + [last]

    def rows() -> Iterator[list[object]]:
        yield ["local", *_ingested(clips, work, "--probes=classic")]
        with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
            address = f"--cluster={cluster.scheduler_address}"
            yield ["cluster", *_ingested(clips, work, "--probes=classic", address)]

    markdown(_COLUMNS, rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["find", "speed", "large"])
    parser.add_argument("scenes", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--among", type=Path, help="the photos that the index also holds")
    parser.add_argument("--real", type=Path, nargs="*", default=[], help="of videos and PDFs")
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--repeats", type=int, nargs="+", default=[3, 12], help="of the footage")
    given = parser.parse_args()
    scenes = sorted(images_in(given.scenes.resolve()))
    scenes = [scenes[place] for place in np.random.default_rng(0).permutation(len(scenes))]
    (work := given.work.resolve()).mkdir(parents=True, exist_ok=True)
    if given.what == "find":
        find(scenes, work, given.among, [folder.resolve() for folder in given.real])
    elif given.what == "speed":
        speed(scenes, work, given.styles, given.repeats)
    else:
        large(scenes, work)


if __name__ == "__main__":
    main()
