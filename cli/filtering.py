"""The filters, declared once for every command that takes them."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from nearpix.retrieval.search.conditions import KINDS, NEAR_KM
from nearpix.retrieval.search.queries import Filter

_OPTIONS = {
    "under": ("FOLDER", "Keep to this part of the index."),
    "date": ("WHEN", "Taken in 2019, 2019-06 or 2019-06-01..2020, ends included."),
    "camera": ("TEXT", "Taken with a camera that has these words in its name."),
    "near": ("LAT,LON[,KM]", f"Taken near this position. Default: within {NEAR_KM:g} km."),
    "place": ("NAME", "Taken in this town, city or country."),
    "kind": ("KIND", f"One of: {', '.join(KINDS)}."),
    "label": ("CLASS", "Keep to the images that classify gave this label."),
    "where": ("SQL", "A condition, such as \"rating >= 4 AND 'dog' IN keywords\"."),
}


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every filter as an option. It receives them as its argument `wanted`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        command(wanted=Filter(**{name: arguments.pop(name) for name in _OPTIONS}), **arguments)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "wanted"]
    for name, (metavar, text) in _OPTIONS.items():
        kind = Path if name == "under" else str
        option = Option(f"--{name}", metavar=metavar, help=text, readable=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
