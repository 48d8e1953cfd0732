"""The `eval` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from nearpix.cli import options, output
from nearpix.retrieval import UsageError
from nearpix.retrieval.settings import Settings

if TYPE_CHECKING:
    from nearpix.eval.tasks import Outcome

# The options that each task takes, besides those that all do.
_TAKES = {
    "retrieval": "protocol measure probes vectors encoder epsilon exact context geometry no_words "
    "threshold patch detail per_class index",
    "recognition": "protocol recipe method colour words codes per_class",
    "locate": "probes detail",
    "probes": "patch per_class",
    "segmentation": "method regions levels palette threshold probes epsilon patch",
}
_FLAGS = ("exact", "no_words")


def evaluate(
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A folder, or a file of labels or captions.")
    ],
    task: Annotated[
        Literal["retrieval", "recognition", "locate", "probes", "segmentation"],
        Option(help="What to score."),
    ] = "retrieval",
    protocol: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="leave-one-out, held-out, unbalanced, feedback, query-gallery, oxford, holidays, "
            "ukbench, bulls-eye, captions, table2, t1 or t2. Default: that of the layout. "
            "For recognition: thesis, its grid of twelve settings.",
        ),
    ] = None,
    measure: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"default, {options.MEASURE_HELP} Repeatable."),
    ] = None,
    probes: Annotated[
        list[str] | None, Option(metavar="NAMES", help=f"{options.PROBES_HELP} Repeatable.")
    ] = None,
    vectors: Annotated[
        list[Path] | None, Option(metavar="FILE.npz", help="Score a rival's vectors. Repeatable.")
    ] = None,
    encoder: Annotated[
        list[Path] | None, Option(metavar="FILE.onnx", help="Score your own model. Repeatable.")
    ] = None,
    index: Annotated[
        Path | None, Option(metavar="DIR", help="The index whose own models --probes may name.")
    ] = None,
    epsilon: options.Epsilon = None,
    exact: options.Exact = False,
    context: options.Context = None,
    geometry: options.Geometry = None,
    no_words: Annotated[
        bool, Option("--no-words", help="Rank as an index without words does.")
    ] = False,
    threshold: Annotated[
        float | None,
        Option(
            help="The nearness at which to give precision and recall. Default: the best. "
            "For segmentation: the cost at which merging stops."
        ),
    ] = None,
    patch: options.Patch = None,
    detail: options.Detail = None,
    recipe: options.RecipeName = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="How to cut regions: see segment. Default: volume. For segmentation: "
            "repeatable, also FILE.py:FUNCTION, and by default all.",
        ),
    ] = None,
    regions: Annotated[int | None, Option(help="For segmentation: see segment.")] = None,
    levels: Annotated[int | None, Option(help="For segmentation: see segment.")] = None,
    palette: Annotated[
        str | None, Option(metavar="NAME", help="For segmentation: see segment.")
    ] = None,
    colour: options.Colour = None,
    words: options.Vocabulary = None,
    codes: options.Codes = None,
    per_class: options.PerClass = None,
    seed: options.Seed = 0,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page, CSV tables and TREC files here.")
    ] = None,
    workers: options.Workers = None,
    style: options.Format = "table",
) -> None:
    """Score rankings or segmenters on a data set. Your own index is left alone.

    Example: nearpix eval 101_ObjectCategories --per-class 20 --measure default,tnm --report out
    """
    given = {
        name
        for name, value in locals().items()
        if value is not None and (value or name not in _FLAGS)
    }
    for name in sorted(given & set(" ".join(_TAKES.values()).split()) - set(_TAKES[task].split())):
        raise UsageError(f"--task {task} takes no --{name.replace('_', '-')}")
    from nearpix.eval import page
    from nearpix.eval.described import Work

    if report is not None:
        page.check_folder(report)
    with output.progress("Working") as progress:
        work = Work(workers, progress)
        if task == "recognition":
            from nearpix.eval import recognition

            if protocol is not None and (
                protocol != "thesis" or given & {"method", "colour", "words", "codes"}
            ):
                raise UsageError("recognition's one protocol is thesis, and it pins the recipe")
            recipes = (
                recognition.THESIS_GRID
                if protocol
                else [options.recipe(recipe, method[-1] if method else None, colour, words, codes)]
            )
            done = recognition.evaluate(dataset, recipes, per_class, seed, work)
        elif task == "locate":
            from nearpix.eval import locating

            done = locating.evaluate(
                dataset,
                Settings.choose(probes[-1] if probes else None, None, detail, words=False),
                work,
            )
        elif task == "segmentation":
            from nearpix.eval import segmenting

            methods = segmenting.chosen(
                options.split(method),
                regions=regions,
                levels=levels,
                palette=palette,
                threshold=threshold,
                probes=probes[-1] if probes else None,
                epsilon=epsilon,
                patch=patch,
            )
            done = segmenting.evaluate(dataset, methods, work)
        elif task == "probes":
            from nearpix.eval import selection

            done = selection.evaluate(dataset, patch, per_class, seed, work)
        else:
            from nearpix.eval import experiment
            from nearpix.eval.report import outcome

            plan = experiment.Plan(
                protocol=protocol,
                measures=options.split(measure),
                probes=probes or (),
                vectors=vectors or (),
                encoders=encoder or (),
                index=index,
                epsilon=epsilon,
                exact=exact,
                context=context,
                geometry=geometry,
                words=not no_words,
                threshold=threshold,
                patch=patch,
                detail=detail,
                per_class=per_class,
                seed=seed,
            )
            done = outcome(experiment.evaluate(dataset, plan, work))
    _show(done, style, report)


def _show(outcome: "Outcome", style: str, report: Path | None) -> None:
    if style == "json":
        for line in outcome.lines:
            output.print_json(line)
    else:
        if style == "table" and outcome.detail:
            output.print_rows(style, *outcome.detail)
            print()
        output.print_rows(style, *outcome.table)
        for table in outcome.further.values() if style == "table" else ():
            print()
            output.print_rows(style, *table)
    if outcome.note:
        output.say(outcome.note)
    if report is not None:
        output.say(f"The report is at {outcome.write(report)}")
