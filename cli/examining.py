"""The commands that look into one image or a pair, with no index."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from PIL import Image
from typer import Argument, Option

from nearpix import retrieval
from nearpix.cli import examples, options, output, terminal
from nearpix.retrieval import UsageError, pairs
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.segmenters import SEGMENTERS

Out = Annotated[Path | None, Option(metavar="PICTURE.png", help="Draw it.")]
_CURVE_COLUMNS = ("kind", "centre", "radius", "radii", "angle", "contrast", "box")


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
    out: Out = None,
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


def segment(
    image: Annotated[Path, Argument(metavar="IMAGE", allow_dash=True)],
    method: Annotated[
        str, Option(metavar="NAME", help=f"{', '.join(SEGMENTERS)}, or curves.")
    ] = "volume",
    regions: Annotated[
        int | None, Option(help="How many regions, classes or colours. Each method has a default.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The cost at which merging stops. Default: 1.4.")
    ] = None,
    levels: Annotated[int | None, Option(help="Of the waterfall. Default: 2.")] = None,
    palette: Annotated[
        str | None, Option(metavar="NAME", help="k-means (the default), fuzzy, rough or annealing.")
    ] = None,
    probes: Annotated[
        str | None, Option(metavar="NAMES", help="The classic probes that classes are made by.")
    ] = None,
    epsilon: options.Epsilon = None,
    patch: options.Patch = None,
    at: Annotated[
        str | None,
        Option(metavar="X,Y", help="Highlight the region at this pixel. A snake starts here."),
    ] = None,
    heat: Annotated[
        str | None, Option("--probe", metavar="NAME", help="Draw this probe as a heat map instead.")
    ] = None,
    out: Out = None,
    labels: Annotated[
        Path | None, Option(metavar="LABELS.png", help="Write each pixel's region, in 16 bits.")
    ] = None,
    style: options.Format = "table",
) -> None:
    """Show how an image is cut into regions or classes.

    Example: nearpix segment beach.jpg --method tolerance --at 120,80 --out sea.png
    """
    from nearpix.retrieval import segmentation

    for target in filter(None, (out, labels)):
        pictures.check_target(target)
    source, point = examples.one(image).source, options.numbers(at, "X,Y")
    facts: dict[str, Any]
    if heat is not None:
        if labels or point:
            raise UsageError("a heat map has no regions; leave out --labels and --at")
        picture, values = segmentation.heat_map(source, heat, patch=patch)
        draw: Callable[[], Image.Image] = picture.copy
        facts = {
            "regions": len(values),
            "least": float(values.min()),
            "greatest": float(values.max()),
        }
    elif method == "curves":
        if any(
            one is not None
            for one in (labels, point, regions, threshold, levels, palette, probes, epsilon)
        ):
            raise UsageError("the method curves takes no options but --out and --format")
        picture, curves = segmentation.curves(source)
        draw, facts = picture.copy, {"curves": [curve.parameters() for curve in curves]}
    else:
        cut = segmentation.segment(
            source,
            method,
            patch=patch,
            at=(point[0], point[1]) if point else None,
            regions=regions,
            threshold=threshold,
            levels=levels,
            palette=palette,
            probes=probes,
            epsilon=epsilon,
        )
        draw = partial(cut.drawn, (point[0], point[1]) if point else None)
        facts = {"regions": cut.regions}
        if point:
            facts["share_highlighted"] = float(cut.around(*point).mean())
        if cut.colours is not None:
            facts |= {"psnr": cut.psnr, "colours": [f"#{bytes(rgb).hex()}" for rgb in cut.colours]}
        if labels is not None:
            pictures.save(Image.fromarray(cut.full_labels()), labels)
    if style == "json":
        output.print_json(facts)
    elif "curves" in facts:
        output.print_rows(style, _CURVE_COLUMNS, [*map(_curve_row, facts["curves"])])
    else:
        output.print_rows(
            style,
            list(facts),
            [[" ".join(v) if isinstance(v, list) else v for v in facts.values()]],
        )
    if out is not None:
        pictures.save(draw(), out)
    elif style == "table" and not terminal.show(draw) and labels is None:
        output.say("To see it, add: --out PICTURE.png")


def _curve_row(curve: dict[str, Any]) -> list[Any]:
    values = map(curve.get, _CURVE_COLUMNS)
    return [" ".join(f"{x:.2f}" for x in v) if isinstance(v, list) else v for v in values]
