"""The width benchmark's jobs on labelled data sets."""

import csv
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from nearpix.eval import locating, recognition, segmenting, selection
from nearpix.eval.audit.checks import audit
from nearpix.eval.benchmarks import plain, plain_regions, synthetic
from nearpix.eval.benchmarks.race import Rows, each, plainly, row
from nearpix.eval.benchmarks.width_bench import CLASSES, WORDS, Bench
from nearpix.eval.described import Work
from nearpix.eval.experiment import Plan, evaluate
from nearpix.eval.protocols import PROTOCOLS, TABLE_2_QUERY
from nearpix.retrieval.recognition import Model, Recipe
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.walk import images_in

PUBLISHED_CLASS = 100  # SIMPLIcity's, whose numbering table2 needs.


def protocols(bench: Bench) -> Rows:
    """After the first run both sides have their descriptions, and only rank and score.

    The large set goes only through the command, whose start-up is then a small part of its time.
    """
    for count in bench.counts:
        root, given = bench.at(f"{count} numbered"), f"{count:,} files"
        labels = _numbered(bench, root, count)
        scoring = plainly(plain.mean_average_precision, count)
        sheet = _sheet(root / "labels.csv", ["path", "label"], labels.items())
        theirs = bench.both_models.on(count) + scoring.warm
        yield row("eval, the first", given, theirs, command=["eval", sheet])
        patches = plain.probes(str(bench.small_photo))
        pair = each(partial(plain.measure, "tnm", patches), [patches])
        costs = {
            "oxford": scoring + bench.both_models.on(CLASSES),
            "captions": scoring + bench.words.on(count),
            "table2": scoring + count * pair,
            **dict.fromkeys(("t1", "t2"), scoring + count**2 * pair),
        }
        for name in PROTOCOLS:
            if name != "table2" or count <= CLASSES * PUBLISHED_CLASS:
                place = _laid_out(root, labels, name)
                yield row(
                    f"eval, {name}",
                    given,
                    costs.get(name, scoring),
                    partial(evaluate, place, Plan(protocol=name))
                    if count == bench.counts[0]
                    else None,
                    ["eval", place, "--protocol", name],
                )


def tasks(bench: Bench) -> Rows:
    """Auditing, recognising, and the other tasks of `eval`. A first run describes the images."""
    probing, work = each(plain.probes, list(map(str, bench.sample[:2]))), Work()
    start = plainly(plain.features, bench.small_photo)
    segmenting_one = plainly(plain_regions.watershed, bench.photos[0])
    hashing = each(plain.perceptual_hash, list(map(str, bench.sample)))
    for count in bench.counts:
        root, given = bench.at(f"{count} labelled"), f"{count:,} files"
        _in_classes(bench, root, count // (classes := min(count // 10, CLASSES)), classes)
        auditing = plainly(plain.odd_labels, count) + count * hashing
        theirs = bench.both_models.on(count) + auditing.warm
        yield row("audit, the first", given, theirs, command=["audit", root])
        yield row("audit", given, auditing, partial(audit, root), ["audit", root])
        fitting, model = plainly(plain.classifier, count), bench.at(f"model of {count}.npz")
        theirs = bench.model.on(count) + fitting.warm
        yield row("train", given, theirs, command=["train", root, "--model", model])
        yield row(
            "classify",
            given,
            bench.model.on(count),
            partial(Model.load(model).scores, images_in(root)),
            ["classify", root, "--model", model],
        )
        truths = _with_regions(images_in(root)[: count // 10], bench.at(f"{count} segmented"))
        objects = bench.at(f"{count} objects")
        shutil.copytree(root, objects / "references")
        _in_classes(bench, objects / "queries", 1, classes)
        asked = len(images_in(objects / "queries"))
        for task, place, theirs, library, flags in (
            (
                "recognition",
                root,
                fitting,
                partial(recognition.evaluate, root, [Recipe()], None, 0, work),
                [],
            ),
            (
                "probes",
                root,
                plainly(plain.informative_probes, count) + count * probing,
                partial(selection.evaluate, root, None, None, 0, work),
                [],
            ),
            (
                "locate",
                objects,
                start + asked * (start.warm + count * bench.matching),
                partial(locating.evaluate, objects, Settings.choose("classic"), work),
                ["--probes", "classic"],
            ),
            (
                "segmentation",
                truths,
                segmenting_one + (count // 10 - 1) * segmenting_one.warm,
                partial(segmenting.evaluate, truths, segmenting.chosen(["volume"]), work),
                ["--method", "volume"],
            ),
        ):
            size = f"{count // 10} files" if task == "segmentation" else given
            command = ["eval", place, "--task", task, *flags]
            yield row(f"eval --task {task}", size, theirs, library, command)


def _in_classes(bench: Bench, root: Path, each_class: int, classes: int) -> None:
    sources = sorted({photo.parent for photo in bench.photos})
    for label, source in enumerate(sources[:classes]):
        synthetic.write_crops(source, root / str(label), each_class, each_class)


def _numbered(bench: Bench, root: Path, count: int) -> dict[str, str]:
    """One folder, numbered as SIMPLIcity is, and each name's class."""
    size, labels = count // CLASSES, {}
    _in_classes(bench, root, size, CLASSES)
    numbers = list(dict.fromkeys([int(TABLE_2_QUERY) % PUBLISHED_CLASS, *range(size)]))
    for label in range(CLASSES):
        for number, path in zip(numbers, images_in(root / str(label)), strict=False):
            name = f"{label * -(-size // PUBLISHED_CLASS) * PUBLISHED_CLASS + number}.jpg"
            labels[path.rename(root / name).name] = f"class {label}"
    return labels


def _laid_out(root: Path, labels: dict[str, str], protocol: str) -> Path:
    """The data set of a protocol. All have one folder of images, and so share its descriptions."""
    for file in [*root.glob("*.csv"), *root.glob("*.txt")]:
        file.unlink()
    sheet, pairs = root / "labels.csv", list(labels.items())
    if protocol == "captions":
        return _sheet(sheet, ["path", "caption"], ((name, f"{WORDS}, {name}") for name in labels))
    if protocol == "query-gallery":
        rows = ((*pair, "gallery" if place % 3 else "query") for place, pair in enumerate(pairs))
        return _sheet(sheet, ["path", "label", "split"], rows)
    if protocol == "oxford":
        for label in set(labels.values()):
            good = [Path(name).stem for name in labels if labels[name] == label]
            lists = {"query": f"{good[0]} 5 5 100 100", "good": "\n".join(good)}
            for kind in ("query", "good", "ok", "junk"):
                (root / f"{label}_{kind}.txt").write_text(lists.get(kind, ""))
    return root if protocol in ("oxford", "table2") else _sheet(sheet, ["path", "label"], pairs)


def _sheet(file: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Path:
    with file.open("w", newline="") as out:
        csv.writer(out).writerows([header, *rows])
    return file


def _with_regions(photos: list[Path], root: Path) -> Path:
    """Laid out as BSDS is. The true regions are four bands of brightness."""
    for name in ("images", "groundTruth"):
        (root / name).mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, root / "images" / f"{number}.jpg")
        bands = np.asarray(Image.open(photo).convert("L"), np.uint16) // 64 + 1
        people = np.array([{"Segmentation": bands}])
        savemat(root / "groundTruth" / f"{number}.mat", {"groundTruth": people})
    return root
