"""The `nearpix` command."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from nearpix.index.errors import NearpixError, UsageError

# A command's module is imported only if it is the one that runs: start-up is most of a query.
COMMANDS = {
    "demo": "demo:demo",
    "ingest": "indexing:ingest",
    "query": "searching:query",
    "locate": "finding:locate",
    "duplicates": "copies:duplicates",
    "restore": "copies:restore",
    "outliers": "finding:outliers",
    "themes": "themes:themes",
    "serve": "serving:serve",
    "compare": "comparing:compare",
    "segment": "segmenting:segment",
    "clean": "cleaning:clean",
    "train": "recognising:train",
    "classify": "recognising:classify",
    "eval": "benchmarking:evaluate",
    "audit": "auditing:audit",
    "info": "indexing:info",
    "check": "indexing:check",
    "compact": "indexing:compact",
    "forget": "indexing:forget",
    "relocate": "indexing:relocate",
    "export": "indexing:export",
}
_LIKELY_MEANT = {"search": "query", "find": "query", "index": "ingest", "add": "ingest"}
# Start-up makes about this many objects, and no garbage. Looking for some would take 10 ms.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_ENVIRONMENT = {
    # OpenBLAS's idle threads would spin for a tenth of a second, on cores that the models need.
    "OPENBLAS_THREAD_TIMEOUT": "12",
    # Typer checks options with pydantic, which would first read every installed package's notes.
    "PYDANTIC_DISABLE_PLUGINS": "1",
}


def application(arguments: list[str]) -> typer.Typer:
    """The parser, with the one command that `arguments` name, or else with them all."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(overview)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module, function = COMMANDS[name].split(":")
        app.command(name)(getattr(import_module(f"nearpix.cli.{module}"), function))
    return app


def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Index a photo archive, and search it by words or by example. To see it work: nearpix demo"""
    if version:
        from importlib import metadata

        print("nearpix", metadata.version("nearpix"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: list[str]) -> int:
    """Run the command that `arguments` give. An expected error is one line and an exit code."""
    from nearpix.cli import output

    try:
        if arguments[:1] and (meant := _LIKELY_MEANT.get(arguments[0])):
            raise UsageError(f"there is no command {arguments[0]}; use: nearpix {meant}")
        code = application(arguments)(arguments, prog_name="nearpix", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        output.say(f"nearpix: {' '.join(error.format_message().split())} (see --help)")
        return error.exit_code
    except NearpixError as error:
        output.say(f"nearpix: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        sys.stdout = io.StringIO()
        return 1
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        output.say(f"nearpix: {error.strerror or error}{where}")
        return 1
    return int(code or 0)


def main() -> None:
    """The program's entry. Settings of the whole process are made here, never in the library."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    codes: list[int] = []
    atexit.register(_leave, codes)  # It comes first, and so runs after every library's own.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from nearpix.cli import output

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write redirected output in a code page that lacks most of Unicode.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Of metadata, which changes no pixel.
    log = logging.getLogger("nearpix")
    log.addHandler(output.Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    if sys.argv[1:2] == ["query"] and any(one.startswith(("--text", "-t")) for one in sys.argv):
        from nearpix.retrieval.encoders import models, text_tower

        text_tower.start_loading(models.SIGLIP2)  # Typer takes as long to read the options.
    codes.append(run(sys.argv[1:]))
    sys.exit(codes[0])


def _leave(codes: list[int]) -> None:
    """After a command that has ended by itself, spare the 70 ms of taking the models apart."""
    for code in codes:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)
