"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from nearpix.retrieval.measures import MEASURES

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
PROBES_HELP = "learned, classic, a list such as edge,texture, or FILE.py:FUNCTION."
Probes = Annotated[str | None, Option(metavar="NAMES", help=PROBES_HELP)]
Epsilon = Annotated[float | None, Option(help="The tolerance of tnm and tcnm.")]
Exact = Annotated[bool, Option("--exact", help="Compare every stored part of every image.")]
Context = Annotated[
    bool | None,
    Option(
        "--context/--no-context",
        help="Let neighbours inform the order. Default: on, unless --measure is given.",
    ),
]
Patch = Annotated[int | None, Option(help="The side of a patch in pixels, 4 to 64. Default: 16.")]
Detail = Annotated[
    Literal["fast", "normal", "high"] | None,
    Option(help="How closely the model looks. Default: normal."),
]
Workers = Annotated[int | None, Option(min=1, help="Processes to use. Default: one for each core.")]
