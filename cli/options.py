"""Options that several commands share."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from nearpix.retrieval import UsageError
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from nearpix.retrieval.recognition import Recipe

Index = Annotated[
    Path | None,
    Option(metavar="DIR", help="The index's folder. Default: $NEARPIX_INDEX, or your data folder."),
]
ListStyle = Literal["table", "json", "csv", "paths"]
Style = Literal["table", "json", "csv"]
Format = Annotated[Style, Option("--format", help="How to print results.")]
ListFormat = Annotated[ListStyle, Option("--format", help="How to print results.")]
Null = Annotated[
    bool, Option("--null", "-0", help="Print exact paths, each ended by a NUL, for xargs -0.")
]
Top = Annotated[int, Option("--top", "-n", min=1, help="How many results.")]

MEASURE_HELP = f"{', '.join(MEASURES)}, or FILE.py:FUNCTION."
PROBES_HELP = (
    "learned, words, classic, shape, a list such as edge,texture, FILE.py:FUNCTION, "
    "or your model's stem."
)
Probes = Annotated[str | None, Option(metavar="NAMES", help=PROBES_HELP)]
Epsilon = Annotated[float | None, Option(help="The tolerance within which two parts are alike.")]
Exact = Annotated[bool, Option("--exact", help="Compare every stored part of every image.")]
Context = Annotated[
    bool | None,
    Option(
        "--context/--no-context",
        help="Let neighbours inform the order. Default: on, unless --measure is given.",
    ),
]
Geometry = Annotated[
    bool | None,
    Option(
        "--geometry/--no-geometry",
        help="Put first what shows the very same object. Default: on in the default ranking.",
    ),
]
Patch = Annotated[int | None, Option(help="The side of a patch in pixels, 4 to 64. Default: 16.")]
Detail = Annotated[
    Literal["fast", "normal", "high"] | None,
    Option(help="How closely the model looks. Default: normal."),
]
Workers = Annotated[int | None, Option(min=1, help="Processes to use. Default: one for each core.")]

Images = Annotated[
    list[Path],
    Argument(
        metavar="IMAGE...", help="Files, folders, or - for stdin.", readable=False, allow_dash=True
    ),
]
NoSelf = Annotated[bool, Option("--no-self", help="Leave out the query's own file.")]
BoxText = Annotated[
    str | None, Option("--box", metavar="X,Y,W,H", help="Search for this part, in upright pixels.")
]
Within = Annotated[
    Path | None, Option("--in", metavar="FOLDER", help="Search this folder, and not the index.")
]
CopyTo = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Copy the results here, with their companions.", file_okay=False),
]
Sheet = Annotated[
    Path | None, Option(metavar="OUT.png", help="Draw the results as a contact sheet.")
]
Out = Annotated[Path | None, Option(metavar="PICTURE.png", help="Draw it.")]

ModelFile = Annotated[Path, Option("--model", metavar="FILE", help="The model's file.")]
PerClass = Annotated[int | None, Option(min=2, help="Draw this many images of each class.")]
Seed = Annotated[int, Option(min=0, help="Fixes every random draw.")]
RecipeName = Annotated[
    str | None, Option("--recipe", metavar="NAME", help="learned (the default), thesis or texture.")
]
RegionMethod = Annotated[
    str | None,
    Option("--method", metavar="NAME", help="How to cut regions: see segment. Default: volume."),
]
Colour = Annotated[
    str | None,
    Option("--colour", "--color", metavar="SPACE", help="hsi (the default) or opponent."),
]
Vocabulary = Annotated[
    int | None, Option(help="The size of the vocabulary of regions. Default: 24.")
]
Codes = Annotated[
    str | None, Option(metavar="NAME", help="Use output codes: one-vs-one or sparse.")
]


def recipe(
    name: str | None, method: str | None, colour: str | None, words: int | None, codes: str | None
) -> "Recipe":
    from nearpix.retrieval.recognition import Recipe

    given = {"name": name, "method": method, "colour": colour, "words": words, "codes": codes}
    return Recipe(**{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]


def split(measures: list[str] | None) -> list[str]:
    """Measures may be repeated options, or one list with commas. A file's name stays whole."""

    def is_one(text: str) -> bool:
        file, _, function = text.rpartition(":")
        return function.isidentifier() and os.path.isfile(file)

    lists = ([text] if is_one(text) else text.split(",") for text in measures or ())
    return [name.strip() for names in lists for name in names]


def numbers(text: str | None, form: str) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        values = tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        values = ()
    if len(values) != len(form.split(",")) or not all(map(math.isfinite, values)):
        raise UsageError(f"expected the numbers {form}, not {text!r}")
    return values


def box(text: str | None) -> Box | None:
    values = numbers(text, "X,Y,W,H")
    return None if values is None else (values[0], values[1], values[2], values[3])
