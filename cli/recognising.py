"""The commands that train a model and use it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument

from nearpix.cli import examples, options, output
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive
from nearpix.retrieval.recognition import Model


def train(
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="Class folders, a CSV, or PASCAL VOC.")
    ],
    model: options.ModelFile,
    recipe: options.RecipeName = None,
    method: options.RegionMethod = None,
    colour: options.Colour = None,
    words: options.Vocabulary = None,
    codes: options.Codes = None,
    per_class: options.PerClass = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
) -> None:
    """Learn to recognise a data set's classes.

    Example: nearpix train VOC2007 --model things.npz
    """
    from nearpix.eval import recognition
    from nearpix.eval.described import Work
    from nearpix.retrieval.recognition.model import check_target

    chosen = options.recipe(recipe, method, colour, words, codes)
    check_target(model)
    data = recognition.training_set(dataset, per_class, seed)
    with output.progress("Describing") as progress:
        recognition.train_on(data, chosen, Work(workers, progress)).save(model)
    output.say(
        f"Trained on {len(data.paths):,} images of {len(data.classes)} classes, and wrote {model}."
    )


def classify(
    model: options.ModelFile,
    images: Annotated[
        list[Path] | None,
        Argument(
            metavar="[IMAGE]...",
            help="Default: the whole index, which keeps the labels.",
            allow_dash=True,
        ),
    ] = None,
    index: options.Index = None,
    style: options.Format = "table",
) -> None:
    """Score images for each of a model's classes.

    Example: nearpix classify --model things.npz
    """
    loaded = Model.load(model)
    if not images:
        found = Archive(index).classify(loaded)
        _print(loaded, zip(found.paths, found.scores, strict=True), style)
        return
    asking = examples.Asking(images)
    answers = asking.answers(lambda source: loaded.scores([source])[0])
    _print(loaded, ((image.path, scores) for image, scores in answers), style)
    asking.finish()


def _print(model: Model, scored: Iterable[tuple[Path, Array]], style: str) -> None:
    rows = []
    for path, scores in scored:
        named = dict(zip(model.classes, scores.tolist(), strict=True))
        labels = [
            name for name, has in zip(named, model.labels(scores[None])[0], strict=True) if has
        ]
        if style == "json":
            output.print_json({"path": path, "scores": named, "labels": labels})
        elif style == "csv":
            rows.append([path, *named.values()])
        else:
            rows.append([", ".join(f"{name} {named[name]:.2f}" for name in labels) or None, path])
    if style != "json":
        output.print_rows(
            style, ["path", *model.classes] if style == "csv" else ["labels", "path"], rows
        )
