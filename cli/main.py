"""The `nearpix` command."""

import io
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from nearpix.cli import benchmarking, indexing, output, searching
from nearpix.index.errors import NearpixError, UsageError

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": searching.demo,
    "ingest": indexing.ingest,
    "query": searching.query,
    "compare": searching.compare,
    "eval": benchmarking.evaluate,
    "info": indexing.info,
    "check": indexing.check,
    "compact": indexing.compact,
    "forget": indexing.forget,
    "relocate": indexing.relocate,
    "export": indexing.export,
}

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Index a photo archive, and search it by example. To see it work: nearpix demo"""
    if version:
        from importlib import metadata

        print("nearpix", metadata.version("nearpix"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: list[str] | None = None) -> int:
    """Run one command, and turn an expected error into one line and an exit code."""
    try:
        code = app(arguments, prog_name="nearpix", standalone_mode=False)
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("nearpix")
    log.addHandler(output.Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    sys.exit(run())
