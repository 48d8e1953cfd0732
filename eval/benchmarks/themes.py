"""How well themes match a data set's classes, beside scikit-learn's HDBSCAN, and how names fit.

The settings of `themes` were chosen on SIMPLIcity, Caltech-101 and Caltech's four large sets.
HDBSCAN's are chosen here, with the labels: its vectors, its parameters, and what becomes of the
images that it calls noise.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import PIL.Image
import typer
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from nearpix.eval import datasets
from nearpix.eval.benchmarks.absence import SAME
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.described import Work, described
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.themes.grouping import Theme, themes
from nearpix.retrieval.vectors import unit

CLUSTER_SIZES, SAMPLES, SELECTIONS = (3, 5, 10, 20, 40), (1, 3, 5, 10), ("eom", "leaf")
BURSTS, SHOTS = 40, 12
app = typer.Typer()


@dataclass(frozen=True)
class Trial:
    """An index, and the class of each file that is to be grouped."""

    title: str
    archive: Archive
    classes: dict[Path, str]

    @classmethod
    def of(cls, folder: Path) -> "Trial":
        dataset = datasets.load(folder)
        classes = dataset.labelled()
        archive, _ = described(dataset.root, list(classes), Settings.choose(), Work())
        return cls(folder.name, archive, classes)

    def unbalanced(self) -> "Trial":
        """Each class keeps from a tenth of its images to all, evenly on a logarithmic scale."""
        random = np.random.default_rng(0)
        shares = {name: 10 ** -random.random() for name in sorted(set(self.classes.values()))}
        kept = {path: name for path, name in self.classes.items() if random.random() < shares[name]}
        return Trial(f"{self.title}, unbalanced", self.archive, kept)

    def themes(self, candidates: list[str] | None = None) -> list[Theme]:
        quoted = ("'" + str(path).replace("'", "''") + "'" for path in self.classes)
        wanted = Filter(where=f"path IN ({', '.join(quoted)})")
        return themes(self.archive.galleries, wanted, candidates or ())

    def ours(self) -> tuple[str, int]:
        """The adjusted Rand index, and the number of themes."""
        found = self.themes()
        theme_of = {path: one.theme for one in found for path in one.paths}
        return f"{self.score([theme_of[path] for path in self.classes]):.3f}", len(found)

    def score(self, labels: Array | list[str]) -> float:
        return float(adjusted_rand_score(list(self.classes.values()), labels))

    def exported(self, probes: str) -> Array:
        """Centred, which helps HDBSCAN, and of unit length."""
        exported = self.archive.vectors(probes)
        of_path = dict(zip(exported.paths, exported.vectors, strict=True))
        vectors = np.array([of_path[path] for path in self.classes])
        return unit(vectors - vectors.mean(axis=0))


def hdbscan(trial: Trial) -> Iterator[tuple[str, float]]:
    """Each setting, with its adjusted Rand index."""
    kinds = {probes: trial.exported(probes) for probes in ("learned", "words")}
    kinds["both"] = unit(np.hstack(list(kinds.values())))
    for kind, vectors in kinds.items():
        distances = np.sqrt((2 - 2 * vectors.astype(float) @ vectors.T).clip(min=0))
        distances = (distances + distances.T) / 2
        for size, samples, selection in product(CLUSTER_SIZES, SAMPLES, SELECTIONS):
            labels = HDBSCAN(
                size, samples, metric="precomputed", cluster_selection_method=selection, copy=True
            ).fit_predict(distances)
            setting = f"{kind} vectors, min_cluster_size {size}, min_samples {samples}, {selection}"
            noise, alone = labels < 0, -1 - np.arange(len(labels))
            yield f"{setting}, noise left alone", trial.score(np.where(noise, alone, labels))
            if not noise.all():
                labels[noise] = labels[~noise][distances[noise][:, ~noise].argmin(axis=1)]
            yield f"{setting}, noise joins its nearest", trial.score(labels)


@app.command()
def groups(
    folders: list[Path],
    unbalanced: Annotated[bool, typer.Option(help="Draw classes of unlike sizes.")] = False,
) -> None:
    """The adjusted Rand index on each data set."""
    trials = [
        Trial.of(folder).unbalanced() if unbalanced else Trial.of(folder) for folder in folders
    ]
    rivals = [dict(hdbscan(trial)) for trial in trials]
    best = max(rivals[0], key=lambda setting: sum(scores[setting] for scores in rivals))
    header = ["set", "classes", "themes", "count", "HDBSCAN, one setting", "its best for the set"]
    rows = (
        [
            trial.title,
            len(set(trial.classes.values())),
            *trial.ours(),
            f"{scores[best]:.3f}",
            f"{max(scores.values()):.3f}",
        ]
        for trial, scores in zip(trials, rivals, strict=True)
    )
    markdown(header, rows)
    print(f"\nHDBSCAN's one setting: {best}")


@app.command()
def names(folder: Path, absent_from: Path) -> None:
    """Offer a data set all of its classes' names, every other one, and to a set that lacks them."""

    def spoken(name: str) -> str:
        return SAME.get(name, name).replace("_", " ").lower()

    def row(title: str, trial: Trial, candidates: list[str]) -> list[object]:
        outcomes: Counter[str] = Counter()
        for one in trial.themes(candidates):
            ((truth, _),) = Counter(spoken(trial.classes[p]) for p in one.paths).most_common(1)
            if one.name is None:
                outcomes["missed" if truth in candidates else "rightly unnamed"] += 1
            else:
                outcomes["right" if one.name == truth else "wrong"] += 1
            if one.name not in (None, truth):
                wrong.append(f"{truth} as {one.name}")
        return [title, *(outcomes[column] for column in columns)]

    trial, columns = Trial.of(folder), ("right", "wrong", "missed", "rightly unnamed")
    every = sorted(set(map(spoken, trial.classes.values())))
    wrong: list[str] = []
    offers = (
        ("all", trial, every),
        ("half", trial, every[::2]),
        (f"all, to {absent_from.name}", Trial.of(absent_from), every),
    )
    markdown(["candidates", *columns], (row(*offer) for offer in offers))
    print(f"\nWrong: {', '.join(wrong)}")


@app.command()
def bursts(folder: Path) -> None:
    """Group a few of a data set's photos, each as a burst of shifted and tilted shots."""
    sources, random = list(datasets.load(folder).labelled().items()), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        photos, classes = Path(name).resolve() / "photos", {}
        photos.mkdir()
        for number in random.choice(len(sources), BURSTS, replace=False):
            image = PIL.Image.open(sources[number][0]).convert("RGB")
            for shot in range(SHOTS):
                left, top, right, bottom = random.uniform(0.03, 0.15, 4) * (image.size * 2)
                tilted = image.rotate(random.uniform(-3, 3), PIL.Image.Resampling.BICUBIC)
                part = tilted.crop((left, top, image.width - right, image.height - bottom))
                part.save(path := photos / f"{number}-{shot}.jpg", quality=90)
                classes[path] = sources[number][1]
        archive = Archive(Path(name) / "index")
        archive.ingest(photos)
        row = [len(set(classes.values())), *Trial("bursts", archive, classes).ours()]
        markdown(["classes", "themes", "count"], [row])


if __name__ == "__main__":
    app()
