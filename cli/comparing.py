"""The command that compares two images, with no index."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nearpix import retrieval
from nearpix.cli import examples, options, output
from nearpix.retrieval import pairs
from nearpix.retrieval.drawing import pictures


def compare(
    a: Annotated[Path, Argument(metavar="A", allow_dash=True)],
    b: Annotated[Path, Argument(metavar="B", allow_dash=True)],
    measure: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"{options.MEASURE_HELP} Default: all but tnm-cliques."),
    ] = None,
    probes: options.Probes = None,
    epsilon: options.Epsilon = None,
    patch: options.Patch = None,
    detail: options.Detail = None,
    fragments: Annotated[
        bool, Option("--fragments", help="Find the objects that both show, in place of measures.")
    ] = False,
    out: options.Out = None,
    style: options.Format = "table",
) -> None:
    """Show how near two images are, and what they share.

    Example: nearpix compare a.jpg b.jpg --probes edge,texture --patch 8 --out why.png
    """
    if out is not None:
        pictures.check_target(out)
    first, second = examples.one(a), examples.one(b)
    pair, line = (first.source, second.source), dict[str, Any](a=first.path, b=second.path)
    chosen: dict[str, Any] = {
        "probes": probes,
        "epsilon": epsilon,
        "patch": patch,
        "detail": detail,
    }
    if measure or not fragments:
        line["nearness"] = retrieval.compare(*pair, measures=options.split(measure), **chosen)
        if style != "json":
            output.print_rows(style, ("measure", "nearness"), list(line["nearness"].items()))
    if fragments:
        found = retrieval.fragments(*pair)
        line["fragments"] = [vars(fragment) for fragment in found]
        if not found:
            output.say("The two images share no object.")
        elif style != "json":
            rows = [
                [i, f.matches, _bounds(f.outline_a), _bounds(f.outline_b)]
                for i, f in enumerate(found, 1)
            ]
            output.print_rows(style, ("fragment", "matches", "box in A", "box in B"), rows)
    if style == "json":
        output.print_json(line)
    if out is not None:
        pictures.save(
            pairs.draw_fragments(*pair, found) if fragments else pairs.draw_shared(*pair, **chosen),
            out,
        )


def _bounds(outline: list[tuple[float, float]]) -> str:
    xs, ys = zip(*outline, strict=True)
    return ",".join(
        f"{value:.0f}" for value in (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    )
