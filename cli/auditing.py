"""The `audit` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from nearpix.cli import options, output


def audit(
    dataset: Annotated[Path, Argument(metavar="DATASET", help="A folder, or a CSV of labels.")],
    top: Annotated[
        int | None, Option("--top", "-n", min=1, help="How many findings to print. Default: all.")
    ] = None,
    probes: Annotated[
        Literal["learned", "classic"],
        Option(help="classic needs no model, but is a poor judge of labels and odd images."),
    ] = "learned",
    report: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page with pictures here.")
    ] = None,
    workers: options.Workers = None,
    style: options.Format = "table",
) -> None:
    """Find a data set's wrong labels, leaks, copies and bad images.

    The surest come first. The data set and your own index are left alone.

    Example: nearpix audit 101_ObjectCategories --report out
    """
    from nearpix.eval import page
    from nearpix.eval.audit import checks, findings
    from nearpix.eval.audit.report import write
    from nearpix.eval.described import Work

    if report is not None:
        page.check_folder(report)
    with output.progress("Auditing") as progress:
        done = checks.audit(dataset, probes, Work(workers, progress))
    found = done.findings[:top]
    if style == "json":
        for one in found:
            output.print_json(vars(one))
    elif style == "csv":
        output.print_rows(style, findings.COLUMNS, [list(vars(one).values()) for one in found])
    elif found:
        rows = []
        for one in found:
            other = f" as {one.other.relative_to(done.data.root)}" if one.other else ""
            rows.append([one.problem, one.sureness, one.why + other, one.path])
        output.print_rows(style, ("problem", "sureness", "why", "path"), rows)
    for message in (*done.notes, done.summary()):
        output.say(message)
    if report is not None:
        output.say(f"The report is at {write(done, report)}")
