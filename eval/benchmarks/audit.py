"""What `audit` finds of planted faults, and what it says of sets with none planted.

`labels` needs cleanlab: uv run --with cleanlab python -m nearpix.eval.benchmarks.audit labels DIR
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image, ImageFilter, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from nearpix.eval import datasets
from nearpix.eval.audit import PROBLEMS, audit
from nearpix.eval.benchmarks.edits import jpeg
from nearpix.eval.benchmarks.timing import markdown
from nearpix.index.arrays import Array
from nearpix.retrieval.sources.walk import images_in

Random = np.random.Generator
app = typer.Typer()


@app.command()
def labels(folder: Path, share: float = 0.02, named: float = 0.03, seeds: int = 10) -> None:
    """Swap a `share` of the labels, and count those among the first `named` of the images."""
    rank = import_module("cleanlab.rank")
    data = datasets.load(folder)
    images, count = audit(data).archive.images(), len(data.paths)
    row_of = dict(zip(images.paths.every(), images.paths.rows, strict=True))
    vectors = images.snapshot.vectors(np.array([row_of[path] for path in data.paths]))
    place_of, first = {path: place for place, path in enumerate(data.paths)}, int(named * count)
    recalls: dict[str, list[tuple[float, float]]] = {}
    restored = []
    for random in map(np.random.default_rng, range(seeds)):
        swapped, given = random.choice(count, int(share * count), replace=False), data.labels.copy()
        given[swapped] += random.integers(1, len(data.classes), len(swapped))
        given %= len(data.classes)
        findings = audit(replace(data, labels=given)).findings
        wrong = {place_of[one.path]: one.likelier for one in findings if one.problem == "label"}
        restored += [wrong.get(image) == data.classes[data.labels[image]] for image in swapped]
        orders = {
            "`audit`, all its findings": [place_of[one.path] for one in findings],
            "`audit`, its `label` findings": list(wrong),
        }
        for strength in (1, 10, 100):
            model = LogisticRegression(C=strength, max_iter=300)
            chances = cross_val_predict(model, vectors, given, cv=5, method="predict_proba")
            scores = rank.get_label_quality_scores(given, chances)
            orders[f"cleanlab, logistic regression with C = {strength}"] = list(np.argsort(scores))
        for name, order in orders.items():
            found = np.isin(swapped, order[:first]), np.isin(swapped, order[: len(swapped)])
            recalls.setdefault(name, []).append((found[0].mean(), found[1].mean()))
    rows = (
        [name, *(f"{x:.3f}" for x in (np.mean(r, 0)[0], np.min(r, 0)[0], np.mean(r, 0)[1]))]
        for name, r in recalls.items()
    )
    markdown(["", f"in the first {first}", "worst seed", f"in the first {len(swapped)}"], rows)
    print(f"\nNamed with their true class as the likelier one: {np.mean(restored):.3f}")


@app.command()
def clean(folders: list[Path]) -> None:
    """Count the findings on sets as they are, and time an audit when all is cached."""

    def row(folder: Path) -> list[object]:
        audit(folder)
        start = time.process_time()
        done = audit(folder)
        seconds, counts = time.process_time() - start, Counter(f.problem for f in done.findings)
        return [folder.name, len(done.data.paths), *(counts[p] for p in PROBLEMS), f"{seconds:.2f}"]

    markdown(["", "images", *PROBLEMS, "CPU seconds"], map(row, folders))


@app.command()
def planted(photos: Path, strays: Path, out: Path, each: int = 10, seed: int = 0) -> None:
    """Make a data set in `out` from the labelled `photos`, with `each` of every fault and decoy.

    Odd images come from the folder `strays`. An existing `out` is audited as it is.
    """
    if not out.exists():
        for path, content in _planted(photos, strays, each, np.random.default_rng(seed)):
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            (out / path).write_bytes(content)
    done = audit(out)
    totals = Counter(path.stem.partition("_")[0] for path in done.data.paths)
    counts = Counter((one.path.stem.partition("_")[0], one.problem) for one in done.findings)
    rows = ([kind, totals[kind], *(counts[kind, p] for p in PROBLEMS)] for kind in sorted(totals))
    markdown(["", "images", *PROBLEMS], rows)


def _planted(photos: Path, strays: Path, each: int, random: Random) -> Iterator[tuple[Path, bytes]]:
    """Each file's name starts with what was done to it. No photo is used for two purposes."""
    data = datasets.load(photos)
    unused = iter(random.permutation(len(data.paths)))

    def take(split: str, kind: str) -> tuple[Path, Image.Image]:
        image = next(unused)
        name = Path(split, data.classes[data.labels[image]], f"{kind}_{image}.jpg")
        return name, Image.open(data.paths[image]).convert("RGB")

    for _ in range(30 * each):
        name, photo = take("test" if random.random() < 0.2 else "train", "untouched")
        yield name, jpeg(photo)
    others = images_in(strays)
    for stray in random.choice(len(others), each, replace=False):
        yield take("train", "stray")[0], jpeg(Image.open(others[stray]).convert("RGB"))
        for kind, change in _CHANGES.items():
            name, photo = take("train", kind)
            yield name, change(photo, random)
        for kind, change in _LEAKS.items():
            name, photo = take("train", "untouched")
            yield name, jpeg(photo)
            twin = Path("test", name.parent.name, name.name.replace("untouched", kind))
            yield twin, change(photo, random)


def _saved(pixels: Array) -> bytes:
    return jpeg(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert("RGB"))


def _shaken(photo: Image.Image, random: Random) -> bytes:
    line = np.zeros((15, 15), np.float32)
    line[7] = 1
    turn = cv2.getRotationMatrix2D((7, 7), random.uniform(0, 180), 1)
    streak = cv2.warpAffine(line, turn, (15, 15))
    return _saved(cv2.filter2D(np.asarray(photo), -1, streak / streak.sum()))


def _bokeh(photo: Image.Image, random: Random) -> bytes:
    """Only the middle eighth is sharp."""
    (width, height), mask = photo.size, np.zeros(photo.size[::-1], np.uint8)
    cv2.ellipse(mask, (width // 2, height // 2), (width // 6, height // 4), 0, 0, 360, (255,), -1)
    soft = Image.fromarray(mask).filter(ImageFilter.GaussianBlur(3))
    return jpeg(Image.composite(photo, photo.filter(ImageFilter.GaussianBlur(6)), soft))


def _night_sky(photo: Image.Image, random: Random) -> bytes:
    """Sixty stars, most of them faint."""
    sky = np.zeros((256, 384))
    sky.flat[random.choice(sky.size, 60)] = 200 * (1 + random.pareto(1.5, 60))
    return _saved(cv2.GaussianBlur(sky, (0, 0), 0.8) + random.normal(8, 2, sky.shape))


def _silhouette(photo: Image.Image, random: Random) -> bytes:
    grey = np.asarray(photo.convert("L").filter(ImageFilter.GaussianBlur(5)))
    return _saved(255 * (grey > np.percentile(grey, 90)))


_Change = Callable[[Image.Image, Random], bytes]
_CHANGES: dict[str, _Change] = {
    "blur-2px": lambda photo, _: jpeg(photo.filter(ImageFilter.GaussianBlur(2))),
    "blur-5px": lambda photo, _: jpeg(photo.filter(ImageFilter.GaussianBlur(5))),
    "blur-shaken": _shaken,
    "dark-10%": lambda photo, _: _saved(0.1 * np.asarray(photo)),
    "dark-20%": lambda photo, _: _saved(0.2 * np.asarray(photo)),
    "damaged-cut": lambda photo, random: (whole := jpeg(photo))[
        : int(len(whole) * random.uniform(0.2, 0.95))
    ],
    "damaged-garbage": lambda _, random: random.bytes(5000),
    "damaged-blank": lambda photo, _: jpeg(Image.new("RGB", photo.size, photo.getpixel((9, 9)))),
    "decoy-bokeh": _bokeh,
    "decoy-night-sky": _night_sky,
    "decoy-silhouette": _silhouette,
    "decoy-lines": lambda photo, _: _saved(255 - cv2.Canny(np.asarray(photo), 200, 400)),
    "decoy-32px": lambda photo, _: jpeg(ImageOps.fit(photo, (32, 32))),
}
_LEAKS: dict[str, _Change] = {
    "leak-identical": lambda photo, _: jpeg(photo),
    "leak-halved": lambda photo, _: jpeg(photo.reduce(2), 60),
    "leak-mirrored": lambda photo, _: jpeg(ImageOps.mirror(photo)),
    "leak-cropped": lambda photo, _: jpeg(ImageOps.crop(photo, min(photo.size) // 8)),
}


if __name__ == "__main__":
    app()
