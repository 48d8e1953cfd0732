"""The command that cuts one image into regions, with no index."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from PIL import Image
from typer import Argument, Option

from nearpix.cli import examples, options, output, terminal
from nearpix.retrieval import UsageError, segmentation
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.segmentation import DEFAULT_METHOD, Segmentation
from nearpix.retrieval.segmenters import SEGMENTERS

_CURVE_COLUMNS = ("kind", "centre", "radius", "radii", "angle", "contrast", "box")


def segment(
    image: Annotated[Path, Argument(metavar="IMAGE", allow_dash=True)],
    method: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{', '.join(SEGMENTERS)}. Default: {DEFAULT_METHOD}."),
    ] = None,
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
    out: options.Out = None,
    labels: Annotated[
        Path | None, Option(metavar="LABELS.png", help="Write each pixel's region, in 16 bits.")
    ] = None,
    style: options.Format = "table",
) -> None:
    """Show how an image is cut into regions or classes.

    Example: nearpix segment beach.jpg --method tolerance --at 120,80 --out sea.png
    """
    for target in filter(None, (out, labels)):
        pictures.check_target(target)
    source, numbers = examples.one(image).source, options.numbers(at, "X,Y")
    point = (numbers[0], numbers[1]) if numbers else None
    own: dict[str, Any] = {"regions": regions, "threshold": threshold, "levels": levels}
    own |= {"palette": palette, "probes": probes, "epsilon": epsilon}
    draw: Callable[[], Image.Image]
    if heat is None:
        cut = segmentation.segment(source, method or DEFAULT_METHOD, patch=patch, at=point, **own)
        draw, facts = partial(cut.drawn, point), _facts(cut, point)
        if labels is not None:
            pictures.save(Image.fromarray(cut.full_labels()), labels)
    else:
        for name, value in {"method": method, "labels": labels, "at": at, **own}.items():
            if value is not None:
                raise UsageError(f"a heat map has no regions; leave out --{name}")
        picture, values = segmentation.heat_map(source, heat, patch=patch)
        extremes = {"least": float(values.min()), "greatest": float(values.max())}
        draw, facts = picture.copy, {"regions": len(values), **extremes}
    _print(facts, style)
    if out is not None:
        pictures.save(draw(), out)
    elif style == "table" and not terminal.show(draw) and labels is None:
        output.say("To see it, add: --out PICTURE.png")


def _facts(cut: Segmentation, point: tuple[float, float] | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"regions": cut.regions}
    if point:
        facts["share_highlighted"] = float(cut.around(*point).mean())
    if cut.colours is not None:
        facts |= {"psnr": cut.psnr, "colours": [f"#{bytes(rgb).hex()}" for rgb in cut.colours]}
    if cut.curves is not None:
        facts["curves"] = [curve.parameters() for curve in cut.curves]
    return facts


def _print(facts: dict[str, Any], style: str) -> None:
    if style == "json":
        output.print_json(facts)
        return
    header, lines = (_CURVE_COLUMNS, facts["curves"]) if "curves" in facts else ([*facts], [facts])
    output.print_rows(style, header, [[_cell(line.get(name)) for name in header] for line in lines])


def _cell(value: object) -> object:
    if not isinstance(value, list):
        return value
    return " ".join(one if isinstance(one, str) else f"{one:.2f}" for one in value)
