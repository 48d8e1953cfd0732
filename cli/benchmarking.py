"""The `eval` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearpix.cli import options, output
from nearpix.cli.searching import split


def evaluate(
    dataset: Annotated[Path, Argument(metavar="DATASET", help="A folder, or a CSV of labels.")],
    protocol: Annotated[
        str, Option(metavar="NAME", help="leave-one-out, held-out, unbalanced, table2, t1 or t2.")
    ] = "leave-one-out",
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
    epsilon: options.Epsilon = None,
    exact: options.Exact = False,
    context: options.Context = None,
    threshold: Annotated[
        float | None,
        Option(help="The nearness at which to give precision and recall. Default: 0.6."),
    ] = None,
    patch: options.Patch = None,
    detail: options.Detail = None,
    per_class: Annotated[
        int | None, Option(min=2, help="Draw this many images of each class.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Fixes every random draw.")] = 0,
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page, CSV tables and TREC files here.")
    ] = None,
    workers: options.Workers = None,
    style: options.Format = "table",
) -> None:
    """Score rankings on a labelled data set. Your own index is left alone.

    Example: nearpix eval 101_ObjectCategories --per-class 20 --measure default,tnm --report out
    """
    from nearpix.eval import experiment, page, protocols, tables

    plan = experiment.Plan(
        protocol=protocol,
        measures=split(measure),
        probes=probes or (),
        vectors=vectors or (),
        epsilon=epsilon,
        exact=exact,
        context=context,
        threshold=threshold,
        patch=patch,
        detail=detail,
        per_class=per_class,
        seed=seed,
    )
    if report is not None:
        page.check_folder(report)
    with output.progress("Working") as progress:
        done = experiment.evaluate(
            dataset, plan, workers=workers, describing=progress, searching=progress
        )
    summaries = [scores.summary() for scores in done.scores]
    if style == "json":
        for summary in summaries:
            output.print_json({**summary, "protocol": protocol})
    else:
        data = done.data
        output.say(f"{len(data.paths):,} images in {len(data.classes)} classes ({data.layout}).")
        if style == "table":
            output.print_rows(style, *tables.detailed(done, summaries))
            print()
        output.print_rows(style, *tables.overall(summaries))
    if paper := protocols.find(protocol).paper:
        output.say(paper)
    if report is not None:
        from nearpix.eval.report import write

        output.say(f"The report is at {write(done, report)}")
